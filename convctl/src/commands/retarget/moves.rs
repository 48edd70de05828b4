//! Moves composites and claims, again if Crossplane moves one back, until each is Synced.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use conversion_engine::pointer_segment;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::report::{Object, Report, State};
use super::{Canary, Flags, POLL};
use crate::cluster::{Cluster, Collection, RequestError};
use crate::lifecycle::Observed;
use crate::lifecycle::crossplane::{Crossplane, Destination, Member};
use crate::output::count;

/// How often one object may be written, or refuse a write, before it counts as failed.
const MAX_WRITES: usize = 10;

/// Operations that fail if someone else has changed the value.
pub fn replacement(pointer: &str, old: &str, new: &str) -> [Value; 2] {
    [json!({"op": "test", "path": pointer, "value": old}), json!({"op": "replace", "path": pointer, "value": new})]
}

/// The JSON pointer to the version in a selector.
pub fn version_label(selector: &str, flags: &Flags) -> String {
    format!("{selector}/matchLabels/{}", pointer_segment(&flags.label_key))
}

/// Only what an object has is replaced, so that it gains no field that its manifest lacks.
fn operations(member: &Member, destination: Option<Destination<'_>>, xrd: &Observed, flags: &Flags) -> Vec<Value> {
    let (pins, at) = (&member.pins, member.pins_at);
    let label = destination.and_then(|it| it.composition.labels.get(&flags.label_key)).unwrap_or(&flags.to);
    let selector = |field: &str| version_label(&format!("{at}/{field}"), flags);
    let changes = [
        (
            format!("{at}/compositionRef/name"),
            pins.composition.as_ref(),
            destination.map(|it| it.composition.name.as_str()),
        ),
        (format!("{at}/compositionRevisionRef/name"), pins.revision.as_ref(), destination.and_then(|it| it.revision)),
        (selector("compositionSelector"), pins.selector.get(&flags.label_key), Some(label)),
        (selector("compositionRevisionSelector"), pins.revision_selector.get(&flags.label_key), Some(label)),
    ];
    let changes = changes.iter().filter_map(|(pointer, old, new)| Some((pointer, (*old)?, (*new)?)));
    let changes =
        changes.filter(|(_, old, new)| old != new).flat_map(|(pointer, old, new)| replacement(pointer, old, new));
    let api_version = format!("{}/{}", xrd.group(), flags.to);
    let mend =
        member.stale_reference.iter().map(|pointer| json!({"op": "replace", "path": pointer, "value": api_version}));
    changes.chain(mend).collect()
}

/// The same composites each time, so that repeating a canary moves no more.
fn canaries(crossplane: &Crossplane, canary: Canary) -> BTreeSet<String> {
    let all: BTreeSet<&String> = crossplane.members.iter().map(|member| &member.composite).collect();
    let most = match canary {
        Canary::Count(count) => count,
        Canary::Percent(percent) => (all.len() * percent).div_ceil(100),
    };
    all.into_iter().take(most).cloned().collect()
}

/// What a run has done to one object.
#[derive(Default)]
struct History {
    from: Option<String>,
    writes: usize,
    error: Option<RequestError>,
}

struct Mover<'m> {
    xrd: &'m Observed,
    flags: &'m Flags,
    canaries: Option<BTreeSet<String>>,
    histories: BTreeMap<String, History>,
}

