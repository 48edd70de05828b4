//! Tells the pairs of fields that are sure enough for a rule from those that are only worth a comment.

use std::collections::{HashMap, HashSet};

use conversion_engine::{Path, Strategy};

use super::field::Field;
use super::names::{in_order, letters};
use super::pairing::{GENERIC_NAMES, Pair};
use super::{Both, units};

/// Last words that say how a thing is named, and not which thing it is.
const NAMING_WORDS: [&str; 5] = ["ref", "reference", "name", "id", "uuid"];

fn words(field: &Field<'_>) -> Vec<String> {
    in_order(units::split(field.name()).0)
}

fn have_one_name([hub, spoke]: &Both<Field<'_>>) -> bool {
    words(hub) == words(spoke) || letters(hub.name()) == letters(spoke.name())
}

/// Whether one's parent is the other's, lies around it, or has its name.
fn are_near([hub, spoke]: &Both<Field<'_>>) -> bool {
    let (one, other) = (hub.parent(), spoke.parent());
    one.starts_with(other) || other.starts_with(one) || one.last() == other.last()
}

/// As `keySize` does with `privateKey.size`.
fn spells_out(flat: &Field<'_>, nested: &Field<'_>) -> bool {
    let whole: Vec<String> = nested.parent().iter().flat_map(|key| in_order(key)).chain(words(nested)).collect();
    words(flat).len() > words(nested).len() && whole.ends_with(&words(flat))
}

fn gains_suffix(short: &Field<'_>, long: &Field<'_>) -> bool {
    short.parent() == long.parent() && words(long).split_last().is_some_and(|(_, stem)| stem == words(short))
}

/// A prefix says which of several things is meant, so the contents have to be the same too.
fn gains_prefix(short: &Field<'_>, long: &Field<'_>) -> bool {
    let [one, other] = [short, long].map(|field| &field.content().schema.properties);
    short.parent() == long.parent()
        && words(long).ends_with(&words(short))
        && one.len() > 1
        && one.keys().eq(other.keys())
}

/// Why the two are one field, if that would be strong evidence with no rival.
pub(super) fn strong_evidence(fields: &Both<Field<'_>>, is_described_alike: bool) -> Option<&'static str> {
    let [hub, spoke] = fields;

    if have_one_name(fields) && hub.parent() == spoke.parent() {
        Some("the same name but for its spelling or unit")
    } else if have_one_name(fields) && (are_near(fields) || words(hub).len() > 1) {
        Some("the same name under another parent")
    } else if spells_out(hub, spoke) || spells_out(spoke, hub) {
        Some("one name spells out the other's path")
    } else if gains_suffix(hub, spoke) || gains_suffix(spoke, hub) {
        Some("one name is the other with a suffix")
    } else if gains_prefix(hub, spoke) || gains_prefix(spoke, hub) {
        Some("one name is the other with a prefix, and the fields inside are the same")
    } else {
        (is_described_alike && hub.parent() == spoke.parent()).then_some("the descriptions are the same")
    }
}

/// A new name is strong evidence only for a field that is otherwise unchanged.
pub(super) fn suits(fields: &Both<Field<'_>>, strategy: Strategy) -> bool {
    let [hub, spoke] = fields.each_ref().map(Field::content);
    let [one, other] = [&hub, &spoke].map(|field| &field.schema.enumeration);
    let share_values = one.is_empty() || other.is_empty() || one.iter().any(|value| other.contains(value));
    let is_named_alike =
        have_one_name(fields) || spells_out(&fields[0], &fields[1]) || spells_out(&fields[1], &fields[0]);
    match strategy {
        Strategy::FieldRename | Strategy::ForEach => share_values && hub.schema.kind == spoke.schema.kind,
        Strategy::ScalarToObject | Strategy::ObjectToScalar => name_one_thing(fields),
        _ => is_named_alike,
    }
}

/// As `secretName` and `secretRef` do.
pub(super) fn name_one_thing(fields: &Both<Field<'_>>) -> bool {
    let [hub, spoke] = fields.each_ref().map(|field| {
        let mut words = words(field);
        words.pop_if(|last| NAMING_WORDS.contains(&last.as_str()));
        words
    });
    !hub.is_empty() && hub == spoke
}

/// Whether one of two objects has a field that the other version has outside its own. One rule must not move it whole.
pub(super) fn splits_up(fields: &Both<Field<'_>>, candidates: &Both<Vec<&Field<'_>>>) -> bool {
    [0, 1].into_iter().any(|side| {
        let (own, other) = (&fields[side], &fields[1 - side]);
        let is_elsewhere = |child: &Field<'_>| {
            let is_twin = |it: &&Field<'_>| it.name() == child.name() && it.schema.kind == child.schema.kind;
            candidates[1 - side].iter().any(|it| is_twin(it) && !it.path.overlaps(&other.path))
        };
        own.is_record()
            && other.is_record()
            && own.children().any(|child| other.child(child.name()).is_none() && is_elsewhere(&child))
    })
}

