//! Works out one target's entry from its previous one and what was observed. It does no I/O.

use std::{sync::Arc, time::Duration};

use conversion_api::{
    Config, ConversionRevision, Revision, RevisionId, Route, Target, TargetKind,
    names::sha256_hex,
    validation::{ConfigVerdict, validate_wired_config},
};
use conversion_engine::{Analysis, Plan, plan_for_live};
use jiff::Timestamp;
use tokio::time::Instant;

use super::observe::Observed;
use crate::registry::{Analysed, Entry, Held, LoadError, LoadFailure, Newest};

/// How long a revision is still answered after nothing names it. Each apiserver takes up new wiring in its own time.
const LINGER: Duration = Duration::from_mins(1);
/// Of one target, or a config that is edited fast would fill the memory. A request can load a dropped one again.
const MAX_LINGERING: usize = 4;
/// Nothing tells a replica that the operator has stored a missing revision again.
const MISSING_REVISION_RETRY: Duration = Duration::from_secs(10);
/// A failure is logged and quoted in replies, and a large schema can have hundreds of errors.
const QUOTED_ERRORS: usize = 3;

/// The new entry, if the target is served here, and when to look again even if nothing changes.
pub fn entry(previous: Option<&Entry>, observed: &Observed, now: Instant) -> (Option<Entry>, Option<Instant>) {
    let is_served = observed.is_assigned || !observed.routes.is_empty();
    let mut entry = previous.cloned().unwrap_or_default();
    if !is_served && (observed.target.is_none() || previous.is_none()) {
        return (None, None);
    }
    let was_wired_here = std::mem::replace(&mut entry.is_wired_here, !observed.routes.is_empty());
    entry.wired = observed.routes.first().cloned();
    entry.analysed.take_if(|_| observed.config.is_none());
    entry.config = observed.config.as_ref().map(|config| config.kind_and_name());

    let mut compiler = Compiler { entry, observed, schemas_hash: String::new() };
    let failure = compiler.load(is_served).err();
    let mut entry = compiler.entry;
    if is_served {
        report(&mut entry, failure);
    } else if !was_wired_here && entry.revisions.values().all(|held| held.released_at.is_none()) {
        // No apiserver has been sent here, so there is nobody to linger for.
        return (None, None);
    }

    let newest = entry.newest.as_ref().map(|newest| &newest.id).filter(|_| is_served);
    let needed: Vec<RevisionId> = observed.routes.iter().filter_map(Route::revision).chain(newest).cloned().collect();
    entry.revisions.retain(|id, held| {
        held.released_at = (!needed.contains(id)).then(|| held.released_at.unwrap_or(now));
        held.released_at.is_none_or(|released| now < released + LINGER)
    });
    let mut lingering: Vec<_> =
        entry.revisions.iter().filter_map(|(id, held)| Some((held.released_at?, id.clone()))).collect();
    lingering.sort();
    for (_, id) in lingering.iter().rev().skip(MAX_LINGERING) {
        entry.revisions.remove(id);
    }
    if !is_served && entry.revisions.is_empty() {
        return (None, None);
    }
    let expiries = entry.revisions.values().filter_map(|held| Some(held.released_at? + LINGER));
    let missing = needed.iter().any(|id| !entry.revisions.contains_key(id)).then_some(now + MISSING_REVISION_RETRY);
    let recheck_at = expiries.chain(missing).chain(observed.is_propagating.then_some(now + LINGER)).min();
    (Some(entry), recheck_at)
}

/// Logs and counts a failure once, however often the same inputs are looked at.
fn report(entry: &mut Entry, failure: Option<LoadError>) {
    match failure {
        Some(failure) if entry.failure.as_ref().is_some_and(|known| known.message == failure.message) => {}
        Some(failure) => {
            tracing::warn!(error = failure.message, "cannot load the rules");
            entry.metrics.record_load_failure(failure.reason);
            entry.failure = Some(failure);
        }
        None => entry.failure = None,
    }
}

struct Compiler<'o> {
    entry: Entry,
    observed: &'o Observed,
    schemas_hash: String,
}

