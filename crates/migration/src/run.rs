//! A migration from end to end: check, wait for the apiservers, rewrite page by page, and trim.

use std::collections::VecDeque;
use std::time::Duration;

use conversion_api::TargetRef;
use conversion_api::migration::{CrdProgress, FailedObject, OwnerReferenceProgress};
use futures::future::{BoxFuture, Fuse, FusedFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use tokio::time::{Interval, MissedTickBehavior, interval, sleep};

use crate::owner_references::Rewriter;
use crate::write::{Writer, name_of};
use crate::{Crd, Error, Options, Outcome, Survey, check, crd, listing};

pub(crate) const MAX_FAILED_OBJECTS: usize = 20;

#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// The run waits this long before its first write.
    Settling(Duration),
    /// Before and after each page. A later run can resume from it.
    Progress(&'a [CrdProgress]),
    Object {
        crd: &'a str,
        namespace: Option<&'a str>,
        name: &'a str,
        outcome: &'a Outcome,
    },
}

/// A run that has been through every object.
#[derive(Debug)]
pub struct Report {
    /// As they were before `storedVersions` was trimmed.
    pub crds: Vec<Crd>,
    /// One for each of `crds`.
    pub progress: Vec<CrdProgress>,
    /// If they were asked for.
    pub owner_references: Option<OwnerReferenceProgress>,
    pub warnings: Vec<String>,
    /// Whether `storedVersions` was asked to be trimmed, and now holds only the storage version.
    pub pruned: bool,
    pub prune_error: Option<Error>,
}

impl Report {
    /// The number of objects that could not be written.
    pub fn failed(&self) -> i64 {
        self.progress.iter().map(|crd| crd.failed).chain(self.owner_references.iter().map(|it| it.failed)).sum()
    }
}

/// Rewrites every object of `target`, from the start or from the last [`Event::Progress`] of an earlier run.
///
/// It may be dropped at any point. An object that cannot be written is counted and does not stop it. After any error
/// but [`Error::TargetChanged`], the progress that was reported still holds.
pub async fn migrate(
    client: &Client,
    target: &TargetRef,
    options: &Options,
    resume: Vec<CrdProgress>,
    mut on: impl FnMut(Event<'_>),
) -> Result<Report, Error> {
    let mut pace = interval(Duration::from_secs(1) / options.objects_per_second.clamp(1, 1_000_000));
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let survey = check(client, target, options).await?;
    let is_fresh = resume.is_empty();
    let progress = if is_fresh { survey.crds.iter().map(Crd::fresh_progress).collect() } else { resume };
    let mut run = Run { client, target, options, survey, progress, pace, changed: Fuse::terminated() };
    run.carry_over()?;
    if is_fresh {
        run.settle(&mut on).await?;
    }
    for index in 0..run.progress.len() {
        run.changed = Fuse::terminated();
        while !run.progress[index].finished {
            run.page(index, &mut on).await?;
        }
    }
    let Survey { crds, warnings, .. } = &mut run.survey;
    let owner_references = match options.owner_references.as_ref().zip(Rewriter::new(client, crds, options)) {
        Some((kinds, rewriter)) => Some(rewriter.run(kinds, &mut run.pace, warnings).await?),
        None => None,
    };
    Ok(run.finish(owner_references).await)
}

struct Run<'a> {
    client: &'a Client,
    target: &'a TargetRef,
    options: &'a Options,
    survey: Survey,
    progress: Vec<CrdProgress>,
    pace: Interval,
    /// Ends when the CRD at hand may no longer be as `survey` has it. Nothing is written until that is made good.
    changed: Fuse<BoxFuture<'static, ()>>,
}

impl Run<'_> {
    fn carry_over(&mut self) -> Result<(), Error> {
        if self.survey.crds.len() != self.progress.len() {
            return Err(Error::TargetChanged(self.target.name.clone()));
        }
        self.survey.crds.iter().zip(&mut self.progress).try_for_each(|(crd, progress)| crd.carry_over(progress))
    }

    /// A write that an apiserver began under the earlier storage version, or at a version that is no longer served,
    /// could otherwise land behind the listing.
    async fn settle(&mut self, on: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let has_past = |crd: &Crd| crd.earlier_versions().next().is_some() || crd.versions != crd.served_versions;
        let has_moved = self.survey.crds.iter().any(has_past);
        if has_moved && !self.options.dry_run && !self.options.settle.is_zero() {
            on(Event::Settling(self.options.settle));
            sleep(self.options.settle).await;
            self.survey = check(self.client, self.target, self.options).await?;
            self.carry_over()?;
        }
        for crd in &self.survey.crds {
            crd.await_storage_version(self.client).await?;
        }
        Ok(())
    }

    /// The progress moves only when the whole page is done, so that its counts match its token.
    async fn page(&mut self, index: usize, on: &mut impl FnMut(Event<'_>)) -> Result<(), Error> {
        let (crd, progress) = (&self.survey.crds[index], &mut self.progress[index]);
        let namespace = self.options.namespace.as_deref();
        let page = listing::page(self.client, crd, namespace, progress.continue_token.as_deref()).await?;
        if page.is_restart {
            *progress = crd.fresh_progress();
        }
        let listed = i64::try_from(page.objects.len()).unwrap_or_default();
        progress.total = progress.rewritten + progress.gone + progress.failed + listed + page.remaining;
        let mut tally = CrdProgress { finished: page.next.is_none(), continue_token: page.next, ..progress.clone() };
        on(Event::Progress(&self.progress));

        let mut pending = VecDeque::from(page.objects);
        while !pending.is_empty() {
            if self.changed.is_terminated() {
                self.survey = check(self.client, self.target, self.options).await?;
                self.carry_over()?;
                self.changed = self.survey.crds[index].changed(self.client).boxed().fuse();
            }
            self.write_until_changed(index, &mut pending, &mut tally, on).await?;
        }
        self.progress[index] = CrdProgress { generation: self.progress[index].generation, ..tally };
        on(Event::Progress(&self.progress));
        Ok(())
    }

    /// Writes that are under way always finish, because each may have `managedFields` to mend.
    async fn write_until_changed(
        &mut self,
        index: usize,
        pending: &mut VecDeque<ObjectMeta>,
        tally: &mut CrdProgress,
        on: &mut impl FnMut(Event<'_>),
    ) -> Result<(), Error> {
        let (crd, handover) = (&self.survey.crds[index], &self.survey.handovers[index]);
        let refresher = self.survey.refreshers[index].as_ref();
        let claim_kinds = self.survey.claim_kinds.as_ref();
        let writer = &Writer { client: self.client, crd, handover, refresher, claim_kinds, options: self.options };
        let (mut under_way, mut result) = (FuturesUnordered::new(), Ok(()));
        loop {
            let may_start = result.is_ok() && !pending.is_empty() && !self.changed.is_terminated();
            tokio::select! {
                biased;
                () = &mut self.changed, if may_start => {}
                Some((object, outcome)) = under_way.next() => match outcome {
                    Ok(outcome) => record(tally, &object, &outcome, on),
                    Err(error) => result = result.and(Err(error)),
                },
                _ = self.pace.tick(), if may_start && under_way.len() < self.options.concurrency.max(1) => {
                    under_way.extend(pending.pop_front().map(|object| async move {
                        let outcome = writer.rewrite(&object).await;
                        (object, outcome)
                    }));
                }
                else => return result,
            }
        }
    }

    async fn finish(self, owner_references: Option<OwnerReferenceProgress>) -> Report {
        let (Survey { crds, warnings, .. }, options) = (self.survey, self.options);
        let mut report =
            Report { crds, progress: self.progress, owner_references, warnings, pruned: false, prune_error: None };
        if options.prune_stored_versions && !options.dry_run && report.failed() == 0 {
            for progress in &mut report.progress {
                if let Err(error) = crd::trim(self.client, progress, &options.field_manager).await {
                    report.prune_error = Some(error);
                    break;
                }
            }
            report.pruned = report.prune_error.is_none();
        }
        report
    }
}

fn record(tally: &mut CrdProgress, object: &ObjectMeta, outcome: &Outcome, on: &mut impl FnMut(Event<'_>)) {
    let (namespace, name) = (object.namespace.as_deref(), name_of(object));
    match outcome {
        Outcome::Rewritten { cleared_managers, .. } => {
            tally.rewritten += 1;
            tally.managers_cleared += i64::from(*cleared_managers);
        }
        Outcome::Gone => tally.gone += 1,
        Outcome::Failed(failure) => {
            tally.failed += 1;
            if tally.failed_objects.len() < MAX_FAILED_OBJECTS {
                let (namespace, message) = (object.namespace.clone(), failure.summary.clone());
                tally.failed_objects.push(FailedObject { namespace, name: name.to_owned(), message });
            }
        }
    }
    on(Event::Object { crd: &tally.name, namespace, name, outcome });
}
