//! What analysis has to say about a config.

use std::cell::Cell;
use std::fmt;

use serde::Serialize;

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// The stable name of a kind of finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* $name,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// The code, as findings print it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

codes! {
    /// The list of spokes, or a policy, is wrong in itself.
    InvalidConfig,
    /// A rule cannot be read, or its parameter block does not match its strategy.
    MalformedRule,
    /// A nested rule has a key that its strategy does not know.
    UnknownKey,
    /// A parameter's value cannot work.
    InvalidParameter,
    /// The config or a schema is past a stated limit.
    LimitExceeded,
    /// The target has no such version.
    UnknownVersion,
    /// A served version is neither the hub nor a spoke.
    VersionWithoutRules,
    /// A path is malformed or names no field.
    UnknownPath,
    /// A field's type does not suit the rule, or the field that it is paired with.
    TypeMismatch,
    /// Two rules use one field.
    ConflictingRules,
    /// One rule writes inside what another writes.
    OverlappingRules,
    /// A field has no place in the other version.
    UncoveredField,
    /// A rule loses data and does not say so.
    UnacknowledgedLoss,
    /// Some values do not come back exactly.
    InexactRoundTrip,
    /// A rule applies only to some objects.
    ConditionalRule,
    /// Analysis cannot tell whether a rule's two directions agree.
    UnverifiedRule,
    /// A literal does not fit its field's schema.
    InvalidLiteral,
    /// A field defaults differently in the two versions.
    DifferingDefault,
    /// One version allows values that the other rejects.
    RejectedValue,
    /// A required field may be absent after conversion.
    UnfilledRequiredField,
    /// A rule makes up a value, which server-side apply then cannot remove.
    InjectedValue,
    /// The storage version cannot hold all that the hub can.
    LossyStorage,
    /// A field that opts out of preservation for one spoke is still preserved for another.
    PreservedElsewhere,
    /// A list has hidden fields in its items, and nothing identifies those items.
    KeylessList,
    /// One version has as one value what the other has as several, so server-side apply cannot remove just one.
    FoldedFields,
    /// The storage version lacks fields, so stored objects keep them in annotations.
    KeptInStorage,
    /// Compiling the config as a whole takes too much work or memory.
    OverBudget,
    /// A schema has a pattern that is too large to run, so it is not checked here.
    UnusablePattern,
    /// A call in an expression fails whenever it is reached.
    FailingCall,
    /// A rule names a part of one of Crossplane's own fields that the generated CRD may lack.
    ReservedField,
    /// A Reference has no version for some groups.
    UnlistedGroup,
    /// A field is hidden, and the spoke's `hidden` does not list it.
    UnlistedHiddenField,
    /// An entry of `hidden` covers no hidden field.
    NothingHidden,
    /// An entry of `accept` matches no warning.
    NothingAccepted,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// Whether a finding stops the config.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The config yields no plan.
    Error,
    /// The config works, but may surprise its author.
    Warning,
}

/// How much a finding weighs before the config's `strict` is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Error,
    /// A real flaw that a working cluster may already live with: an error only under `strict`.
    Strict,
    Warning,
}

impl Level {
    pub fn severity(self, strict: bool) -> Severity {
        match self {
            Self::Error => Severity::Error,
            Self::Strict if strict => Severity::Error,
            Self::Strict | Self::Warning => Severity::Warning,
        }
    }
}

/// Something wrong or doubtful in a config, with its place and a remedy.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind, to match on.
    pub code: Code,
    /// Whether it stops the config.
    pub severity: Severity,
    /// The spoke that it is about, if it is about one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoke: Option<String>,
    /// The index of the spoke's top-level rule that the finding is under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<usize>,
    /// A JSON pointer into the config's `spec`. It may name a key that is left to its default.
    pub at: String,
    /// The field concerned, from the object's root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// Where that field is in the other version, if the finding compares the two.
    #[serde(skip)]
    pub other_path: Option<String>,
    /// What is wrong, for a person.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
    /// It is an error under `strict` alone, or never.
    #[serde(skip)]
    pub(crate) is_acceptable: bool,
}