impl Compiler<'_> {
    /// Loads all that it can, and returns the first failure.
    fn load(&mut self, is_served: bool) -> Result<(), LoadError> {
        let config = self.observed.config.as_deref().filter(|_| is_served);
        let Some(target) = &self.observed.target else { return config.map_or(Ok(()), |config| Err(not_found(config))) };
        self.schemas_hash = sha256_hex(&serde_json::to_vec(&target.schemas).expect("schemas are plain JSON"));
        let from_config = match config {
            Some(config) if config.target.kind == target.kind => self.load_config(config, target),
            Some(config) => Err(not_found(config)),
            None => Ok(()),
        };
        let from_store = self.load_stored(target);
        from_store.and(from_config)
    }

    /// Analyses the rules unless that was done for these schemas: most loads follow a rewiring or a look-up.
    fn load_config(&mut self, config: &Config, target: &Target) -> Result<(), LoadError> {
        let of = (self.schemas_hash.clone(), config.metadata.uid.clone(), config.metadata.generation);
        let known = self.entry.analysed.take().filter(|known| known.of == of);
        let analysed =
            known.filter(|known| known.outcome.as_ref().map_or(true, |id| self.is_fitted(id))).unwrap_or_else(|| {
                let verdict = validate_wired_config(config, Some(target), self.wired_revision().as_ref());
                let mut findings = verdict.findings().to_vec();
                findings.sort_by_cached_key(|finding| (!finding.is_error(), finding.spoke.clone(), finding.rule));
                Analysed { of, findings: findings.into(), outcome: self.hold_config(config, target, verdict) }
            });
        let id = self.entry.analysed.insert(analysed).outcome.clone()?;
        self.set_newest(id, target.metadata.generation.zip(config.metadata.generation));
        Ok(())
    }

    fn wired_revision(&self) -> Option<Revision> {
        let id = self.observed.routes.iter().find_map(Route::revision)?;
        let held = self.entry.revisions.get(id).map(|held| held.stored.as_ref());
        Revision::from_stored(held.or(self.observed.stored.get(id))?).ok()
    }

    fn hold_config(
        &mut self,
        config: &Config,
        target: &Target,
        verdict: ConfigVerdict,
    ) -> Result<RevisionId, LoadError> {
        let rules = config.rules.as_ref().map_err(|error| LoadFailure::InvalidRules.because(error))?;
        let errors = verdict.errors();
        let is_fatal = verdict.analysis.as_ref().is_none_or(Analysis::is_fatal);
        let Some(plan) = verdict.analysis.and_then(|analysis| analysis.plan).filter(|_| errors.is_empty()) else {
            let reason = if is_fatal { LoadFailure::AnalyzeFailed } else { LoadFailure::ValidationErrors };
            let more = if errors.len() > QUOTED_ERRORS { "; and more" } else { "" };
            return Err(reason.because(errors[..errors.len().min(QUOTED_ERRORS)].join("; ") + more));
        };
        let revision = Revision::new(target, rules);
        let id = revision.id();
        if !self.is_fitted(&id) {
            let stored = revision.to_stored().map_err(|error| LoadFailure::InvalidRules.because(error.to_string()))?;
            self.hold(id.clone(), plan, Arc::new(stored));
        }
        Ok(id)
    }

    /// Compiles the fetched revisions, and fits those that were held before to the live schemas.
    fn load_stored(&mut self, target: &Target) -> Result<(), LoadError> {
        let held = self.entry.revisions.iter().map(|(id, held)| (id.clone(), Arc::clone(&held.stored)));
        let fetched = self.observed.stored.iter().map(|(id, stored)| (id.clone(), Arc::new(stored.clone())));
        let unfitted: Vec<_> = held.chain(fetched).filter(|(id, _)| !self.is_fitted(id)).collect();
        let mut errors = Vec::new();
        for (id, stored) in unfitted {
            match plan_of(&stored, target) {
                Ok(plan) => self.hold(id, plan, stored),
                Err(error) => errors.push((id, error)),
            }
        }

        for id in self.observed.routes.iter().filter_map(Route::revision) {
            if !self.entry.revisions.contains_key(id) {
                let error = errors.iter().find(|(failed, _)| failed == id).map(|(_, error)| error.as_str());
                let error = error.unwrap_or("it does not exist; the operator stores it again if the config is valid");
                return Err(
                    LoadFailure::RevisionUnavailable.because(format!("cannot load ConversionRevision {id}: {error}"))
                );
            }
        }
        // The wired revision stands in for a config that this replica could not compile.
        if let Some(wired) = self.observed.routes.iter().find_map(Route::revision)
            && self
                .entry
                .newest
                .as_ref()
                .is_none_or(|newest| newest.generations.is_none() || self.observed.config.is_none())
        {
            self.set_newest(wired.clone(), None);
        }
        Ok(())
    }

    fn is_fitted(&self, id: &RevisionId) -> bool {
        self.entry.revisions.get(id).is_some_and(|held| held.fitted_to == self.schemas_hash)
    }

    fn hold(&mut self, id: RevisionId, plan: Plan, stored: Arc<ConversionRevision>) {
        tracing::info!(revision = %id, "loaded");
        self.entry.metrics.record_load();
        let released_at = self.entry.revisions.get(&id).and_then(|held| held.released_at);
        self.entry
            .revisions
            .insert(id, Held { plan: Arc::new(plan), fitted_to: self.schemas_hash.clone(), stored, released_at });
    }

    fn set_newest(&mut self, id: RevisionId, generations: Option<(i64, i64)>) {
        let unchanged = self.entry.newest.as_ref().filter(|newest| newest.id == id);
        let compiled_at = unchanged.map_or_else(Timestamp::now, |newest| newest.compiled_at);
        self.entry.newest = Some(Newest { id, compiled_at, generations });
    }
}

