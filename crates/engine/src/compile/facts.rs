//! What the analysis of one spoke gathers as it goes. Some of it can be judged only once every rule has been seen.

use std::collections::BTreeSet;

use super::coverage::Depth;
use super::field_map::FieldMap;
use super::hidden::Visibility;
use super::strategies::strategies_between;
use crate::budget;
use crate::finding::{Code, Finding, Level, Note, Place};
use crate::kind::Kind;
use crate::language::UnmappedFieldPolicy;
use crate::path::{EACH, Path};
use crate::plan::Reliance;
use crate::side::{Pair, Side};

/// Something that one version can hold and the other cannot.
#[derive(Debug)]
pub(super) struct Gap {
    pub side: Side,
    pub path: Path,
    /// The length of the path at which the comparison began. A claim below that covers the gap.
    pub walked_from: usize,
    pub kind: GapKind,
    pub depth: Depth,
    pub preserved: bool,
    pub place: Place,
}

#[derive(Debug)]
pub(super) enum GapKind {
    /// With the field's combinator, if it has one.
    NoPlace(Option<&'static str>),
    OtherType(Kind, Kind),
    /// The other version has an embedded resource's metadata there.
    Metadata,
    Null,
}

/// A required field that copying alone does not always fill.
#[derive(Debug)]
pub(super) struct Requirement {
    pub side: Side,
    pub path: Path,
    pub place: Place,
}

/// Paths are from the object's root; a direction is keyed by the side that it starts from.
#[derive(Debug, Default)]
pub(super) struct SpokeFacts {
    pub versions: Pair<String>,
    pub strict: bool,
    /// Whether the config has preservation on. A rule may still opt out.
    pub has_preservation: bool,
    pub findings: Vec<Finding>,
    pub gaps: Vec<Gap>,
    pub requirements: Vec<Requirement>,
    pub claimed: Pair<BTreeSet<Path>>,
    pub written: Pair<BTreeSet<Path>>,
    /// The top-level rules that lose data; `None` for a loss that is no rule's.
    pub losses: Pair<BTreeSet<Option<usize>>>,
    pub acknowledged: BTreeSet<Path>,
    pub unpreserved: Pair<Vec<Path>>,
    pub reliance: Pair<Reliance>,
    /// Lists that become one another, where neither version says what identifies an item.
    pub keyless: Vec<(Pair<Path>, Place)>,
    /// Fields that a rule drops.
    pub dropped: Pair<Vec<Path>>,
    pub visibility: Pair<Visibility>,
    pub field_map: FieldMap,
    /// The version has an OmitEmpty rule.
    pub omits_empty: Pair<bool>,
}

impl SpokeFacts {
    pub fn report(&mut self, place: &Place, note: Note) {
        if budget::spend(budget::FINDING + note.bytes() / budget::BYTES_PER_UNIT).is_ok() {
            self.findings.push(note.at(place, self.strict));
        }
    }

    /// Turns gaps and requirements into findings, and returns the uncovered fields.
    pub fn settle(&mut self, policy: UnmappedFieldPolicy) -> Pair<BTreeSet<String>> {
        let mut uncovered = Pair::<BTreeSet<String>>::default();
        let mut gaps = std::mem::take(&mut self.gaps);
        gaps.retain(|gap| !covers(&self.claimed[gap.side], &gap.path, gap.walked_from + 1));
        gaps.sort_by(|a, b| (a.side, &a.path).cmp(&(b.side, &b.path)));
        for gap in gaps {
            let (path, visibility) = (without_each(&gap.path), &mut self.visibility[gap.side]);
            match gap.kind {
                GapKind::OtherType(own, other) if own.holds(other) => visibility.partly_hidden.insert(gap.path.clone()),
                GapKind::OtherType(..) | GapKind::NoPlace(_) => visibility.hidden.insert(gap.path.clone()),
                GapKind::Null | GapKind::Metadata => false,
            };
            if !matches!(gap.kind, GapKind::Null | GapKind::Metadata) {
                uncovered[gap.side].insert(path.to_string());
            }
            if !gap.preserved {
                self.losses[gap.side].insert(gap.place.rule);
                let note = self.describe(&gap, policy);
                self.report(&gap.place, note);
            }
        }
        for Requirement { side, path, place } in std::mem::take(&mut self.requirements) {
            let written_inside = self.written[side].range(&path..).next().is_some_and(|next| next.starts_with(&path));
            if !written_inside {
                let (own, other) = (&self.versions[side], &self.versions[side.other()]);
                let message = format!("{own} requires {path}, which an object from {other} may lack");
                let remedy = format!(
                    "add a Fill rule, which is lossy, or a default in each version that has the field; otherwise such \
                     an object may be refused when written as {own}"
                );
                self.report(&place, Note::strict(Code::UnfilledRequiredField, message, remedy).about(&path));
            }
        }
        uncovered
    }

