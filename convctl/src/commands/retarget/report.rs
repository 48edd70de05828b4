//! What a run did. Its serialised form is the JSON report.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use super::Flags;
use crate::lifecycle::crossplane::Member;
use crate::output::{count, line, object_name, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'r> {
    resource: &'r str,
    /// The version that was referenceable when the run began.
    from: String,
    to: &'r str,
    dry_run: bool,
    /// The XRD's new one, if it changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_composition: Option<String>,
    /// Why no object was written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<String>,
    pub objects: Vec<Object>,
    /// From the switch to the end.
    pub seconds: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum State {
    /// Only a dry run ends with it.
    ToMove,
    Moved,
    Unchanged,
    /// It is not among the canaries.
    Waiting,
    Paused,
    NotSynced,
    Failed,
}

#[derive(Serialize)]
pub struct Object {
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    /// Its Composition before and after.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to: Option<String>,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Object {
    pub fn new(member: &Member, [from, to]: [Option<String>; 2], state: State, error: Option<String>) -> Self {
        Self {
            kind: member.kind.clone(),
            namespace: member.namespace.clone(),
            name: member.name.clone(),
            from,
            to,
            state,
            error,
        }
    }
}

impl<'r> Report<'r> {
    pub fn new(flags: &'r Flags, from: &str) -> Self {
        Self {
            resource: &flags.xrd,
            from: from.to_owned(),
            to: &flags.to,
            dry_run: flags.dry_run,
            default_composition: None,
            refusals: Vec::new(),
            objects: Vec::new(),
            seconds: 0,
        }
    }

    fn number(&self, state: State) -> usize {
        self.objects.iter().filter(|object| object.state == state).count()
    }

    pub fn is_clean(&self) -> bool {
        self.refusals.is_empty()
            && self.number(State::Failed) == 0
            && (self.dry_run || self.number(State::NotSynced) == 0)
    }

    pub fn table(&self) -> Result<String> {
        let Self { resource, to, dry_run, .. } = self;
        let mut text = String::new();
        if !self.refusals.is_empty() {
            writeln!(text, "XRD {resource}: no object was moved to {to}.\n")?;
            self.refusals.iter().try_for_each(|why| writeln!(text, "- {}", line(why)))?;
            return Ok(text);
        }
        let is = if *dry_run { "would be" } else { "is" };
        let default = self.default_composition.as_ref().map(|name| format!(", with the default Composition {name}"));
        writeln!(text, "XRD {resource}: {to} {is} referenceable{}.\n", default.unwrap_or_default())?;
        let row = |it: &Object| {
            let [from, to] = [&it.from, &it.to].map(|name| name.clone().unwrap_or("-".to_owned()));
            let state = it.error.as_ref().map_or(format!("{:?}", it.state), |error| format!("Failed: {error}"));
            [it.kind.clone(), object_name(it.namespace.as_deref(), &it.name), from, to, state]
        };
        let mut changed = self.objects.iter().filter(|object| object.state != State::Unchanged).peekable();
        if changed.peek().is_some() {
            writeln!(text, "{}", table(["KIND", "NAME", "FROM", "TO", "STATE"], changed.map(row)))?;
        }
        let notes = [
            (State::Waiting, "left waiting: Crossplane does not reconcile them until this is run without --canary"),
            (State::Paused, "paused: Crossplane follows the switch once they are not"),
            (State::NotSynced, "not Synced: see their conditions with `kubectl describe`, and run this again"),
            (
                State::Moved,
                "moved: change the manifests that name an old Composition, or applying them moves the objects back",
            ),
        ];
        for (state, note) in notes.into_iter().filter(|(state, _)| self.number(*state) > 0) {
            writeln!(text, "{} {note}.", count(self.number(state), "object"))?;
        }
        let (moved, unchanged, failed) =
            (self.number(State::Moved), self.number(State::Unchanged), self.number(State::Failed));
        if *dry_run {
            writeln!(text, "SUMMARY: {} to move, {unchanged} unchanged", self.number(State::ToMove))?;
        } else {
            writeln!(text, "SUMMARY: {moved} moved, {unchanged} unchanged, {failed} failed, in {} s", self.seconds)?;
        }
        Ok(text)
    }
}
