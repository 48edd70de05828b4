//! Ties the list items that entries name to the items that a client sees.
//!
//! An entry names an item as its own version has it, where two that a client can tell apart may look alike. So during
//! a conversion each item bears a tag, and between conversions the outline says which item of the view bore it.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::entry::{Entry, MAX_PATH_LENGTH, Pin, Rank, Segment, Selector};
use super::likeness::{Fate, Likeness};
use crate::document::{Node, Tag, Tags};
use crate::schema::{ListType, Schema};

/// A place in the view: the list item that it lies in, if any, and the keys that lead on from there or from the root.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Place(Option<ItemOfList>, Vec<String>);

/// An index into the outline's lists, and a position in that list.
type ItemOfList = (usize, usize);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outline {
    /// The version of the view.
    pub at: String,
    /// Each list comes after those that it lies in.
    lists: Vec<(Place, Likeness)>,
    /// The name of each item that an entry's path goes through, and its place.
    items: Vec<(u64, Place)>,
    /// The same for an item without keys that is not in the view, which nothing but its rank tells after a change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    unseen: BTreeMap<u64, Rank>,
}

/// For each tag, the selectors that mean it, with their names.
type Wanted<'e> = HashMap<Tag, Vec<(u64, &'e Selector)>>;

impl Outline {
    /// `None` if the selectors say all that there is to say.
    pub fn of<'e>(
        view: &mut Node<'_>,
        version: &str,
        schema: &Schema,
        entries: impl Iterator<Item = &'e Entry>,
    ) -> Option<Self> {
        let (mut wanted, mut seen) = (Wanted::new(), HashSet::new());
        let mut ranks = Vec::new();
        for (name, selector, pin) in entries.flat_map(Entry::items).filter(|(name, ..)| seen.insert(*name)) {
            if let Some(tag) = pin.tag.get() {
                wanted.entry(tag).or_default().push((name, selector));
            }
            ranks.extend(pin.rank.get().filter(|_| matches!(selector, Selector::Content(_))).map(|rank| (name, rank)));
        }
        if wanted.is_empty() {
            return None;
        }
        let mut outline = Self { at: version.to_owned(), ..Self::default() };
        outline.draw(view, schema, None, &mut Place(None, Vec::new()), &wanted);
        if outline.items.len() < seen.len() {
            let shown: HashSet<_> = outline.items.iter().map(|(name, _)| *name).collect();
            outline.unseen = ranks.into_iter().filter(|(name, _)| !shown.contains(name)).collect();
        }
        (!outline.items.is_empty() || !outline.unseen.is_empty()).then_some(outline)
    }

    /// Gives the entry the ranks of those of its items that are not in the view.
    pub fn rank(&self, entry: &Entry) {
        for (name, _, pin) in entry.items().take_while(|_| !self.unseen.is_empty()) {
            pin.rank.set(self.unseen.get(&name).copied());
        }
    }

    /// `list` is the schema of the list that the node is an item of.
    fn draw(
        &mut self,
        node: &mut Node<'_>,
        schema: &Schema,
        list: Option<&Schema>,
        place: &mut Place,
        wanted: &Wanted<'_>,
    ) {
        match node {
            Node::Json(_) => {}
            Node::Object(object) => {
                let selectors = object.tag.and_then(|tag| wanted.get(&tag)).into_iter().flatten();
                let needed = selectors.filter(|(_, selector)| !suffices(selector, list));
                self.items.extend(needed.map(|(name, _)| (*name, place.clone())));
                for (key, field) in object.sort().fields.iter_mut().filter(|(_, field)| !matches!(field, Node::Json(_)))
                {
                    if let Some(inner) = schema.field(key) {
                        place.1.push(key.to_string());
                        self.draw(field, inner, None, place, wanted);
                        place.1.pop();
                    }
                }
            }
            Node::List(list) => {
                let (known, index) = (self.items.len(), self.lists.len());
                self.lists.push((place.clone(), Likeness::default()));
                for (position, item) in list.items.iter_mut().enumerate() {
                    self.draw(
                        item,
                        schema.item(),
                        Some(schema),
                        &mut Place(Some((index, position)), Vec::new()),
                        wanted,
                    );
                }
                if self.items.len() > known {
                    self.lists[index].1 = Likeness::of(&mut list.items, schema);
                } else {
                    self.lists.pop();
                }
            }
        }
    }

    /// Finds each item in the view as it is now, and tags it. The result is by the items' names.
    pub fn recognise(&self, view: &mut Node<'_>, schema: &Schema, tags: &mut Tags) -> HashMap<u64, Fate<Tag>> {
        let (mut moves, mut lone) = (Vec::new(), HashSet::new());
        // The same list twice is forged, and would be summed again each time.
        let mut seen = HashSet::new();
        for (place, earlier) in &self.lists {
            let mut is_lone = false;
            let mut fates = match self.find(view, schema, place, &moves, 0) {
                Fate::Is((node, schema)) => {
                    node.as_list().filter(|_| seen.insert(place)).map_or_else(Vec::new, |list| {
                        is_lone = earlier.len() == 1 && list.items.len() == 1;
                        earlier.fates(&Likeness::of(&mut list.items, schema), schema)
                    })
                }
                Fate::Removed => Vec::new(),
                Fate::Unknown => vec![Fate::Unknown; earlier.len()],
            };
            // A rule may have wrapped an object in this list, so what lies in the item is still looked for.
            if is_lone && fates == [Fate::Unknown] {
                lone.insert(Place(Some((moves.len(), 0)), Vec::new()));
                fates = vec![Fate::Is(0)];
            }
            moves.push(fates);
        }
        let fate = |(name, place): &(u64, Place)| {
            let fate = match self.find(view, schema, place, &moves, 0) {
                _ if lone.contains(place) => Fate::Unknown,
                Fate::Is((node, _)) => node.as_object().map_or(Fate::Removed, |object| Fate::Is(tags.give(object))),
                Fate::Removed => Fate::Removed,
                Fate::Unknown => Fate::Unknown,
            };
            (*name, fate)
        };
        self.items.iter().map(fate).collect()
    }

    /// What is now at a place of the earlier view. `moves` has the fates of the items of each list.
    fn find<'n, 'a, 's>(
        &self,
        root: &'n mut Node<'a>,
        schema: &'s Schema,
        Place(item, keys): &Place,
        moves: &[Vec<Fate<usize>>],
        depth: usize,
    ) -> Fate<(&'n mut Node<'a>, &'s Schema)> {
        let depth = depth + keys.len() + 1;
        let start = match item.map(|(list, was)| (list, moves.get(list).and_then(|fates| fates.get(was)))) {
            _ if depth > MAX_PATH_LENGTH => None,
            None => Some((root, schema)),
            Some((list, Some(Fate::Is(is)))) => {
                match self.find(root, schema, &self.lists[list].0, &moves[..list], depth) {
                    Fate::Is((list, schema)) => {
                        list.as_list().and_then(|list| list.items.get_mut(*is)).zip(Some(&**schema.item()))
                    }
                    Fate::Removed | Fate::Unknown => None,
                }
            }
            Some((_, Some(Fate::Unknown))) => return Fate::Unknown,
            Some((_, Some(Fate::Removed) | None)) => None,
        };
        let inside = |(node, schema): (&'n mut Node<'a>, &'s Schema), key| {
            node.find(&[key]).zip(schema.field(key).map(|inner| &**inner))
        };
        start.and_then(|start| keys.iter().map(String::as_str).try_fold(start, inside)).map_or(Fate::Removed, Fate::Is)
    }
}

