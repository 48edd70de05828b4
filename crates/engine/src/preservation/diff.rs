//! Finds what an original has that its round trip has not, split into the leaves that server-side apply tracks.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::address::keys_of;
use super::delta::{Delta, Insertion, Items};
use super::entry::{MAX_PATH_LENGTH, Occurrence, Selector};
use super::fingerprint::canonical;
use crate::document::{Node, Object, RawJson, is_same_text};
use crate::json::same_value;
use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::plan::digest;
use crate::schema::{ListType, Schema};

/// Bounds the search for the originals of one list's items. One that is not found is recorded whole.
const MAX_COMPARISONS: usize = 200_000;

/// How a value that is missing altogether is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grain {
    /// One entry for each leaf, so that apply can remove each on its own.
    Leaves,
    /// One entry for the whole, when its leaves would not fit in the annotations.
    Subtrees,
}

/// The place being compared.
#[derive(Clone)]
pub(super) struct Diff<'d> {
    schema: &'d Schema,
    /// What is left of the paths that are not to be recorded.
    ignored: Vec<&'d [String]>,
    grain: Grain,
    depth: usize,
    in_metadata: bool,
    /// Whether the result's items still know their positions in the original.
    follows_origins: bool,
}

impl<'d> Diff<'d> {
    /// For an object and its own round trip.
    pub fn of_round_trip(schema: &'d Schema, ignored: &'d [Path], grain: Grain) -> Self {
        let ignored = ignored.iter().map(|path| &path[..]).collect();
        Self { schema, ignored, grain, depth: 0, in_metadata: false, follows_origins: true }
    }

    /// For two round trips of one object.
    pub fn of_siblings(schema: &'d Schema) -> Self {
        Self { follows_origins: false, ..Self::of_round_trip(schema, &[], Grain::Leaves) }
    }

    fn below(&self, key: &str, schema: &'d Schema) -> Self {
        let ignored = self
            .ignored
            .iter()
            .filter_map(|path| path.split_first())
            .filter(|(first, _)| *first == key || *first == EACH);
        let in_metadata = self.in_metadata || (self.depth == 0 && key == "metadata");
        Self { schema, ignored: ignored.map(|(_, rest)| rest).collect(), depth: self.depth + 1, in_metadata, ..*self }
    }

    /// The delta that turns `result` into `original`. Both may be opened and their fields reordered, and the
    /// original may lose what is not to be recorded.
    pub fn between(&self, mut original: Option<&mut Node<'_>>, mut result: Option<&mut Node<'_>>) -> Option<Delta> {
        if is_spelled_alike(original.as_deref(), result.as_deref()) || self.ignored.iter().any(|path| path.is_empty()) {
            return None;
        }
        let kinds = (original.as_ref().map(|node| node.kind()), result.as_ref().map(|node| node.kind()));
        let splits = self.grain == Grain::Leaves && !self.schema.atomic;
        match kinds {
            (None, None) => return None,
            _ if self.depth + 2 > MAX_PATH_LENGTH => {}
            (Some(Some(Kind::Object)), Some(Some(Kind::Object))) => return self.fields(original, result),
            // Only single labels and annotations can be restored.
            _ if self.in_metadata && self.depth < 3 => return self.fields(original, result),
            (Some(Some(Kind::Object)), None) if splits && !is_empty_object(original.as_deref_mut()) => {
                return self.fields(original, None);
            }
            (Some(Some(Kind::Array)), Some(Some(Kind::Array)) | None) => {
                let (mut no_items, ours) = (Vec::new(), &mut original.as_mut()?.as_list()?.items);
                let is_missing = result.is_none();
                let theirs =
                    result.as_mut().and_then(|result| result.as_list()).map_or(&mut no_items, |list| &mut list.items);
                let by_item = if is_missing {
                    splits && self.schema.list_type != ListType::Atomic && !ours.is_empty()
                } else {
                    ours.iter().chain(theirs.iter()).all(|item| item.kind() == Some(Kind::Object))
                        || ours.len() == theirs.len()
                        || is_among(theirs, ours)
                };
                if by_item {
                    return self.items(ours, theirs);
                }
            }
            _ => {}
        }
        let Some(original) = original else { return Some(Delta::Unset) };
        let value = self.recorded(original);
        result.is_none_or(|result| self.recorded(result).get() != value.get()).then_some(Delta::Set(value))
    }

