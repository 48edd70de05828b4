//! Decides which of the fields that only the hub has is which of those that only the spoke has.

use std::collections::{BTreeSet, HashMap, VecDeque};

use conversion_engine::{Path, Strategy};

use super::bridge::Bridge;
use super::field::Field;
use super::names::{Words, overlap, spelling_likeness};
use super::{Both, certainty, units};

/// For each version, in one list of rules. Each is compared with each, and the deepest are left out.
const MAX_CANDIDATES: usize = 500;
/// Siblings need less likeness than fields under different parents.
const SIBLING_LIKENESS: f64 = 0.6;
const STRONG_LIKENESS: f64 = 0.75;
const SAME_DESCRIPTION: f64 = 0.95;
/// A shorter description is too likely to match by chance.
const MIN_DESCRIPTION_WORDS: usize = 4;
/// Names that say nothing without their parent's.
pub(super) const GENERIC_NAMES: [&str; 9] =
    ["enabled", "id", "key", "kind", "name", "namespace", "status", "type", "value"];

pub(super) struct Pair<'s> {
    pub fields: Both<Field<'s>>,
    pub bridge: Bridge<'s>,
    /// Why the two seem to be one field.
    pub evidence: &'static str,
    /// That evidence is strong, and no other pair has as good a claim to either field.
    pub is_sure: bool,
    score: f64,
    /// How many fields inside have the same path in both.
    shared_inside: usize,
}

/// The likeliest pairs, in which no field is used twice. `shared` are the fields that both versions have.
pub(super) fn pair<'s>(orphans: &Both<Vec<Field<'s>>>, taken: &Both<Vec<Path>>, shared: &[Path]) -> Vec<Pair<'s>> {
    let [hub, spoke] = [0, 1].map(|side| candidates(&orphans[side], &taken[side]));
    let mut pairs: Vec<Pair<'s>> =
        hub.iter().flat_map(|hub| spoke.iter().filter_map(move |spoke| weigh(hub, spoke))).collect();

    let names = [&hub, &spoke].map(|side| side.iter().map(|it| &it.field).collect::<Vec<_>>());
    pairs.retain(|pair| !certainty::splits_up(&pair.fields, &names));
    certainty::doubt_ambiguous(&mut pairs, shared);
    certainty::trust_moved_objects(&mut pairs);

    // Fields tend to move together, which settles a tie between two new parents.
    let parents = |pair: &Pair<'_>| pair.fields.each_ref().map(|field| field.parent().to_vec());
    let mut company = HashMap::<_, usize>::new();
    for pair in &pairs {
        *company.entry(parents(pair)).or_default() += 1;
    }
    pairs.sort_by_cached_key(|pair| std::cmp::Reverse(company[&parents(pair)]));
    // An object goes before the fields inside it, so that one rule moves them all.
    pairs.sort_by(|one, other| {
        (other.is_sure, other.shared_inside)
            .cmp(&(one.is_sure, one.shared_inside))
            .then(other.score.total_cmp(&one.score))
    });

    let mut used = Both::<BTreeSet<Path>>::default();
    pairs.retain(|pair| {
        let is_free = !used.iter().zip(&pair.fields).any(|(used, field)| overlaps_any(used, &field.path));
        for (used, field) in used.iter_mut().zip(&pair.fields).filter(|_| is_free) {
            used.insert(field.path.clone());
        }
        is_free
    });
    pairs
}

/// No two of `paths` overlap, so only those next to `path` in their order can overlap it.
fn overlaps_any(paths: &BTreeSet<Path>, path: &Path) -> bool {
    let neighbours = [paths.range(..path).next_back(), paths.range(path..).next()];
    neighbours.into_iter().flatten().any(|neighbour| neighbour.overlaps(path))
}

struct Candidate<'s> {
    field: Field<'s>,
    name: Words,
    description: Words,
    /// Both versions have its parent.
    is_outermost: bool,
    /// No other outermost candidate has its parent and its kind.
    is_alone: bool,
}

fn candidates<'s>(orphans: &[Field<'s>], taken: &[Path]) -> Vec<Candidate<'s>> {
    let mut queue: VecDeque<(Field<'s>, bool)> = orphans.iter().map(|orphan| (orphan.clone(), true)).collect();
    let mut found = Vec::new();
    while let Some((field, is_outermost)) = queue.pop_front().filter(|_| found.len() < MAX_CANDIDATES) {
        queue.extend(field.children().map(|child| (child, false)));
        if taken.iter().any(|path| path.overlaps(&field.path)) {
            continue;
        }
        let is_rival = |other: &&Field<'_>| other.parent() == field.parent() && other.schema.kind == field.schema.kind;
        let is_alone = is_outermost && orphans.iter().filter(is_rival).count() == 1;
        // A description usually starts with the field's own name.
        let description = Words::of(field.description().split_whitespace().skip(1));
        found.push(Candidate {
            name: Words::of([units::split(field.name()).0]),
            description,
            is_outermost,
            is_alone,
            field,
        });
    }
    found
}