/// Whether a selector finds its item whatever a client does to a list of this schema.
fn suffices(selector: &Selector, list: Option<&Schema>) -> bool {
    match (selector, list.map(|list| &list.list_type)) {
        (Selector::Keys(keys), Some(ListType::Map(names))) => {
            keys.len() == names.len() && names.iter().all(|name| keys.contains_key(name))
        }
        (Selector::Keys(_) | Selector::Only(()), None) => true,
        _ => false,
    }
}

/// Tags every object of the view before a write, and the same object after it alike. `after` is `None` if it is gone.
pub(super) fn follow(
    before: &mut Node<'_>,
    mut after: Fate<&mut Node<'_>>,
    schema: &Schema,
    (tags, fates): (&mut Tags, &mut HashMap<Tag, Fate<Tag>>),
    depth: usize,
) {
    fn inside<'n, 'a>(
        outer: &'n mut Fate<&mut Node<'a>>,
        find: impl FnOnce(&'n mut Node<'a>) -> Fate<&'n mut Node<'a>>,
    ) -> Fate<&'n mut Node<'a>> {
        match outer {
            Fate::Is(node) => find(node),
            Fate::Removed => Fate::Removed,
            Fate::Unknown => Fate::Unknown,
        }
    }
    if depth >= MAX_PATH_LENGTH {
    } else if let Some(object) = before.as_object() {
        let tag = tags.give(object);
        let fate = match &mut after {
            Fate::Is(node) => node.as_object().map_or(Fate::Removed, |twin| Fate::Is(*twin.sort().tag.insert(tag))),
            Fate::Removed => Fate::Removed,
            Fate::Unknown => Fate::Unknown,
        };
        fates.insert(tag, fate);
        for (key, field) in object.fields.iter_mut().filter(|(key, _)| depth > 0 || key != "metadata") {
            let twin = inside(&mut after, |node| {
                node.as_object().and_then(|twin| twin.get_sorted(key)).map_or(Fate::Removed, Fate::Is)
            });
            follow(field, twin, schema.field(key).unwrap_or(Schema::anything()), (tags, fates), depth + 1);
        }
    } else if let Some(list) = before.as_list() {
        let twin = if let Fate::Is(node) = &mut after { node.as_list() } else { None };
        let is_lone = twin.as_ref().is_some_and(|twin| twin.items.len() == 1);
        let moves =
            twin.map(|twin| Likeness::of(&mut list.items, schema).follow(Likeness::of(&mut twin.items, schema)));
        let is_lone = is_lone && moves.as_deref() == Some(&[Fate::Unknown]);
        let moves = if is_lone { Some(vec![Fate::Is(0)]) } else { moves };
        for (was, item) in list.items.iter_mut().enumerate() {
            let twin = inside(&mut after, |node| match (node.as_list(), moves.as_ref().map(|moves| moves[was])) {
                (Some(twin), Some(Fate::Is(is))) => Fate::Is(&mut twin.items[is]),
                (_, Some(Fate::Unknown)) => Fate::Unknown,
                _ => Fate::Removed,
            });
            follow(item, twin, schema.item(), (tags, fates), depth + 1);
            // As in an outline, only the item itself is in doubt.
            fates.extend(item.tag().filter(|_| is_lone).map(|tag| (tag, Fate::Unknown)));
        }
    }
}

impl Entry {
    /// Gives the entry the tags of its items, and returns its own fate. `fate` is `None` for an item that only its
    /// selector can find.
    pub(super) fn pin(&self, fate: impl Fn(u64, Option<Tag>) -> Option<Fate<Tag>>) -> Fate<()> {
        for (name, selector, Pin { tag, .. }) in self.items() {
            match fate(name, tag.take()) {
                Some(Fate::Is(found)) => tag.set(Some(found)),
                Some(Fate::Removed) => return Fate::Removed,
                Some(Fate::Unknown) if matches!(selector, Selector::Content(_)) => return Fate::Unknown,
                Some(Fate::Unknown) | None => {}
            }
        }
        Fate::Is(())
    }

    /// The tag of the innermost item that the entry lies in.
    pub(super) fn item_tag(&self) -> Option<Tag> {
        self.pins.get(self.path.iter().rposition(|segment| matches!(segment, Segment::Item(_)))?)?.tag.get()
    }
}
