//! What is left after a migration has succeeded: once its versions are no longer served, a second run clears the field
//! managers that still name them.

use conversion_api::Reason;
use conversion_api::migration::CrdProgress;
use conversion_migration::{Crd, Error, Options};
use kube::ResourceExt;

use super::decide::{POLL, RECHECK};
use super::gates::cause_of;
use super::pass::Pass;
use super::report;
use super::runs::State;
use crate::conditions::{Cause, Check, enumerate};
use crate::queue::{RESYNC, Revisit};

impl Pass<'_> {
    /// The condition `Retired`.
    pub async fn retire(&mut self, turn: Result<(), Cause>) -> (Check, Revisit) {
        let versions = enumerate(&self.migration.spec.retire_versions, ", ");
        let Err(cause) = self.clear_managers(turn, &versions).await else {
            let message = format!(
                "no object is stored or managed at {versions}; convctl retire says what else may hold it, such as the config"
            );
            return (Ok(Cause::new(Reason::Retired, message)), None);
        };
        let revisit = match cause.reason {
            Reason::ClearingManagers => POLL,
            // A change of the target prompts a pass by itself.
            Reason::StillServed | Reason::TargetChanged | Reason::TargetNotFound | Reason::ObjectsFailed => RESYNC,
            _ => RECHECK,
        };
        (Err(cause), Some(revisit))
    }

    /// A version that is served or stored again gathers managers anew, so the last run no longer vouches for it.
    fn note_returns(&mut self, crds: &[Crd]) {
        for (crd, left) in crds.iter().zip(&mut self.status.crds) {
            for version in &self.migration.spec.retire_versions {
                let is_back = crd.served_versions.contains(version) || crd.stored_versions.contains(version);
                if is_back && !left.served_versions.contains(version) {
                    left.served_versions.push(version.clone());
                }
            }
        }
    }

    fn serves_retired(&self, served: &[String]) -> bool {
        served.iter().any(|version| self.migration.spec.retire_versions.contains(version))
    }

    async fn clear_managers(&mut self, turn: Result<(), Cause>, versions: &str) -> Result<(), Cause> {
        let (client, target) = (&self.context.client, self.target);
        let crds = conversion_migration::crds(client, target).await.map_err(|error| cause_of(&error));
        if let Ok(crds) = &crds {
            self.note_returns(crds);
            if !self.status.crds.iter().any(|crd| self.serves_retired(&crd.served_versions)) {
                return Ok(());
            }
        }
        let options = match crds.and_then(|crds| self.options_to_clear(&crds, versions)) {
            Ok(options) => options,
            Err(cause) => {
                self.shared.runs.stop_unless(target, |owner| owner != self.uid);
                return Err(cause);
            }
        };
        turn?;
        let clearing =
            Cause::new(Reason::ClearingManagers, format!("clearing {versions} from the managedFields of objects"));
        let report = match self.shared.runs.poll(target, &self.uid, &options) {
            State::Idle => {
                conversion_migration::check(client, target, &options).await.map_err(|error| cause_of(&error))?;
                let counters = self.shared.metrics.objects(&self.migration.name_any());
                self.shared.runs.start(self.context, (target, &self.uid), options, Vec::new(), counters);
                return Err(clearing);
            }
            State::Running(_) | State::Ended(_, Err(Error::TargetChanged(_))) => return Err(clearing),
            State::Ended(_, result) => result.map_err(|error| cause_of(&error))?,
        };
        if report.failed() > 0 {
            return Err(report::objects_failed(&report, "their managedFields may still name it"));
        }
        if report.progress.iter().any(|crd| self.serves_retired(&crd.served_versions)) {
            return Err(clearing);
        }
        self.status.crds = report.progress;
        Ok(())
    }

    /// This run has no hooks, so it must never be the one that moves objects to another version.
    fn options_to_clear(&self, crds: &[Crd], versions: &str) -> Result<Options, Cause> {
        let is_as_left =
            |(crd, left): (&Crd, &CrdProgress)| crd.stored_versions == std::slice::from_ref(&left.storage_version);
        if !crds.iter().zip(&self.status.crds).all(is_as_left) {
            let message = format!("the storage version of {} has moved since; create another migration", self.target);
            return Err(Cause::new(Reason::TargetChanged, message));
        }
        if crds.iter().any(|crd| self.serves_retired(&crd.served_versions)) {
            let message = format!(
                "once convctl retire allows it, stop serving {versions} in {}; its field managers are then cleared",
                self.target
            );
            return Err(Cause::new(Reason::StillServed, message));
        }
        let others = crds.iter().flat_map(|crd| crd.versions.iter().filter(|version| **version != crd.storage_version));
        let retire = others.cloned().collect();
        Ok(Options { prune_stored_versions: false, retire, owner_references: None, ..self.options() })
    }
}
