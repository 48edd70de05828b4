//! Running one list of rules on one value: the whole object, a list item, or a moved object.
//!
//! Every step reads the source as it came. What no rule claimed is then carried over in place, and
//! the steps' results are written on top.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::Pass;
use super::carry::{Carry, Fate, NEWLY_DECLARED};
use super::condition::{Branch, Choice};
use super::place::{Effect, Siblings, place, place_in_metadata};
use super::renaming::Renaming;
use super::step::{Action, Edited, Editor, Move, Null, Placement, Read, Source, Step};
use crate::budget;
use crate::document::{FEW_FIELDS, Node};
use crate::error::{RuleError, UnconvertibleValue, ValueError};
use crate::kind::Kind;
use crate::path::Path;

/// How deep a recursive rule set follows an object.
const MAX_DEPTH: usize = 48;

pub(crate) type ScopeId = usize;

#[derive(Debug)]
pub(crate) struct Scope {
    pub choices: Vec<Choice>,
    pub steps: Vec<Step>,
    pub rest: Carry,
    /// What the value must be for these rules to make sense.
    pub expects: Kind,
    /// It writes many fields, and none twice, so a write need not search those that the others have added.
    has_many_distinct_writes: bool,
    renaming: Option<Renaming>,
}

impl Scope {
    pub fn new(choices: Vec<Choice>, steps: Vec<Step>, rest: Carry, expects: Kind) -> Self {
        let writes = || steps.iter().flat_map(|step| step.action.writes());
        let count = writes().count();
        let has_many_distinct_writes = count > FEW_FIELDS && writes().collect::<BTreeSet<_>>().len() == count;
        let renaming = Renaming::of(&steps, &rest).filter(|_| choices.is_empty());
        Self { choices, steps, rest, expects, has_many_distinct_writes, renaming }
    }

    /// What one run of it is charged.
    pub fn work(&self) -> usize {
        1 + 2 * self.steps.len() + self.choices.iter().map(|choice| choice.cases.len()).sum::<usize>()
    }
}

/// What a conversion counts as it goes.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// Values that a rule could not convert and left to preservation.
    pub unconvertible: u32,
    /// Gathered only if anyone wants to know.
    pub details: Option<Box<Details>>,
}

/// What each rule did in one pass.
#[derive(Debug, Default)]
pub(crate) struct Details {
    /// The top-level rules that read or wrote something.
    pub acted: BTreeSet<usize>,
    /// The places of the rules and conditions that met a value, and dealt with it.
    pub succeeded: BTreeSet<Arc<str>>,
    pub faults: Vec<UnconvertibleValue>,
    pub unclaimed: Vec<UnconvertibleValue>,
}

/// The state of one pass over one object.
pub(super) struct Run<'a, 't> {
    pub scopes: &'a [Scope],
    pub pass: Pass<'a, 't>,
    pub depth: usize,
    pub tally: &'t mut Tally,
}

/// An editor that waits for the writes, with what it has read.
type Edit<'a> = (&'a Editor, Option<Node<'a>>, bool, &'a Source);

/// What the steps of one scope have left to do once the source has been read.
#[derive(Default)]
struct Pending<'a> {
    writes: Vec<Write<'a>>,
    edits: Vec<Edit<'a>>,
}

struct Write<'a> {
    path: &'a Path,
    effect: Effect<'a>,
    source: &'a Source,
}

impl Write<'_> {
    /// Parents go before what lies inside them, so no write undoes another; fills and omissions see the rest.
    fn order(&self) -> (u8, usize) {
        match self.effect {
            Effect::Put(_, Placement::Set) => (0, self.path.len()),
            Effect::Put(_, Placement::Append) => (1, 0),
            Effect::Put(_, Placement::Fill { .. }) | Effect::Omit(_) => (2, 0),
        }
    }
}

