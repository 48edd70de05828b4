//! The usual rules for a list's items only rename fields. Those are applied in place, with no step taken.

use std::collections::BTreeMap;

use super::carry::{Carry, WhenEmpty};
use super::step::Step;
use crate::budget;
use crate::document::{Keyed, Object};

/// The new name of each key. A key without one needs the steps.
#[derive(Debug)]
pub(super) struct Renaming(Keyed<Option<String>>);

impl Renaming {
    pub fn of(steps: &[Step], rest: &Carry) -> Option<Self> {
        let Carry::Fields(rest) = rest else { return None };
        let mut names: BTreeMap<_, _> = rest.named.iter().map(|(key, _)| (key.clone(), None)).collect();
        let mut uses = BTreeMap::<&String, usize>::new();
        for step in steps {
            let action = step.plain_move()?;
            let ([from], [to]) = (&action.from[..], &action.to[..]) else { return None };
            let is_rename = action.carry.is_copy() && matches!(rest.named.get(from), Some(Carry::Moved));
            names.extend([(from.clone(), is_rename.then(|| to.clone())), (to.clone(), None)]);
            for key in [from, to] {
                *uses.entry(key).or_default() += 1;
            }
        }
        let is_plain = rest.others.is_copy() && rest.when_empty == WhenEmpty::Keep;
        (is_plain && uses.values().all(|count| *count == 1)).then(|| Self(names.into_iter().collect()))
    }

    /// Returns whether it did. If not, the object is as it was.
    pub fn apply<'a>(&'a self, object: &mut Object<'a>) -> bool {
        let is_plain = object
            .fields
            .iter()
            .all(|(key, value)| self.0.get(key).is_none_or(|name| name.is_some() && !value.is_null()));
        for (key, _) in object.fields.iter_mut().take_while(|_| is_plain) {
            if let Some(Some(name)) = self.0.get(key) {
                // As the steps charge for it, so that an object is too large under both ways or under neither.
                budget::occupy(budget::VALUE_BYTES + name.len()).ok();
                *key = name.into();
            }
        }
        is_plain
    }
}
