//! The checks that objects are converted, and stored at another version with no loss.

use conversion_api::status::Phase;
use conversion_api::wiring::Conversion;
use conversion_api::{Config, TargetKind};
use conversion_engine::{Code, Preservation, Rules, Schemas, Spoke, analyze, analyze_wired};

use super::{Check, Retirement, State};
use crate::lifecycle::{Step, Topic};

impl Retirement<'_> {
    pub(super) fn conversion(&self) -> Check {
        let (observed, commands) = (self.observed, &self.commands);
        let draft = || Step::new("write a config from this draft, and apply it", commands.init());
        let mend = |config: &Config| {
            let description = "get the config applied, because every later step relies on conversion";
            Step::new(description, commands.on_config("describe", config))
        };
        let check = Check::of(Topic::Conversion, observed.config.as_ref().map_or_else(draft, mend));
        if observed.crds.is_some() && !observed.are_crds_current() {
            let wait = Step::new("wait for Crossplane, and run this again", commands.on_target("describe"));
            return check.holds("Crossplane has not brought the XRD's CRDs up to date").after(wait);
        }
        let Some(config) = &observed.config else {
            return check.clear(match &observed.target.conversion {
                Conversion::None => "there is none: the apiserver only relabels objects".to_owned(),
                Conversion::Foreign(address) => format!("another webhook converts, at {address}"),
                Conversion::Ours(wiring) => format!("the server {} converts, with no config", wiring.service.server()),
            });
        };
        let (name, status) = (config.kind_and_name(), &config.status);
        // No operator gives these a status.
        if observed.crds.is_none() || commands.is_standalone(config) {
            let analysis = observed.rules().map(|(_, rules)| analyze(rules, &observed.target.schemas));
            return match analysis.as_ref().map(|analysis| analysis.errors().next()) {
                Some(None) => check.clear(format!("{name} fits the schemas")),
                Some(Some(error)) => check.holds(format!("{name} does not fit the schemas: {error}")),
                None => check.holds(format!("the rules of {name} cannot be read")),
            };
        }
        let judged = (status.observed_generation, status.observed_crd_generation.or(status.observed_xrd_generation));
        if judged != (config.metadata.generation, observed.target.metadata.generation) {
            let wait = Step::new("wait for the operator, and run this again", commands.on_config("describe", config));
            return check
                .holds(format!("the operator has not yet seen the latest change to {name} or its target"))
                .after(wait);
        }
        match status.phase {
            Some(Phase::Applied) => check.clear(format!("{name} is applied")),
            _ if status.waits_for_migration() => {
                check.clear(format!("the earlier rules of {name} serve until a migration"))
            }
            phase => {
                let (phase, why) = (phase.map_or("not applied", Phase::as_str), status.message.as_deref());
                check.holds(format!("{name} is {phase}: {}", why.unwrap_or_default()))
            }
        }
    }

    pub(super) fn storage(&self) -> Check {
        let (version, storage, next) = (self.version, self.observed.storage(), self.next_storage());
        let description = match self.observed.target.kind {
            TargetKind::Crd => format!("make {next} the storage version"),
            TargetKind::Xrd => {
                format!("make {next} the storage version, and move every composite to a Composition for it")
            }
        };
        let check = Check::of(Topic::Storage, Step::new(description, self.commands.move_storage(next)));
        if storage != version {
            return check.clear(format!("the storage version is {storage}"));
        }
        check.holds(format!("{version} is the storage version")).after(match self.successor {
            None => {
                Some(Step::new(format!("add the version that replaces {version}"), self.commands.on_target("edit")))
            }
            Some(successor) => self.before_storing(successor).or_else(|| self.before_switching(successor)),
        })
    }

    /// Why objects cannot be stored in the successor yet without harm, and what to do about it.
    pub fn obstacle_to_storing(&self) -> Option<(Option<String>, Step)> {
        let conversion = self.conversion();
        if conversion.state == State::Holds {
            return Some((Some(conversion.detail), conversion.first.unwrap_or(conversion.step)));
        }
        self.before_storing(self.successor?).map(|step| (None, step))
    }

    pub(super) fn serving(&self, version: &str) -> Option<Step> {
        (!self.observed.is_served(version))
            .then(|| Step::new(format!("serve {version}"), self.commands.serve(version, true)))
    }

    /// What must be done before objects can be written in `storage` without harm.
    pub(super) fn before_storing(&self, storage: &str) -> Option<Step> {
        self.against_loss(storage).or_else(|| self.serving(storage))
    }

    /// What keeps data from being lost when objects are stored in `storage`, if any would be.
    pub(super) fn against_loss(&self, storage: &str) -> Option<Step> {
        let (observed, commands) = (self.observed, &self.commands);
        let schemas = Schemas { storage_version: storage.to_owned(), ..observed.target.schemas.clone() };
        let Some((config, rules)) = observed.rules() else { return self.against_pruning(&schemas) };
        let finds =
            |rules: &Rules, code: Code| analyze_wired(rules, &schemas).findings.iter().any(|it| it.code == code);
        if !observed.has_rules_for(storage) {
            return Some(Step::new(
                format!("add {storage} to the config as a spoke"),
                commands.on_config("edit", config),
            ));
        }
        let preserving = Rules { preservation: Preservation::Annotations, ..rules.clone() };
        // `LossyStorage` is about the hub's data. What only the retiring spoke has is dropped on the way to the hub.
        let drops = |rules: &Rules| {
            analyze_wired(rules, &schemas)
                .spokes
                .iter()
                .any(|it| it.version == self.version && !it.lossless.spoke_to_hub)
        };
        let may_be_stored = observed.crds.is_none() || !observed.crds_that_store(self.version).is_empty();
        if may_be_stored && drops(rules) && !drops(&preserving) {
            let loss = format!("storing {storage} would lose data that only {} has", self.version);
            return Some(Step::new(format!("{loss}, so turn preservation on"), commands.preserve(config)));
        }
        if !finds(rules, Code::LossyStorage) {
            return None;
        }
        let loss = format!("storing {storage} would lose data that the hub {} has", rules.hub_version);
        Some(if finds(&preserving, Code::LossyStorage) {
            Step::new(
                format!("{loss}. If you accept that, make {storage} the hub"),
                commands.rehub(config, storage, None),
            )
        } else {
            Step::new(format!("{loss}, so turn preservation on"), commands.preserve(config))
        })
    }

    /// Without a webhook, the fields that the storage version lacks are dropped.
    fn against_pruning(&self, schemas: &Schemas) -> Option<Step> {
        let (version, storage) = (self.version, &schemas.storage_version);
        let spokes = vec![Spoke { version: version.to_owned(), ..Spoke::default() }];
        let analysis = analyze_wired(&Rules { hub_version: storage.clone(), spokes, ..Rules::default() }, schemas);
        let lost = analysis.spokes.first()?.uncovered_spoke.first();
        let lost = lost.filter(|_| self.observed.target.conversion == Conversion::None)?;
        let description = format!(
            "nothing converts {version}, and {storage} has no place for fields such as {lost}. Write a config from \
             this draft, and apply it"
        );
        Some(Step::new(description, self.commands.init()))
    }

    pub(super) fn stored_versions(&self) -> Check {
        let (version, storage) = (self.version, self.next_storage());
        let check = Check::of(
            Topic::StoredVersions,
            Step::new(format!("rewrite every object as {storage}"), self.commands.migrate()),
        );
        if self.observed.crds.is_none() {
            return check;
        }
        let listing = self.observed.crds_that_store(version);
        if listing.is_empty() {
            return check.clear(format!("no object is stored as {version}"));
        }
        let is_xrd = self.observed.target.kind == TargetKind::Xrd;
        let of = if is_xrd { format!(" in {}", listing.join(", ")) } else { String::new() };
        check
            .holds(format!("objects may still be stored as {version}{of}"))
            .after(self.before_storing(self.observed.storage()))
    }
}