fn plan_of(stored: &ConversionRevision, target: &Target) -> Result<Plan, String> {
    let revision = Revision::from_stored(stored).map_err(|error| error.to_string())?;
    if revision.target != target.reference() {
        return Err(format!("it belongs to {}", revision.target));
    }
    plan_for_live(&revision.rules, &revision.schemas, &target.schemas)
        .ok_or_else(|| "its rules do not compile".to_owned())
}

fn not_found(config: &Config) -> LoadError {
    let reason = match config.target.kind {
        TargetKind::Crd => LoadFailure::CrdNotFound,
        TargetKind::Xrd => LoadFailure::XrdNotFound,
    };
    reason.because(format!("{} does not exist", config.target))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::review::tests::{config, target, target_with};

    fn observed(spoke_path: &str) -> (Observed, Route) {
        let (target, config) = (target(), config(spoke_path));
        let route = Route::Revision(Revision::new(&target, config.rules.as_ref().unwrap()).id());
        (
            Observed { target: Some(target), config: Some(Arc::new(config)), is_assigned: true, ..Observed::default() },
            route,
        )
    }

    #[test]
    fn a_target_that_moved_away_is_answered_for_a_minute_more() {
        let (now, (mut seen, route)) = (Instant::now(), observed("spec.size"));
        seen.routes.push(route.clone());
        let (wired, recheck_at) = entry(None, &seen, now);
        assert_eq!(recheck_at, None);

        (seen.routes, seen.is_assigned) = (Vec::new(), false);
        let (lingering, recheck_at) = entry(wired.as_ref(), &seen, now);
        assert_eq!(recheck_at, Some(now + LINGER));
        let (lingering, _) = entry(lingering.as_ref(), &seen, now + LINGER / 2);
        assert!(lingering.as_ref().unwrap().plan(&route).is_some());
        assert!(entry(lingering.as_ref(), &seen, now + LINGER).0.is_none());
    }

    #[test]
    fn only_the_last_few_revisions_linger() {
        let (start, mut held, mut routes) = (Instant::now(), None, Vec::new());
        for edit in 0..7 {
            let (mut seen, _) = observed("spec.size");
            let field = format!("field{edit}");
            seen.target = Some(target_with(&field));
            seen.config = Some(Arc::new(config(&format!("spec.{field}"))));
            held = entry(held.as_ref(), &seen, start + Duration::from_secs(edit)).0;
            routes.push(Route::Revision(held.as_ref().unwrap().newest.as_ref().unwrap().id.clone()));
        }
        let loaded: Vec<_> = routes.iter().map(|route| held.as_ref().unwrap().plan(route).is_some()).collect();
        assert_eq!(loaded, [false, false, true, true, true, true, true]);
    }

    #[test]
    fn a_target_that_never_pointed_here_goes_with_its_assignment() {
        let (now, (mut seen, _)) = (Instant::now(), observed("spec.size"));
        let (assigned, _) = entry(None, &seen, now);
        assert!(assigned.as_ref().unwrap().plan(&Route::Newest).is_some());
        seen.is_assigned = false;
        assert!(entry(assigned.as_ref(), &seen, now).0.is_none());
    }

    #[test]
    fn invalid_rules_leave_the_last_good_plan_in_place_for_good() {
        let now = Instant::now();
        let (good, _) = entry(None, &observed("spec.size").0, now);
        let (stale, _) = entry(good.as_ref(), &observed("spec.typo").0, now);
        let stale = entry(stale.as_ref(), &observed("spec.typo").0, now + LINGER * 2).0.unwrap();
        assert!(stale.plan(&Route::Newest).is_some());
        assert_eq!(stale.failure.unwrap().reason, LoadFailure::ValidationErrors);
    }

    #[test]
    fn another_targets_revision_is_never_loaded() {
        let mut other = target();
        other.name = "gadgets.example.test".to_owned();
        let revision = Revision::new(&other, &config("spec.size").rules.unwrap());
        let (route, now) = (Route::Revision(revision.id()), Instant::now());
        let stored = [(revision.id(), revision.to_stored().unwrap())].into();
        let seen = Observed { target: Some(target()), routes: vec![route.clone()], stored, ..Observed::default() };

        let (entry, recheck_at) = entry(None, &seen, now);
        let entry = entry.unwrap();
        assert!(entry.plan(&route).is_none());
        assert!(entry.failure.unwrap().message.ends_with("it belongs to CRD gadgets.example.test"));
        assert_eq!(recheck_at, Some(now + MISSING_REVISION_RETRY));
    }
}
