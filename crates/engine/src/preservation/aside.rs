//! Sets aside the list items that are known to come back as they are, so that nothing copies, converts or compares them.

use super::stamp::Group;
use crate::budget::Allowance;
use crate::document::Node;
use crate::error::ValueError;
use crate::path::Path;
use crate::plan::ReversibleList;

/// One item stays, because an empty list is not treated like any other.
const STAYING: usize = 1;
pub(super) const NOTHING: Allowance = Allowance { work: 0, bytes: 0 };

/// Those of the lists that the object has only safe items in, and that no entry is about.
pub(super) fn usable<'l>(
    lists: &'l [ReversibleList],
    object: &mut Node<'_>,
    groups: &[Group],
) -> Vec<&'l ReversibleList> {
    let has_entry = |path: &Path| {
        let mut entries = groups.iter().flat_map(|group| &group.entries);
        entries.any(|entry| {
            entry.path.iter().zip(path.iter()).all(|(segment, key)| segment.key().is_none_or(|own| own == key))
        })
    };
    lists.iter().filter(|list| !has_entry(&list.from) && !has_entry(&list.to) && list.holds_in(object)).collect()
}

#[must_use]
pub(super) struct Aside<'l, 'a>(Vec<(&'l Path, Vec<Node<'a>>)>);

impl<'l, 'a> Aside<'l, 'a> {
    pub fn take(object: &mut Node<'a>, paths: impl Iterator<Item = &'l Path>) -> Result<Self, ValueError> {
        let take = |path| Ok((path, items(object, path)?.split_off(STAYING)));
        paths.map(take).collect::<Result<_, _>>().map(Self)
    }

    /// `lists` are those whose items these are, as the source has them.
    pub fn cost_of_way_back(&self, lists: &[&ReversibleList]) -> Allowance {
        let costs = lists.iter().zip(&self.0).map(|(list, (_, items))| list.cost_of_way_back(items));
        costs.fold(NOTHING, |sum, cost| Allowance { work: sum.work + cost.work, bytes: sum.bytes + cost.bytes })
    }

    pub fn put_back(self, object: &mut Node<'a>) -> Result<(), ValueError> {
        self.0.into_iter().try_for_each(|(path, taken)| items(object, path).map(|items| items.extend(taken)))
    }
}

/// Only a conversion that has run out of its budget leaves the list out.
fn items<'n, 'a>(object: &'n mut Node<'a>, path: &Path) -> Result<&'n mut Vec<Node<'a>>, ValueError> {
    let list = object.find(path).and_then(Node::as_list).filter(|list| list.items.len() >= STAYING);
    list.map(|list| &mut list.items).ok_or_else(|| ValueError::new("a list could not be converted").showing(path))
}
