//! Ties the list items that entries name to the items that a client sees.
//!
//! An entry names an item as its own version has it, where two that a client can tell apart may look alike. So during
//! a conversion each item bears a tag, and between conversions the outline says which item of the view bore it.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::entry::{Entry, MAX_PATH_LENGTH, Segment, Selector};
use super::likeness::{Fate, Likeness};
use crate::document::{Node, Tag, Tags};
use crate::schema::{ListType, Schema};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
enum Step {
    Position(usize),
    Key(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Outline {
    /// The version of the view.
    pub at: String,
    /// Each list comes after those that it lies in.
    lists: Vec<(Vec<Step>, Likeness)>,
    /// The name of each item that an entry's path goes through, and its place in the view.
    items: Vec<(u64, Vec<Step>)>,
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
        let (mut wanted, mut seen) = (Wanted::new(), BTreeSet::new());
        for (name, selector, tag) in entries.flat_map(Entry::items) {
            if let Some(tag) = tag.get().filter(|_| seen.insert(name)) {
                wanted.entry(tag).or_default().push((name, selector));
            }
        }
        if wanted.is_empty() {
            return None;
        }
        let mut outline = Self { at: version.to_owned(), ..Self::default() };
        outline.draw(view, schema, None, &mut Vec::new(), &wanted);
        outline.lists.reverse();
        (!outline.items.is_empty()).then_some(outline)
    }

    /// `list` is the schema of the list that the node is an item of.
    fn draw(
        &mut self,
        node: &mut Node<'_>,
        schema: &Schema,
        list: Option<&Schema>,
        path: &mut Vec<Step>,
        wanted: &Wanted<'_>,
    ) {
        match node {
            Node::Json(_) => {}
            Node::Object(object) => {
                let selectors = object.tag.and_then(|tag| wanted.get(&tag)).into_iter().flatten();
                let needed = selectors.filter(|(_, selector)| !suffices(selector, list));
                self.items.extend(needed.map(|(name, _)| (*name, path.clone())));
                for (key, field) in &mut object.sort().fields {
                    if let Some(inner) = schema.field(key).filter(|_| !matches!(field, Node::Json(_))) {
                        path.push(Step::Key(key.to_string()));
                        self.draw(field, inner, None, path, wanted);
                        path.pop();
                    }
                }
            }
            Node::List(list) => {
                let known = self.items.len();
                for (position, item) in list.items.iter_mut().enumerate() {
                    path.push(Step::Position(position));
                    self.draw(item, schema.item(), Some(schema), path, wanted);
                    path.pop();
                }
                if self.items.len() > known {
                    self.lists.push((path.clone(), Likeness::of(&mut list.items, schema)));
                }
            }
        }
    }

    /// Finds each item in the view as it is now, and tags it. The result is by the items' names.
    pub fn recognise(
        &self,
        view: &mut Node<'_>,
        schema: &Schema,
        schema_may_differ: bool,
        tags: &mut Tags,
    ) -> HashMap<u64, Fate<Tag>> {
        let mut lists = HashMap::new();
        for (path, earlier) in &self.lists {
            if let Fate::Is((node, schema)) = find(view, schema, path, &lists)
                && let Some(list) = node.as_list()
                && !lists.contains_key(&path[..])
            {
                lists.insert(&path[..], earlier.fates(&Likeness::of(&mut list.items, schema), schema_may_differ));
            }
        }
        let fate = |(name, path): &(u64, Vec<Step>)| {
            let fate = match find(view, schema, path, &lists) {
                Fate::Is((node, _)) => node.as_object().map_or(Fate::Removed, |object| Fate::Is(tags.give(object))),
                Fate::Removed => Fate::Removed,
                Fate::Unknown => Fate::Unknown,
            };
            (*name, fate)
        };
        self.items.iter().map(fate).collect()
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

/// What is now at a path of the earlier view.
fn find<'n, 'a, 's>(
    mut node: &'n mut Node<'a>,
    mut schema: &'s Schema,
    path: &[Step],
    lists: &HashMap<&[Step], Vec<Fate<usize>>>,
) -> Fate<(&'n mut Node<'a>, &'s Schema)> {
    for (depth, step) in path.iter().enumerate() {
        let inner = match step {
            _ if depth >= MAX_PATH_LENGTH => None,
            Step::Key(key) => node.find(&[key]).zip(schema.field(key)),
            Step::Position(was) => match lists.get(&path[..depth]).and_then(|fates| fates.get(*was)) {
                Some(Fate::Is(is)) => node.as_list().and_then(|list| list.items.get_mut(*is)).zip(Some(schema.item())),
                Some(Fate::Unknown) => return Fate::Unknown,
                Some(Fate::Removed) | None => None,
            },
        };
        let Some(inner) = inner else { return Fate::Removed };
        (node, schema) = (inner.0, inner.1);
    }
    Fate::Is((node, schema))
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
            let twin = inside(&mut after, |node| node.find(&[&key]).map_or(Fate::Removed, Fate::Is));
            follow(field, twin, schema.field(key).unwrap_or(Schema::anything()), (tags, fates), depth + 1);
        }
    } else if let Some(list) = before.as_list() {
        let twin = if let Fate::Is(node) = &mut after { node.as_list() } else { None };
        let moves =
            twin.map(|twin| Likeness::of(&mut list.items, schema).follow(&Likeness::of(&mut twin.items, schema)));
        for (was, item) in list.items.iter_mut().enumerate() {
            let twin = inside(&mut after, |node| match (node.as_list(), moves.as_ref().map(|moves| moves[was])) {
                (Some(twin), Some(Fate::Is(is))) => Fate::Is(&mut twin.items[is]),
                (_, Some(Fate::Unknown)) => Fate::Unknown,
                _ => Fate::Removed,
            });
            follow(item, twin, schema.item(), (tags, fates), depth + 1);
        }
    }
}

impl Entry {
    /// Gives the entry the tags of its items, and returns its own fate. `fate` is `None` for an item that only its
    /// selector can find.
    pub(super) fn pin(&self, fate: impl Fn(u64, Option<Tag>) -> Option<Fate<Tag>>) -> Fate<()> {
        for (name, selector, tag) in self.items() {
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
        self.tags.get(self.path.iter().rposition(|segment| matches!(segment, Segment::Item(_)))?)?.get()
    }
}