impl<'a> Run<'a, '_> {
    pub fn scope(&mut self, id: ScopeId, node: &mut Node<'a>) -> Result<Fate, Box<RuleError>> {
        let scope = &self.scopes[id];
        if self.depth >= MAX_DEPTH {
            return Err(ValueError::new(format!("nested rules go more than {MAX_DEPTH} levels deep")).into());
        }
        if !node.kind().is_some_and(|kind| scope.expects.holds(kind)) {
            return Err(node.is_not(scope.expects).into());
        }
        // The whole object's rules run even when no work is left, so that an incomplete view has what is cheap.
        budget::spend(scope.work()).or_else(|error| if self.depth == 0 { Ok(()) } else { Err(error) })?;
        // A trace says which rules acted, and the whole object has fields that no rule may write.
        if let (Some(renaming), Node::Object(object), None, 1..) =
            (&scope.renaming, &mut *node, &self.tally.details, self.depth)
            && renaming.apply(object)
        {
            return Ok(Fate::Kept);
        }
        self.depth += 1;
        let fate = self.steps(scope, node);
        self.depth -= 1;
        fate
    }

    fn steps(&mut self, scope: &'a Scope, node: &mut Node<'a>) -> Result<Fate, Box<RuleError>> {
        // Conditions see assumed values too. Assuming again below changes nothing.
        for step in
            scope.steps.iter().filter(|step| step.within.is_none() && matches!(step.action, Action::Assume { .. }))
        {
            self.read(step, node, &mut Pending::default())?;
        }
        let mut chosen: Vec<Option<usize>> = Vec::with_capacity(scope.choices.len());
        let is_taken = |branch: Option<Branch>, chosen: &[Option<usize>]| {
            branch.is_none_or(|branch| chosen[branch.choice] == Some(branch.case))
        };
        for choice in &scope.choices {
            let case = if is_taken(choice.within, &chosen) { first_case(choice, node) } else { Ok(None) };
            if matches!(case, Ok(Some(_))) {
                self.note_success(&choice.source);
            }
            chosen.push(self.excuse(case, &choice.source)?.flatten());
        }

        let mut pending = Pending { writes: Vec::with_capacity(scope.steps.len()), edits: Vec::new() };
        for step in scope.steps.iter().filter(|step| is_taken(step.within, &chosen)) {
            let result = self.read(step, node, &mut pending);
            self.excuse(result, &step.source)?;
        }

        let Pending { mut writes, mut edits } = pending;
        let seen = if self.pass.rehearsal { existing_parents(&writes, node) } else { Vec::new() };
        let mut fate = scope.rest.apply(node, self)?;
        if !matches!(fate, Fate::Kept) {
            *node = Node::NULL;
        }
        writes.sort_by_key(Write::order);
        let is_root = self.depth == 1;
        let mut siblings = Siblings::default();
        for write in writes.into_iter().filter(|write| !(is_root && write.path.is_fixed())) {
            if !edits.is_empty() && write.order().0 == 2 {
                self.edit(edits.extract_if(.., |(_, _, is_last, _)| !*is_last), node)?;
            }
            let Write { path, effect, source } = write;
            let placed = if is_root && path.is_in_envelope() {
                place_in_metadata(node, path, effect)
            } else if scope.has_many_distinct_writes {
                siblings.place(node, path, effect)
            } else {
                place(node, path, effect)
            };
            let result = placed.map_err(|error| Box::<RuleError>::from(error).under(path));
            if self.excuse(result, source)? == Some(true) {
                fate = Fate::Kept;
                self.note_acted(source);
                self.note_success(source);
            }
        }
        edits.sort_by_key(|(_, _, is_last, _)| *is_last);
        self.edit(edits.into_iter(), node)?;
        for parent in seen {
            if let Some(Node::Object(object)) = node.find(parent) {
                object.implied = false;
            }
        }
        Ok(fate)
    }

    fn edit(&mut self, edits: impl Iterator<Item = Edit<'a>>, result: &mut Node<'a>) -> Result<(), Box<RuleError>> {
        for (editor, read, _, source) in edits {
            let Edited { is_changed, errors } = editor(read, result);
            if is_changed {
                self.note_acted(source);
                self.note_success(source);
            }
            for error in errors {
                self.excuse::<()>(Err(Box::new(error)), source)?;
            }
        }
        Ok(())
    }

    /// Lets an error pass where preservation will keep the value.
    fn excuse<T>(&mut self, result: Result<T, Box<RuleError>>, source: &Source) -> Result<Option<T>, Box<RuleError>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(failure) if self.pass.rehearsal || (source.preserved && failure.is_excusable()) => {
                self.tally.unconvertible += 1;
                if let Some(details) = &mut self.tally.details {
                    details.faults.push(failure.in_rule(&source.label, true).excused(&source.scope, &source.at));
                }
                Ok(None)
            }
            Err(failure) => Err(failure.in_rule(&source.label, source.preserved)),
        }
    }

    fn note_acted(&mut self, source: &Source) {
        if let Some(details) = &mut self.tally.details {
            details.acted.insert(source.index);
        }
    }

    fn note_success(&mut self, source: &Source) {
        if let Some(details) = &mut self.tally.details {
            details.succeeded.insert(Arc::clone(&source.at));
        }
    }

    fn read(&mut self, step: &'a Step, node: &mut Node<'a>, out: &mut Pending<'a>) -> Result<(), Box<RuleError>> {
        let source = &step.source;
        let mut write = |path: &'a Path, effect: Effect<'a>| out.writes.push(Write { path, effect, source });
        match &step.action {
            Action::Assume { path, value } => {
                let fill = Effect::Put(Node::from_value(value), Placement::Fill { create_parents: false });
                if place(node, path, fill)? {
                    self.note_acted(source);
                }
            }
            Action::Move(action) => {
                if let Some(value) = fetch(action, node) {
                    self.note_acted(source);
                    let is_null = value.is_null();
                    match self.convert(action, value).map_err(|failure| failure.under(&action.from))? {
                        Some(moved) => write(&action.to, Effect::Put(moved, action.placement)),
                        None if is_null => {}
                        None => self.note_success(source),
                    }
                }
            }
            Action::Compute { reads, writes, function, placement } => {
                let results = function(node).map_err(|error| match reads.first() {
                    Some(path) => Box::<RuleError>::from(error).under(path),
                    None => error.into(),
                })?;
                for (path, result) in writes.iter().zip(results) {
                    if let Some(result) = result {
                        write(path, Effect::Put(result, *placement));
                    }
                }
            }
            Action::Namespace { to } => {
                if let Some(namespace) = self.pass.namespace {
                    write(to, Effect::Put(namespace.clone(), Placement::Fill { create_parents: false }));
                }
            }
            Action::Omit { path, value } => write(path, Effect::Omit(value)),
            Action::Edit { read, editor, is_last } => {
                let found = read.as_ref().and_then(|path| node.find(path));
                budget::occupy(found.as_ref().map_or(0, |found| found.weight()))?;
                out.edits.push((editor, found.cloned(), *is_last, source));
            }
            Action::FindUnclaimed(find) => {
                let Some(details) = &mut self.tally.details else { return Ok(()) };
                for key in budget::uncounted(|| find(node)) {
                    let error =
                        Box::<RuleError>::from(ValueError::new("the rule does not claim this path")).under(&key);
                    details.unclaimed.push(error.in_rule(&source.label, true).excused(&Path::default(), &source.at));
                }
            }
            Action::RefuseToStore { path } => {
                if self.pass.storing && node.has(path) {
                    return Err(Box::<RuleError>::from(ValueError::new(NEWLY_DECLARED)).under(path));
                }
            }
        }
        Ok(())
    }

    fn convert(&mut self, action: &'a Move, mut value: Node<'a>) -> Result<Option<Node<'a>>, Box<RuleError>> {
        if value.is_null() && action.null != Null::Encode {
            let is_written =
                action.null == Null::Write || (action.null == Null::WriteForApiserver && self.pass.for_apiserver);
            return Ok(is_written.then_some(value));
        }
        Ok(match (action.carry.apply(&mut value, self)?, &action.codec) {
            (Fate::Kept, Some(codec)) => codec(value)?,
            (Fate::Kept, None) => Some(value),
            _ => None,
        })
    }
}