    fn describe(&self, gap: &Gap, policy: UnmappedFieldPolicy) -> Note {
        let Gap { side, path, .. } = gap;
        let (own, other) = (&self.versions[*side], &self.versions[side.other()]);
        let level = match (policy, gap.depth) {
            (UnmappedFieldPolicy::Warn, _) => Level::Warning,
            (UnmappedFieldPolicy::Error, Depth::Deep) => Level::Strict,
            (UnmappedFieldPolicy::Error, Depth::Surface) => Level::Error,
        };
        let field = format!("{} field {path} of {own}", side.name());
        let add_rule = if gap.walked_from > 0 {
            "add a rule for it, nested in this one or in its place"
        } else if path.iter().any(|key| key == EACH) {
            "add a rule for it inside a ForEach"
        } else {
            "add a rule for it"
        };
        let (code, message, remedy) = match gap.kind {
            GapKind::NoPlace(combinator) => {
                let detail = combinator.map(|name| format!(", described by {name},")).unwrap_or_default();
                let message = format!("{field}{detail} has no rule and no place in {other}, so it would be lost");
                // No rule can name the keys that a schema leaves open.
                let remedy = if path.last().is_some_and(|key| key == EACH) {
                    format!("let {other} hold the same keys")
                } else {
                    format!("{add_rule}, such as FieldRename or a Delete with `acknowledgeLossy: true`")
                };
                (Code::UncoveredField, message, remedy)
            }
            GapKind::OtherType(own_kind, other_kind) => {
                let message = format!("{field} is {own_kind}, but {other_kind} in {other}, and no rule converts it");
                let kinds = Pair::oriented(*side, own_kind, other_kind);
                (
                    Code::UncoveredField,
                    message,
                    format!("{add_rule}, such as {}", strategies_between(kinds.hub, kinds.spoke)),
                )
            }
            GapKind::Metadata => (
                Code::InexactRoundTrip,
                format!("{field} is an embedded resource's metadata in {other}, which drops empty and unknown fields"),
                "make both embedded resources".to_owned(),
            ),
            GapKind::Null => (
                Code::InexactRoundTrip,
                format!("{field} may be null, which {other} cannot hold"),
                "make both nullable".to_owned(),
            ),
        };
        Note::new(level, code, message, format!("{remedy}, or {}", how_to_preserve(self.has_preservation))).about(path)
    }
}

/// Whether `paths` has `path`, or an ancestor of it that is at least `shortest` long.
fn covers(paths: &BTreeSet<Path>, path: &Path, shortest: usize) -> bool {
    (shortest..=path.len()).any(|length| paths.contains(&Path::from_iter(&path[..length])))
}

/// Status lists a field inside a list as `items.field`.
fn without_each(path: &Path) -> Path {
    path.iter().filter(|key| *key != EACH).collect()
}

/// The remedy for what is not preserved. With preservation on, that is only what a rule opts out of.
pub(super) fn how_to_preserve(has_preservation: bool) -> &'static str {
    if has_preservation { "remove `preserve: false`" } else { "set `preservation: Annotations`" }
}