impl Finding {
    /// Whether it keeps the config from giving a plan.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.spoke, self.rule) {
            (Some(spoke), Some(rule)) => write!(f, "spoke {spoke}, rule {rule}: ")?,
            (Some(spoke), None) => write!(f, "spoke {spoke}: ")?,
            (None, _) => {}
        }
        write!(f, "{}; {} [{}]", self.message, self.remedy, self.code)
    }
}

/// A finding that does not yet know where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Note {
    pub level: Level,
    code: Code,
    path: Option<String>,
    other_path: Option<String>,
    message: String,
    remedy: String,
}

impl Note {
    pub fn new(level: Level, code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { level, code, path: None, other_path: None, message: message.into(), remedy: remedy.into() }
    }

    pub fn error(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Level::Error, code, message, remedy)
    }

    pub fn strict(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Level::Strict, code, message, remedy)
    }

    pub fn warning(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self::new(Level::Warning, code, message, remedy)
    }

    pub fn bytes(&self) -> usize {
        self.message.len() + self.remedy.len()
    }

    pub fn about(mut self, path: &impl ToString) -> Self {
        self.path = Some(path.to_string());
        self
    }

    pub fn beside(mut self, other_path: &impl ToString) -> Self {
        self.other_path = Some(other_path.to_string());
        self
    }

    pub fn at(self, place: &Place, strict: bool) -> Finding {
        let Self { level, code, path, other_path, message, remedy } = self;
        let Place { spoke, rule, pointer } = place.clone();
        let (severity, is_acceptable) = (level.severity(strict), level != Level::Error);
        Finding { code, severity, spoke, rule, at: pointer, path, other_path, message, remedy, is_acceptable }
    }
}

/// A place in a config.
#[derive(Clone, Debug, Default)]
pub(crate) struct Place {
    pub spoke: Option<String>,
    pub rule: Option<usize>,
    pub pointer: String,
}

impl Place {
    pub fn of_spoke(index: usize, version: &str) -> Self {
        Self { spoke: Some(version.to_owned()), rule: None, pointer: format!("/spokes/{index}") }
    }

    /// `rest` is one or more segments of a JSON pointer, or empty for this place.
    pub fn below(&self, rest: impl fmt::Display) -> Self {
        let pointer = format!("{}/{rest}", self.pointer).trim_end_matches('/').to_owned();
        Self { pointer, ..self.clone() }
    }

    pub fn of_rule(&self, index: usize) -> Self {
        Self { rule: self.rule.or(Some(index)), ..self.below(format_args!("rules/{index}")) }
    }
}

/// A key as one segment of a JSON pointer.
pub fn pointer_segment(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The candidate that `typed` is most likely a slip for.
pub fn closest_match<'c>(typed: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let typed = typed.chars().take(128).collect::<String>().to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// For all the suggestions of one analysis. Thousands of misspelt names among thousands of fields would take minutes.
const MAX_COMPARISONS: usize = 50_000;

thread_local! {
    static COMPARISONS_LEFT: Cell<usize> = const { Cell::new(MAX_COMPARISONS) };
}

/// Marks the start of an analysis.
pub(crate) fn renew_suggestions() {
    COMPARISONS_LEFT.set(MAX_COMPARISONS);
}

/// A remedy that names the closest candidate, or else lists the first few.
pub(crate) fn suggest<'c>(typed: &str, candidates: impl IntoIterator<Item = &'c str> + Clone) -> String {
    const SHOWN: usize = 8;
    let all = candidates.clone().into_iter();
    let count = all.size_hint().1.filter(|most| *most == all.size_hint().0).unwrap_or_else(|| all.count());
    let left = COMPARISONS_LEFT.get().checked_sub(count);
    COMPARISONS_LEFT.set(left.unwrap_or_default());
    if let Some(closest) = left.and_then(|_| closest_match(typed, candidates.clone())) {
        return format!("did you mean `{closest}`?");
    }
    let all: Vec<&str> = candidates.into_iter().take(SHOWN).collect();
    match count {
        0 => "there is none to choose from".to_owned(),
        1..=SHOWN => format!("use one of {}", all.join(", ")),
        count => format!("use one of {} or {} more", all.join(", "), count - SHOWN),
    }
}