/// The objects on the way to each write that the source has too. One may vanish as its fields move out and be made
/// again by the write, but it is not implied: a client sees it, and can remove it.
fn existing_parents<'a>(writes: &[Write<'a>], source: &mut Node<'_>) -> Vec<&'a [String]> {
    let mut parents: Vec<&[String]> = Vec::new();
    for parent in writes.iter().flat_map(|write| (1..write.path.len()).map(|length| &write.path[..length])) {
        if !parents.iter().rev().take(8).any(|known| *known == parent)
            && source.find(parent).is_some_and(|found| found.kind() == Some(Kind::Object))
        {
            parents.push(parent);
        }
    }
    parents
}

fn first_case(choice: &Choice, node: &mut Node<'_>) -> Result<Option<usize>, Box<RuleError>> {
    for (case, test) in choice.cases.iter().enumerate() {
        if test.holds(node)? {
            return Ok(Some(case));
        }
    }
    Ok(None)
}

fn fetch<'a>(action: &Move, source: &mut Node<'a>) -> Option<Node<'a>> {
    let found = source.find(&action.from)?;
    match &action.read {
        Read::Copy => budget::occupy(found.weight()).ok().map(|()| found.clone()),
        Read::Take => Some(found.take()),
        Read::Item(wanted) => {
            let list = found.as_list()?;
            list.open_items();
            let position = list.items.iter_mut().position(|item| has_fields(item, wanted))?;
            let item = list.items.remove(position);
            if list.items.is_empty() {
                source.remove(&action.from);
            }
            Some(item)
        }
    }
}

fn has_fields(item: &mut Node<'_>, wanted: &Map<String, Value>) -> bool {
    wanted.iter().all(|(key, value)| item.find(&[key]).is_some_and(|found| found.equals(value)))
}