/// How many keys the two parents' paths have in common.
fn closeness([hub, spoke]: &Both<Field<'_>>) -> usize {
    hub.parent().iter().zip(spoke.parent()).take_while(|(one, other)| one == other).count()
}

/// No pair is sure if another has as good a claim to one of its fields, or if a field that stays has its name too.
/// One with a name such as `type` is sure only if it moves along with another.
pub(super) fn doubt_ambiguous(pairs: &mut [Pair<'_>], shared: &[Path]) {
    let claim = |pair: &Pair<'_>| (have_one_name(&pair.fields), are_near(&pair.fields), closeness(&pair.fields));
    let parents = |pair: &Pair<'_>| pair.fields.each_ref().map(|field| field.parent().to_vec());
    let is_generic = |pair: &Pair<'_>| {
        have_one_name(&pair.fields)
            && matches!(&words(&pair.fields[0])[..], [only] if GENERIC_NAMES.contains(&only.as_str()))
    };
    let (mut claims, mut moves) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
    for pair in pairs.iter().filter(|pair| pair.is_sure) {
        moves.extend((!is_generic(pair)).then(|| parents(pair)));
        for (side, field) in pair.fields.iter().enumerate() {
            claims.entry((side, field.path.clone())).or_default().push(claim(pair));
        }
    }
    for pair in pairs.iter_mut().filter(|pair| pair.is_sure) {
        let (own, [hub_parent, spoke_parent]) = (claim(pair), parents(pair));
        let is_ambiguous = |(side, field): (usize, &Field<'_>)| {
            let has_rival = claims[&(side, field.path.clone())].iter().filter(|other| **other >= own).count() > 1;
            let is_namesake = |path: &Path| {
                let is_on_the_way = |parent: &[String]| parent.len() >= own.2 && field.path.starts_with(parent);
                path.split_last().is_some_and(|(name, parent)| name == field.name() && is_on_the_way(parent))
            };
            has_rival || own.0 && shared.iter().any(|path| is_namesake(path) && !field.path.starts_with(path))
        };
        let says_too_little =
            is_generic(pair) && hub_parent.last() != spoke_parent.last() && !moves.contains(&parents(pair));
        pair.is_sure = !says_too_little && !pair.fields.iter().enumerate().any(is_ambiguous);
    }
}

/// Two objects are one if they have the same fields, and several of those have surely gone from one to the other.
pub(super) fn trust_moved_objects(pairs: &mut [Pair<'_>]) {
    let mut counts = HashMap::<_, usize>::new();
    for pair in pairs.iter().filter(|pair| pair.is_sure && pair.fields[0].name() == pair.fields[1].name()) {
        *counts.entry(pair.fields.each_ref().map(|field| field.parent().to_vec())).or_default() += 1;
    }
    for pair in pairs.iter_mut().filter(|pair| !pair.is_sure) {
        let [hub, spoke] = pair.fields.each_ref().map(|field| field.schema.properties.keys());
        let moved = counts.get(&pair.fields.each_ref().map(|field| field.path.to_vec()));
        if hub.eq(spoke) && moved.is_some_and(|count| *count > 1) {
            (pair.is_sure, pair.evidence) = (true, "the fields inside are the same");
        }
    }
}
