//! A scope while its rules are being lowered.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::claims::{Claims, Premise};
use super::coverage::{Depth, Walk};
use super::facts::SpokeFacts;
use crate::finding::{Code, Note, Place};
use crate::kind::Kind;
use crate::path::Path;
use crate::plan::condition::{Branch, Choice};
use crate::plan::scope::{Scope, ScopeId};
use crate::plan::step::{Action, Move, Read, Step};
use crate::schema::Schema;
use crate::side::{Pair, Side};

/// Steps and choices are keyed by the side that they convert from.
pub(super) struct Draft {
    pub id: ScopeId,
    pub schemas: Pair<Arc<Schema>>,
    /// Where the scope lies in each version.
    pub prefix: Pair<Path>,
    pub claims: Pair<Claims>,
    pub steps: Pair<Vec<Step>>,
    pub choices: Pair<Vec<Choice>>,
    /// What is known of the objects that reach the rule being lowered.
    pub premises: Vec<Premise>,
    /// The fields that conditions compare with one value in both versions.
    pub discriminators: Vec<(Path, Place)>,
}

impl Draft {
    pub fn new(id: ScopeId, schemas: Pair<Arc<Schema>>, prefix: Pair<Path>) -> Self {
        let (claims, steps, choices) = Default::default();
        Self { id, schemas, prefix, claims, steps, choices, premises: Vec::new(), discriminators: Vec::new() }
    }

    pub fn branch(&self) -> Option<Branch> {
        self.premises
            .iter()
            .rev()
            .find_map(|premise| if let Premise::In(branch) = premise { Some(*branch) } else { None })
    }

    /// Whether converting from this side can leave nothing at all, because the result is one optional field.
    pub fn may_vanish(&self, from: Side) -> bool {
        let always_there = |path: &Path| {
            (0..path.len())
                .all(|end| self.schemas[from].at(&path[..end]).is_some_and(|parent| parent.requires(&path[end])))
        };
        let mut whole =
            self.steps[from].iter().filter(|step| step.action.writes().iter().any(|path| path.is_empty())).peekable();
        whole.peek().is_some() && !whole.any(|step| step.action.reads().iter().any(always_there))
    }

    fn check_discriminators(&self, facts: &mut SpokeFacts) {
        for (path, place) in &self.discriminators {
            if Side::BOTH.iter().any(|side| self.claims[*side].usage(path).is_some()) {
                let message = format!("another rule rewrites {path}, so the condition may hold in one direction only");
                facts.report(
                    place,
                    Note::strict(
                        Code::ConditionalRule,
                        message,
                        "test each side with `when.hub` and `when.spoke`, which counts as lossy",
                    ),
                );
            }
        }
    }

    pub fn finish(mut self, place: &Place, preserved: bool, facts: &mut SpokeFacts) -> Pair<Scope> {
        self.check_discriminators(facts);
        Pair::from_fn(|from: Side| {
            let mut walk = Walk { from, claims: &self.claims, prefix: &self.prefix, place, preserved, facts };
            let source = &self.schemas[from];
            let rest = walk.carry(&Path::default(), source, Some(&self.schemas[from.other()]), Depth::Surface);
            let mut steps = std::mem::take(&mut self.steps[from]);
            steps.sort_by_key(|step| !step.action.prepares_source());
            let_last_readers_take(&mut steps, &self.claims[from]);
            let expects = if source.kind == Kind::Object { Kind::Object } else { Kind::Any };
            Scope::new(std::mem::take(&mut self.choices[from]), steps, rest, expects)
        })
    }
}

/// A claimed value is removed from the source anyway, so the last step to read it need not copy it.
fn let_last_readers_take(steps: &mut [Step], claims: &Claims) {
    let mut read_later = BTreeSet::<Path>::new();
    for step in steps.iter_mut().rev() {
        if let Action::Move(Move { from, read: read @ Read::Copy, .. }) = &mut step.action {
            let around = (0..from.len()).any(|length| read_later.contains(&Path::from_iter(&from[..length])));
            let inside = read_later.range(&*from..).next().is_some_and(|next| next.starts_with(from));
            if claims.usage(from).is_some() && !around && !inside {
                *read = Read::Take;
            }
        }
        read_later.extend(step.action.reads().iter().cloned());
    }
}
