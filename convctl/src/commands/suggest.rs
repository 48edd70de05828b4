//! `convctl suggest`: rules for the differences that a config's own rules leave open.

use anyhow::Result;
use clap::Args;
use conversion_engine::{Code, Rules, Schemas, Spoke, analyze};
use serde_json::{Value, json};

use crate::Verdict;
use crate::inference::yaml::{Printer, scalar};
use crate::inference::{self, Definition, Proposal, SpokeDraft};
use crate::input::{Inputs, TargetFile};
use crate::output::{self, ObjectFormat};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the rules
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

/// What to add to one spoke.
struct Suggestion {
    version: String,
    /// The config lacks the spoke itself.
    is_new: bool,
    /// Of a new spoke.
    against: Option<String>,
    proposals: Vec<Proposal>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (config, file) = flags.inputs.load()?;
    let checked = config.check(Some(&file.target), false)?;
    let suggestions = checked.rules().and_then(|rules| suggest(rules, &file)).ok_or_else(|| checked.refusal())?;
    output::print(&match flags.output {
        ObjectFormat::Yaml => to_yaml(&suggestions),
        ObjectFormat::Json => output::json(&to_json(&suggestions))?,
    })?;
    Ok(Verdict::Passed)
}

/// `None` if the rules cannot be analysed, even with the spokes that they lack.
fn suggest(rules: &Rules, file: &TargetFile) -> Option<Vec<Suggestion>> {
    let (definition, mut extended) = (Definition::of(file), rules.clone());
    extended.spokes.extend(new_spokes(rules, &definition, &file.target.schemas));
    let analysis = Some(analyze(&extended, &file.target.schemas)).filter(|analysis| !analysis.is_fatal())?;
    let infer = |(index, (spoke, report)): (usize, (&Spoke, _))| {
        let taken = inference::taken(report);
        Suggestion {
            version: spoke.version.clone(),
            is_new: index >= rules.spokes.len(),
            against: spoke.against.clone().filter(|_| index >= rules.spokes.len()),
            proposals: inference::infer(&definition, [rules.counterpart(spoke), &spoke.version], &taken).rules,
        }
    };
    let mut suggestions: Vec<_> = extended.spokes.iter().zip(&analysis.spokes).enumerate().map(infer).collect();
    for (spoke, suggestion) in extended.spokes.iter_mut().zip(&suggestions) {
        spoke.rules.extend(suggestion.proposals.iter().map(Proposal::rule));
    }

    // A JSONPatch lists no paths, so only analysis can tell that it already deals with a field.
    let mut clashes = analyze(&extended, &file.target.schemas).findings;
    clashes.retain(|finding| matches!(finding.code, Code::ConflictingRules | Code::OverlappingRules));
    for (spoke, Suggestion { version, proposals, .. }) in rules.spokes.iter().zip(&mut suggestions) {
        let is_clear = |index: usize| {
            !clashes.iter().any(|clash| clash.spoke.as_ref() == Some(version) && clash.rule == Some(index))
        };
        let numbered = (spoke.rules.len()..).zip(std::mem::take(proposals));
        *proposals = numbered.filter_map(|(index, proposal)| is_clear(index).then_some(proposal)).collect();
    }
    suggestions.retain(|suggestion| suggestion.is_new || !suggestion.proposals.is_empty());
    Some(suggestions)
}

/// One for each version that is in use and has no rules. Any other may have been left out on purpose, as it is retired.
fn new_spokes(rules: &Rules, definition: &Definition<'_>, schemas: &Schemas) -> Vec<Spoke> {
    let is_new = |version: &str| {
        let is_served = schemas.versions.iter().any(|it| it.name == version && it.served);
        !rules.has_version(version) && (is_served || version == schemas.storage_version)
    };
    if !schemas.versions.iter().any(|version| is_new(&version.name)) {
        return Vec::new();
    }
    let spoke = |SpokeDraft { version, against, .. }| {
        let is_spoke = against != rules.hub_version && (rules.has_version(against) || is_new(against));
        Spoke { version: version.to_owned(), against: is_spoke.then(|| against.to_owned()), ..Spoke::default() }
    };
    let drafts = inference::draft_spokes(definition, &rules.hub_version).into_iter();
    drafts.filter(|draft| is_new(draft.version)).map(spoke).collect()
}

fn to_json(suggestions: &[Suggestion]) -> Value {
    let spoke = |Suggestion { version, against, proposals, .. }: &Suggestion| {
        let (rules, guesses): (Vec<_>, Vec<_>) = proposals.iter().partition(|proposal| proposal.is_written());
        // Programs read `strategy`, so JSON has the long form.
        let long = |proposals: Vec<&Proposal>| proposals.into_iter().map(Proposal::long_form).collect::<Value>();
        let mut spoke = json!({"version": version, "rules": long(rules)});
        if let Some(against) = against {
            spoke["against"] = json!(against);
        }
        if !guesses.is_empty() {
            spoke["guesses"] = long(guesses);
        }
        spoke
    };
    json!({"spokes": (!suggestions.is_empty()).then(|| suggestions.iter().map(spoke).collect::<Value>())})
}

fn to_yaml(suggestions: &[Suggestion]) -> String {
    let mut yaml = Printer::default();
    if suggestions.is_empty() {
        yaml.comment(0, 0, "There is no rule to suggest.");
    } else {
        yaml.comment(
            0,
            0,
            "Inferred from the schemas alone. Add the rules to your config. Each GUESS is commented out.",
        );
        yaml.line(0, "spokes:");
    }
    for Suggestion { version, against, proposals, .. } in suggestions {
        yaml.line(2, &format!("- version: {}", scalar(version)));
        if let Some(against) = against {
            yaml.line(4, &format!("against: {}", scalar(against)));
        }
        yaml.rules(4, proposals);
    }
    yaml.into_text()
}