    fn fields(&self, original: Option<&mut Node<'_>>, result: Option<&mut Node<'_>>) -> Option<Delta> {
        let (mut ours, mut theirs) = (sorted_fields(original).peekable(), sorted_fields(result).peekable());
        let mut changes = Vec::new();
        while let Some(key) =
            [ours.peek().map(|field| field.0), theirs.peek().map(|field| field.0)].into_iter().flatten().min()
        {
            let (original, result) = (ours.next_if(|field| field.0 == key), theirs.next_if(|field| field.0 == key));
            if is_spelled_alike(original.as_ref().map(|field| &*field.1), result.as_ref().map(|field| &*field.1)) {
                continue;
            }
            let below = self.below(key, self.schema.field(key).unwrap_or(Schema::anything()));
            if let Some(delta) = below.between(original.map(|field| field.1), result.map(|field| field.1)) {
                changes.push((key.to_owned(), delta));
            }
        }
        (!changes.is_empty()).then_some(Delta::Fields(changes))
    }

    fn items(&self, ours: &mut [Node<'_>], theirs: &mut [Node<'_>]) -> Option<Delta> {
        let below = self.below(EACH, self.schema.item());
        let partners = self.pair(ours, theirs);
        let mut items = Items::default();
        for (position, (result, partner)) in theirs.iter_mut().zip(&partners).enumerate() {
            let delta = below.between(partner.map(|partner| &mut ours[partner]), Some(result));
            items.changed.extend(delta.map(|delta| (position, delta)));
        }
        if !partners.iter().flatten().is_sorted() {
            items.order = (0..partners.len()).filter(|position| partners[*position].is_some()).collect();
            items.order.sort_by_key(|position| partners[*position]);
        }
        if partners.iter().flatten().count() < ours.len() && !below.ignored.iter().any(|path| path.is_empty()) {
            let paired: HashSet<usize> = partners.into_iter().flatten().collect();
            // An item's identity is recorded too, so it may hold nothing that is not to be.
            for item in ours.iter_mut() {
                below.ignored.iter().for_each(|path| remove(item, path));
            }
            let selectors = self.insertion_selectors(ours);
            for (at, (item, selector)) in
                ours.iter_mut().zip(selectors).enumerate().filter(|(at, _)| !paired.contains(at))
            {
                items.inserted.push(below.insertion(item, selector.unwrap_or(Selector::Absent(at)), at));
            }
        }
        items.into_delta()
    }