pub async fn move_members(
    cluster: &Cluster,
    xrd: &Observed,
    crossplane: &mut Crossplane,
    flags: &Flags,
    report: &mut Report<'_>,
) -> Result<()> {
    let canaries = flags.canary.map(|canary| canaries(crossplane, canary));
    let mut mover = Mover { xrd, flags, canaries, histories: BTreeMap::new() };
    let (mut deadline, mut was_settled, mut told) = (Instant::now() + flags.timeout, false, 0);
    loop {
        let started = Instant::now();
        if !flags.dry_run {
            *crossplane = Crossplane::read(cluster, xrd).await?;
        }
        let pause = POLL.max(2 * started.elapsed());
        let writes;
        (report.objects, writes) = mover.judge(crossplane);
        let open = report.objects.iter().filter(|it| matches!(it.state, State::ToMove | State::NotSynced)).count();
        // Crossplane 1 does not say what it has seen, so one look could be at the condition from before the switch.
        if flags.dry_run || open == 0 && was_settled || writes.is_empty() && open > 0 && Instant::now() >= deadline {
            return Ok(());
        }
        if open > 0 && std::mem::replace(&mut told, open) != open {
            flags.tell(format_args!("{} to go", count(open, "object")));
        }
        if !writes.is_empty() {
            mover.write(cluster, writes).await;
            deadline = Instant::now() + flags.timeout;
        }
        was_settled = open == 0;
        sleep(pause).await;
    }
}

impl Mover<'_> {
    /// How each object stands, and the patches that are due.
    fn judge<'c>(&mut self, crossplane: &'c Crossplane) -> (Vec<Object>, Vec<(&'c Member, Vec<Value>)>) {
        let (counterparts, mut objects, mut writes) = (self.flags.counterparts(crossplane), Vec::new(), Vec::new());
        for member in crossplane.members.iter().filter(|member| !member.is_deleting) {
            let from = || History { from: member.shared_pins.composition.clone(), ..History::default() };
            let history = self.histories.entry(member.to_string()).or_insert_with(from);
            let found = counterparts.destination(&member.shared_pins);
            let destination = found.as_ref().ok().copied().flatten();
            let patch = operations(member, destination, self.xrd, self.flags);
            // Crossplane names the revision that it has chosen before it composes.
            let revision = member.pins.revision.as_deref().and_then(|name| crossplane.revision(name));
            let is_composed = member.is_claim || revision.is_some_and(|(of, _)| of.version == self.flags.to);
            let (state, error) = match found {
                Err(why) => (State::Failed, Some(why.explain(&self.flags.to))),
                _ if self.canaries.as_ref().is_some_and(|it| !it.contains(&member.composite)) && !patch.is_empty() => {
                    (State::Waiting, None)
                }
                _ if patch.is_empty() && member.is_paused => (State::Paused, None),
                _ if patch.is_empty() && !(member.is_synced && is_composed) => (State::NotSynced, None),
                _ if patch.is_empty() => (if history.writes > 0 { State::Moved } else { State::Unchanged }, None),
                _ if history.writes >= MAX_WRITES || history.error.as_ref().is_some_and(RequestError::is_forbidden) => {
                    let moved_back =
                        || "something keeps moving it back; change its manifest, or its claim's".to_owned();
                    (State::Failed, Some(history.error.as_ref().map_or_else(moved_back, ToString::to_string)))
                }
                _ => (State::ToMove, None),
            };
            let to = destination.map(|it| it.composition.name.clone());
            objects.push(Object::new(member, [history.from.clone(), to], state, error));
            if state == State::ToMove {
                writes.push((member, patch));
            }
        }
        // A claim goes just before its composite, which would otherwise be moved back.
        writes.sort_by_key(|(member, _)| (&member.composite, !member.is_claim));
        (objects, writes)
    }

    async fn write(&mut self, cluster: &Cluster, writes: Vec<(&Member, Vec<Value>)>) {
        let flags = self.flags;
        let write = async |(member, patch): (&Member, Vec<Value>)| {
            let objects = Collection::defined_by(&member.crd, &flags.to).within_any(member.namespace.as_deref());
            (member.to_string(), cluster.patch(&objects, &member.name, &flags.field_manager, &patch).await.err())
        };
        let mut results = stream::iter(writes).map(write).buffered(flags.concurrency.max(1).into());
        while let Some((key, error)) = results.next().await {
            let history = self.histories.entry(key).or_default();
            (history.writes, history.error) = (history.writes + 1, error);
        }
    }
}
