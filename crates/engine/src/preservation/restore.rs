//! Turns entries back into a delta, leaving out those whose place has been edited or is gone.

use std::collections::{HashMap, HashSet};

use super::address::Directory;
use super::delta::{Delta, Insertion, Items};
use super::entry::{Change, Entry, Segment, Selector, State};
use super::referent::Referent;
use crate::document::{List, Node, Object};
use crate::plan::DropCause;
use crate::schema::KnownDefaults;

#[derive(Clone, Copy)]
pub(super) struct Resolver<'d> {
    pub defaults: &'d KnownDefaults,
    pub outlives_parent: &'d dyn Fn(&Entry, usize) -> bool,
    /// Server-side apply writes null for an object that it has emptied.
    pub null_is_empty: bool,
    pub depth: usize,
}

impl Resolver<'_> {
    /// `guide` is what conversion alone gives here, and `view` what the client has at the same path.
    pub fn resolve(
        self,
        mut entries: Vec<&Entry>,
        mut guide: Option<&mut Node<'_>>,
        view: Option<&mut Node<'_>>,
    ) -> Option<Delta> {
        if self.depth == 0 {
            for entry in &entries {
                entry.state.set(State::Edited);
            }
        }
        // Conversion leaves out a parent whose last fields moved elsewhere, but the client has not removed it.
        if guide.is_none() && view.is_none() {
            entries.retain(|entry| entry.anchor < self.depth || (self.outlives_parent)(entry, self.depth));
        }
        let names_here = |entry: &Entry| entry.names.filter(|names| names.depth() == self.depth);
        if let Some(reference) =
            guide.as_deref_mut().filter(|_| entries.iter().any(|entry| names_here(entry).is_some()))
        {
            let named = Referent::of(reference, self.depth);
            entries.retain(|entry| names_here(entry).is_none_or(|names| !names.differs_from(named)));
        }
        let (here, below): (Vec<&Entry>, Vec<&Entry>) =
            entries.into_iter().partition(|entry| entry.path.len() <= self.depth);
        for entry in &here {
            let delta = match &entry.change {
                Change::Set(value) => Delta::Set(value.clone()),
                Change::Unset => Delta::Unset,
                Change::Insert { .. } | Change::Order(_) => continue,
            };
            let is_unedited = match (&entry.over, &guide) {
                (Some(over), Some(found)) => over.matches(&self.defaults.fingerprint(found)),
                (over, found) => over.is_none() && found.is_none(),
            };
            if is_unedited || entry.replaces.get() {
                entry.state.set(State::Applied);
                return Some(delta);
            }
            entry.state.set(if guide.is_some() { State::Differs } else { State::Edited });
        }

        let (mut fields, mut items) = (Vec::new(), Vec::new());
        let inner = Self { depth: self.depth + 1, ..self };
        let is_absent = guide.as_deref().is_none_or(|guide| self.null_is_empty && guide.is_null());
        let mut guide_fields = guide.as_deref_mut().and_then(Node::as_object).map(Object::sort);
        let mut view_fields = view.and_then(Node::as_object).map(Object::sort);
        for (segment, entries) in self.group(below) {
            match segment {
                Segment::Key(key) if is_absent || guide_fields.is_some() => {
                    let guide = guide_fields.as_deref_mut().and_then(|object| object.get_sorted(key));
                    let view = view_fields.as_deref_mut().and_then(|object| object.get_sorted(key));
                    fields.extend(inner.resolve(entries, guide, view).map(|delta| (key.clone(), delta)));
                }
                Segment::Key(_) => {}
                Segment::Item(selector) => items.push((selector, entries)),
            }
        }
        if !fields.is_empty() {
            return Some(Delta::Fields(fields));
        }
        let order = here.iter().find_map(|entry| {
            let Change::Order(order) = &entry.change else { return None };
            entry.state.set(State::Applied);
            Some(&order[..])
        });
        match guide {
            _ if items.is_empty() && order.is_none() => None,
            Some(guide) if !is_absent => inner.resolve_items(items, order.unwrap_or_default(), guide.as_list()?),
            _ => inner.resolve_items(items, &[], &mut List::default()),
        }
    }

    fn resolve_items(
        self,
        groups: Vec<(&Selector, Vec<&Entry>)>,
        order: &[Selector],
        list: &mut List<'_>,
    ) -> Option<Delta> {
        let mut directory = Directory::new(self.defaults);
        let mut items = Items {
            order: order.iter().filter_map(|selector| directory.find(list, selector)).collect(),
            ..Items::default()
        };
        let tag_of = |entries: &[&Entry]| entries.iter().find_map(|entry| entry.pins.get(self.depth - 1)?.tag.get());
        let (was_kept, length) = (list.was_kept, list.items.len());
        let by_rank = |entries: &[&Entry]| {
            let (position, among) = entries.iter().find_map(|entry| entry.pins.get(self.depth - 1)?.rank.get())?;
            (was_kept && among == length && position < length).then_some(position)
        };
        let tagged: Vec<_> = groups.iter().map(|(_, entries)| directory.find_tagged(list, tag_of(entries)?)).collect();
        let taken: HashSet<usize> = tagged.iter().flatten().copied().collect();
        for ((selector, entries), tagged) in groups.into_iter().zip(tagged) {
            let insertion = entries.iter().find_map(|entry| match &entry.change {
                Change::Insert { at, item } if entry.path.len() == self.depth => Some((*entry, *at, item.clone())),
                _ => None,
            });
            let is_free = |position: &usize| insertion.is_some() || !taken.contains(position);
            match (
                &insertion,
                tagged.or_else(|| by_rank(&entries).or_else(|| directory.find(list, selector)).filter(is_free)),
            ) {
                (Some((entry, at, item)), None) => {
                    let inside = self.resolve(entries, None, None);
                    entry.state.set(State::Applied);
                    items.inserted.push(Insertion { selector: selector.clone(), at: *at, item: item.clone(), inside });
                }
                (None, Some(position)) => {
                    for pin in entries.iter().filter_map(|entry| entry.pins.get(self.depth - 1)) {
                        pin.tag.set(list.items[position].tag().or(pin.tag.get()));
                    }
                    let delta = self.resolve(entries, list.items.get_mut(position), None);
                    items.changed.extend(delta.map(|delta| (position, delta)));
                }
                (None, None) if tag_of(&entries).is_none() && directory.may_have(list, selector) => {
                    for entry in &entries {
                        entry.state.set(State::Dropped(DropCause::UnknownItem));
                    }
                }
                // The client has made an item of its own with the hidden one's identity, or has removed the item.
                (Some(_), Some(_)) | (None, None) => {}
            }
        }
        items.inserted.sort_by_key(|insertion| insertion.at);
        items.into_delta()
    }

    /// Groups entries by their next segment, in the order of first appearance.
    fn group(self, entries: Vec<&Entry>) -> Vec<(&Segment, Vec<&Entry>)> {
        let (mut groups, mut positions) = (Vec::<(&Segment, Vec<&Entry>)>::new(), HashMap::new());
        for entry in entries {
            let segment = &entry.path[self.depth];
            let position = *positions.entry(segment).or_insert_with(|| {
                groups.push((segment, Vec::new()));
                groups.len() - 1
            });
            groups[position].1.push(entry);
        }
        groups
    }
}