    /// For each of the result's items, the position of the original's that it came from.
    fn pair(&self, ours: &[Node<'_>], theirs: &[Node<'_>]) -> Vec<Option<usize>> {
        let mut free = vec![true; ours.len()];
        let mut claim = |position: usize| free.get_mut(position).is_some_and(|free| std::mem::replace(free, false));
        let origin = |item: &Node<'_>| match item {
            Node::Object(Object { origin: Some(origin), .. }) if self.follows_origins => usize::try_from(*origin).ok(),
            _ => None,
        };
        let mut partners: Vec<Option<usize>> =
            theirs.iter().map(|item| origin(item).filter(|origin| claim(*origin))).collect();
        let in_place = || (0..theirs.len()).map(Some).collect();
        if ours.len() == theirs.len()
            && partners.iter().enumerate().all(|(position, partner)| partner.is_none_or(|partner| partner == position))
        {
            return in_place();
        }
        let texts = |items: &[Node<'_>]| items.iter().map(|item| canonical(item).get().to_owned()).collect::<Vec<_>>();
        let (our_texts, their_texts) = (texts(ours), texts(theirs));
        if our_texts == their_texts {
            return in_place();
        }
        let mut equal = HashMap::<&str, Vec<usize>>::new();
        for (position, text) in our_texts.iter().enumerate().rev() {
            equal.entry(text).or_default().push(position);
        }
        for (partner, text) in partners.iter_mut().zip(&their_texts).filter(|(partner, _)| partner.is_none()) {
            *partner = equal
                .get_mut(text.as_str())
                .and_then(|positions| std::iter::from_fn(|| positions.pop()).find(|position| claim(*position)));
        }
        // An item that has been a scalar on the way has forgotten its origin, and whatever was hidden in it.
        let values =
            |items: &[Node<'_>]| items.iter().map(|item| item.to_value().unwrap_or_default()).collect::<Vec<_>>();
        if partners.contains(&None) {
            let (ours, theirs) = (values(ours), values(theirs));
            let (mut last, mut comparisons) = (ours.len().saturating_sub(1), 0..MAX_COMPARISONS);
            for (partner, part) in partners.iter_mut().zip(&theirs) {
                let mut onward = (last + 1..ours.len())
                    .chain(0..ours.len().min(last + 1))
                    .zip(&mut comparisons)
                    .map(|(position, _)| position);
                *partner =
                    partner.or_else(|| onward.find(|position| includes(&ours[*position], part) && claim(*position)));
                last = partner.unwrap_or(last);
            }
        }
        partners
    }

    /// The identity that server-side apply gives each item, where it has one.
    fn insertion_selectors(&self, items: &mut [Node<'_>]) -> Vec<Option<Selector>> {
        let identify = |item: &mut Node<'_>| match &self.schema.list_type {
            ListType::Map(keys) if self.grain == Grain::Leaves => keys_of(item, keys).map(Selector::Keys),
            ListType::Set => Some(Selector::Content(vec![Occurrence(digest(canonical(item).get()), 0, 1)])),
            _ => None,
        };
        let mut seen = HashSet::new();
        items
            .iter_mut()
            .map(identify)
            .map(|selector| selector.filter(|selector| seen.insert(selector.clone())))
            .collect()
    }

    fn insertion(&self, item: &mut Node<'_>, selector: Selector, at: usize) -> Insertion {
        if let Selector::Keys(keys) = &selector {
            let mut bare = Node::from_value(&keys.clone().into());
            return Insertion {
                at,
                item: canonical(&bare),
                inside: self.between(Some(item), Some(&mut bare)),
                selector,
            };
        }
        Insertion { selector, at, item: self.recorded(item), inside: None }
    }

    /// The value as it goes into an entry, without the parts that are not to be recorded.
    fn recorded(&self, node: &Node<'_>) -> RawJson {
        if self.ignored.is_empty() {
            return canonical(node);
        }
        let mut node = node.clone();
        self.ignored.iter().for_each(|path| remove(&mut node, path));
        canonical(&node)
    }
}

/// A quick, sufficient test of equality.
fn is_spelled_alike(a: Option<&Node<'_>>, b: Option<&Node<'_>>) -> bool {
    match (a, b) {
        (Some(Node::Json(a)), Some(Node::Json(b))) => is_same_text(a, b),
        (Some(Node::Object(a)), Some(Node::Object(b))) => a.is_spelled_like(b),
        _ => false,
    }
}

/// Whether `whole` has the items of `part`, in their order.
fn is_among(part: &[Node<'_>], whole: &[Node<'_>]) -> bool {
    let mut whole = whole.iter().map(canonical);
    part.iter().map(canonical).all(|wanted| whole.any(|item| item == wanted))
}

fn is_empty_object(node: Option<&mut Node<'_>>) -> bool {
    node.and_then(Node::as_object).is_some_and(|object| object.fields.is_empty())
}

fn sorted_fields<'n, 'a>(node: Option<&'n mut Node<'a>>) -> impl Iterator<Item = (&'n str, &'n mut Node<'a>)> {
    let fields = node.and_then(Node::as_object).map_or(&mut [][..], |object| &mut object.sort().fields);
    fields.iter_mut().map(|(key, node)| (&**key, node))
}

pub(super) fn remove(node: &mut Node<'_>, path: &[String]) {
    let Some((first, rest)) = path.split_first() else { return };
    let goes = |inner: &mut Node<'_>| {
        remove(inner, rest);
        rest.is_empty()
    };
    if let Some(object) = node.as_object() {
        object.fields.retain_mut(|(key, field)| !((key == first || first == EACH) && goes(field)));
    } else if let Some(list) = node.as_list().filter(|_| first == EACH) {
        list.items.retain_mut(|item| !goes(item));
    }
}

/// Whether `whole` has all that `part` has.
fn includes(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| includes(whole, part)))
        }
        _ => same_value(whole, part),
    }
}
