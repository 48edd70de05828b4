//! What a write means for the parts of the object that its version does not show.

use serde_json::Value;

use super::view::{counterpart, exact_look, items, look, set};
use crate::world::{Field, Form, IDENTITY, Kind, Leaf, Version};

/// The write changes a keyless list in so many ways at once that the laws do not say which item is which.
pub(crate) struct Ambiguous;

/// Gives `new`, which has only what `version` shows, the rest of `old`.
///
/// An applied manifest does not speak for the objects that it is merged into. Without `is_whole`, only atomic values
/// are therefore completed.
pub(crate) fn restore(
    fields: &[Field],
    version: Version,
    old: &Value,
    new: &mut Value,
    is_whole: bool,
) -> Result<(), Ambiguous> {
    for field in fields {
        let Some(before) = old.get(&field.name) else { continue };
        match (field.forms[version], field.kind, new.get_mut(&field.name)) {
            (None, ..) if is_whole => new[&field.name] = before.clone(),
            (Some(Form::Other), Kind::Leaf(leaf), None) if is_whole && leaf.respell(before).is_none() => {
                new[&field.name] = before.clone();
            }
            (Some(Form::Other), Kind::Leaf(leaf), Some(now)) => restore_spelling(leaf, before, now),
            (None, ..) | (_, Kind::Leaf(_), _) | (.., None) => {}
            (Some(_), kind, Some(now)) => {
                if kind == Kind::KeylessList {
                    identify(field, version, before, now)?;
                }
                let found = |(step, item): (String, &Value)| Some((counterpart(field, &step, item, before)?, step));
                for (before, step) in items(field, now).into_iter().filter_map(found).collect::<Vec<_>>() {
                    let item = now.pointer_mut(&step).expect("the step leads to an item");
                    restore(&field.children, version, before, item, is_whole || kind.is_atomic())?;
                }
            }
        }
    }
    Ok(())
}

/// Gives a value that was written in its other form what that form does not show of the value before.
pub(crate) fn restore_spelling(leaf: Leaf, before: &Value, now: &mut Value) {
    match (leaf, before, now) {
        (Leaf::Durations, Value::Array(olds), Value::Array(news)) => {
            for new in news {
                for old in olds {
                    restore_spelling(Leaf::Duration, old, new);
                }
            }
        }
        (Leaf::Pools, Value::Array(olds), Value::Array(news)) => {
            news.truncate(1);
            news.extend(olds.iter().skip(1).cloned());
        }
        (_, _, now) if leaf.respell(before) == leaf.respell(now) => *now = before.clone(),
        _ => {}
    }
}

/// Items that look alike, and are as many as before, are the same items in the same order, whatever the client meant.
/// Any other keeps the identity that the client's edit left it.
fn identify(list: &Field, version: Version, before: &Value, now: &mut Value) -> Result<(), Ambiguous> {
    let (Value::Array(olds), Value::Array(news)) = (before, now) else { return Ok(()) };
    let looks = |items: &[Value]| items.iter().map(|item| look(list, version, item)).collect::<Vec<_>>();
    let (old_looks, new_looks) = (looks(olds), looks(news));
    let like =
        |looks: &[Value], look: &Value| (0..looks.len()).filter(|&index| looks[index] == *look).collect::<Vec<_>>();
    let [old_spellings, new_spellings] = [olds, &*news]
        .map(|items| items.iter().map(|item| exact_look(list, version, item).to_string()).collect::<Vec<_>>());
    for new_look in &new_looks {
        let (mut old_class, mut new_class) = (like(&old_looks, new_look), like(&new_looks, new_look));
        if old_class.len() != new_class.len() {
            continue;
        }
        let mut by_spelling = [old_class.clone(), new_class.clone()];
        by_spelling[0].sort_by_key(|&old| &old_spellings[old]);
        by_spelling[1].sort_by_key(|&new| &new_spellings[new]);
        if by_spelling[0].iter().zip(&by_spelling[1]).all(|(&old, &new)| old_spellings[old] == new_spellings[new]) {
            [old_class, new_class] = by_spelling;
        } else if old_class != new_class
            && old_class.iter().any(|&old| old_spellings[old] != old_spellings[old_class[0]])
        {
            // Only their zeros told them apart, and the write has both respelled and moved them.
            return Err(Ambiguous);
        }
        for (old, new) in old_class.into_iter().zip(new_class) {
            set(&mut news[new], IDENTITY, olds[old].get(IDENTITY).cloned());
        }
    }
    let find = |items: &[Value], item: &Value| items.iter().position(|other| other[IDENTITY] == item[IDENTITY]);
    let is_edited =
        |new: &&Value| find(olds, new).is_some_and(|old| look(list, version, &olds[old]) != look(list, version, new));
    let is_in_place = olds.iter().map(|item| &item[IDENTITY]).eq(news.iter().map(|item| &item[IDENTITY]));
    let is_replaced =
        news.iter().any(|new| find(olds, new).is_none()) && olds.iter().any(|old| find(news, old).is_none());
    let is_repeated = news.iter().enumerate().any(|(index, new)| find(news, new) != Some(index));
    let order: Vec<_> = news.iter().filter_map(|new| find(olds, new)).collect();
    let has_changed_in_number = |look: &Value| {
        let (before, now) = (like(&old_looks, look).len(), like(&new_looks, look).len());
        before != now && before.max(now) > 1
    };
    if !order.is_sorted() && new_looks.iter().any(has_changed_in_number) {
        return Err(Ambiguous);
    }
    let is_clear = news.iter().filter(is_edited).count() <= usize::from(is_in_place) && !is_replaced && !is_repeated;
    if is_clear { Ok(()) } else { Err(Ambiguous) }
}
