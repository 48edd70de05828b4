//! One direction of one spoke's rules.

use super::carry::Carry;
use super::references::References;
use super::scope::{Run, Scope, ScopeId, Tally};
use super::step::{Action, Move};
use super::{EmbeddedResources, Reliance, ReversibleList};
use crate::budget;
use crate::document::{Node, Shape};
use crate::error::RuleError;
use crate::kind::Kind;
use crate::path::{EACH, Path};

#[derive(Debug)]
pub(crate) struct Direction {
    /// The first is the whole object's.
    pub(super) scopes: Vec<Scope>,
    pub(super) resources: EmbeddedResources,
    pub shape: Shape,
    pub lossy: bool,
    /// The source's fields that rules have opted out of preservation.
    pub unpreserved: Vec<Path>,
    /// Empty without preservation.
    pub reliance: Reliance,
    /// Likewise.
    pub reversible_lists: Vec<ReversibleList>,
    pub(super) references: Option<References>,
}

/// What a direction needs to know beyond the object.
#[derive(Clone, Copy)]
pub(crate) struct Pass<'a, 't> {
    pub namespace: Option<&'t Node<'a>>,
    /// The result is bound for the storage version.
    pub storing: bool,
    /// The result is only compared with, so no error need stop it.
    pub rehearsal: bool,
    /// The apiserver is asking, so a null where the schema allows none is a container that it has emptied.
    pub for_apiserver: bool,
}

impl Direction {
    pub fn new(
        scopes: Vec<Scope>,
        resources: EmbeddedResources,
        lossy: bool,
        unpreserved: Vec<Path>,
        reliance: Reliance,
    ) -> Self {
        let mut shape = Shape::default();
        shape.open_field("metadata");
        Opener { scopes: &scopes, entered: vec![false; scopes.len()] }.scope(0, &mut shape);
        Self { scopes, resources, shape, lossy, unpreserved, reliance, reversible_lists: Vec::new(), references: None }
    }

    pub fn run<'a>(
        &'a self,
        object: &mut Node<'a>,
        pass: Pass<'a, '_>,
        tally: &mut Tally,
    ) -> Result<(), Box<RuleError>> {
        budget::begin_pass();
        Run { scopes: &self.scopes, pass, depth: 0, tally }.scope(0, object)?;
        tally.unconvertible += self.resources.coerce(object)?;
        if let Some(references) = &self.references {
            references.follow(object);
        }
        Ok(())
    }
}

/// Works out which containers the scopes will look into.
struct Opener<'s> {
    scopes: &'s [Scope],
    /// A scope that is reached again is recursive; its deeper levels open on demand.
    entered: Vec<bool>,
}

impl Opener<'_> {
    fn scope(&mut self, id: ScopeId, shape: &mut Shape) {
        if std::mem::replace(&mut self.entered[id], true) {
            return;
        }
        let scope = &self.scopes[id];
        let tested = scope.choices.iter().flat_map(|choice| &choice.cases).flat_map(super::condition::Test::reads);
        let touched = scope.steps.iter().flat_map(|step| step.action.reads().iter().chain(step.action.writes()));
        for (_, parent) in tested.chain(touched).filter_map(|path| path.split_last()) {
            shape.open(parent);
        }
        for step in &scope.steps {
            if let Action::Move(Move { from, carry, .. }) = &step.action {
                self.carry(carry, from, shape);
            }
        }
        self.carry(&scope.rest, &[], shape);
    }

    fn carry(&mut self, carry: &Carry, path: &[String], shape: &mut Shape) {
        let each = [EACH.to_owned()];
        match carry {
            Carry::IfKind(_, inner) | Carry::NotNull(inner) => self.carry(inner, path, shape),
            Carry::Filtered(filtered) => self.carry(&filtered.1, path, shape),
            Carry::Items(inner) => self.carry(inner, &each, shape.open(path)),
            Carry::Fields(fields) => {
                let shape = shape.open(path);
                for (key, inner) in fields.named.iter() {
                    self.carry(inner, std::slice::from_ref(key), shape);
                }
                self.carry(&fields.others, &each, shape);
            }
            Carry::Scope(id) if self.scopes[*id].expects == Kind::Object => self.scope(*id, shape.open(path)),
            Carry::Copy
            | Carry::Drop
            | Carry::Moved
            | Carry::DropUnlessStoring
            | Carry::Scope(_)
            | Carry::FieldsOrItems(_)
            | Carry::Hollow => {}
        }
    }
}