fn weigh<'s>(hub: &Candidate<'s>, spoke: &Candidate<'s>) -> Option<Pair<'s>> {
    let section = |field: &Field<'_>| {
        ["spec", "status"].iter().position(|key| field.parent().first().is_some_and(|first| first == key))
    };
    if section(&hub.field) != section(&spoke.field) || hub.name.opposes(&spoke.name) {
        return None;
    }
    let likeness = Likeness::of(hub, spoke);
    let fields = [hub.field.clone(), spoke.field.clone()];
    let is_described_alike =
        likeness.description >= SAME_DESCRIPTION && hub.description.len() >= 2 * MIN_DESCRIPTION_WORDS;
    let strong = certainty::strong_evidence(&fields, is_described_alike);
    let evidence = strong.filter(|_| hub.is_outermost || spoke.is_outermost).or(likeness.evidence(hub, spoke))?;
    let bridge = Bridge::between(&fields)?;
    let shared_inside = count_shared(&hub.field, &spoke.field);
    let is_credible = match bridge.template.strategy {
        // Any two scalars can be coerced, and any value wrapped, so a new shape and a new name at once prove nothing.
        Strategy::TypeCoerce | Strategy::EmbeddedDocument => likeness.name >= STRONG_LIKENESS,
        Strategy::ScalarToObject | Strategy::ObjectToScalar => certainty::name_one_thing(&fields),
        _ if fields.iter().all(|field| field.content().is_record()) => shared_inside > 0 || hub.name == spoke.name,
        _ => true,
    };
    let score = likeness.name + likeness.path + likeness.description + likeness.fields;
    let is_sure = strong.is_some() && certainty::suits(&fields, bridge.template.strategy);
    is_credible.then_some(Pair { fields, bridge, evidence: strong.unwrap_or(evidence), is_sure, score, shared_inside })
}

struct Likeness {
    name: f64,
    /// Of the words from where the paths part: `keySize` is much like `privateKey.size`.
    path: f64,
    description: f64,
    /// Of the names of the fields inside, or of the values of an enum.
    fields: f64,
}

impl Likeness {
    fn of(hub: &Candidate<'_>, spoke: &Candidate<'_>) -> Self {
        let fields = [&hub.field, &spoke.field];
        let words = hub.name.likeness(&spoke.name);
        let (name, path) = if hub.field.parent() == spoke.field.parent() {
            let name = words.max(spelling_likeness(hub.field.name(), spoke.field.name()));
            (name, name)
        } else if words > 0.0 {
            let common = hub.field.parent().iter().zip(spoke.field.parent()).take_while(|(a, b)| a == b).count();
            let [hub, spoke] =
                fields.map(|field| Words::of(field.path[common..].iter().map(|key| units::split(key).0)));
            (words, if hub.opposes(&spoke) { return Self::NONE } else { hub.likeness(&spoke) })
        } else {
            return Self::NONE;
        };
        let is_described = hub.description.len().min(spoke.description.len()) >= MIN_DESCRIPTION_WORDS;
        let description = if is_described { hub.description.likeness(&spoke.description) } else { 0.0 };

        let [one, other] = fields.map(|field| field.content().schema);
        let shared = one.properties.keys().filter(|key| other.properties.contains_key(*key)).count();
        let fields = match shared {
            0 | 1 => f64::from(one.enumeration.len() > 1 && one.enumeration == other.enumeration),
            _ => overlap(shared, one.properties.len(), other.properties.len()),
        };
        Self { name, path, description, fields }
    }

    const NONE: Self = Self { name: 0.0, path: 0.0, description: 0.0, fields: 0.0 };

    fn evidence(&self, hub: &Candidate<'_>, spoke: &Candidate<'_>) -> Option<&'static str> {
        const NAMES: &str = "the names are alike";
        const DESCRIPTIONS: &str = "the descriptions are alike";
        let (one, other) = (hub.field.parent(), spoke.field.parent());
        if one == other {
            let are_alone = hub.is_alone && spoke.is_alone;
            let needed = if are_alone { 0.5 } else { SIBLING_LIKENESS };
            let [unit, other_unit] = [hub, spoke].map(|candidate| units::split(candidate.field.name()).1);
            return first_that_holds([
                (self.name >= needed, NAMES),
                (self.description >= STRONG_LIKENESS, DESCRIPTIONS),
                (self.fields >= STRONG_LIKENESS, "the contents are alike"),
                (are_alone && unit.is_some() && unit == other_unit, "the unit is the same, and nothing else is left"),
            ]);
        }
        let is_in_line = one.starts_with(other) || other.starts_with(one);
        let is_generic = hub.name.len() == 1 && hub.name.contains_any(&GENERIC_NAMES);
        let name_suffices =
            is_in_line || hub.name.len() > 1 || (!is_generic && (hub.is_outermost || spoke.is_outermost));
        first_that_holds([
            (name_suffices && hub.field.name() == spoke.field.name(), "the same name under another parent"),
            (name_suffices && self.name >= STRONG_LIKENESS || self.path >= STRONG_LIKENESS, NAMES),
            (is_in_line && self.description >= STRONG_LIKENESS, DESCRIPTIONS),
        ])
    }
}

fn first_that_holds<const N: usize>(reasons: [(bool, &'static str); N]) -> Option<&'static str> {
    reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
}

fn count_shared(one: &Field<'_>, other: &Field<'_>) -> usize {
    let (one, other) = (one.content(), other.content());
    one.children().filter_map(|child| Some(1 + count_shared(&child, &other.child(child.name())?))).sum()
}
