//! Works out, without I/O, what holds a version. The checks stand in the order in which it is safe to clear them, so
//! the next step is that of the first one that holds.

use conversion_api::status::Phase;
use conversion_api::wiring::Conversion;
use conversion_api::{Config, Target, TargetKind};
use conversion_engine::{Code, Preservation, Rules, Schemas, Spoke, analyze_wired};
use kube::core::Version;
use serde::Serialize;

use super::kept::{Affected, KeptData};
use super::observe::Observed;
use super::steps::{Commands, Step};
use crate::cluster::Access;
use crate::output::count;

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    pub holds: bool,
    pub detail: String,
}

/// What was found, and the step that clears it if it holds the version.
type Finding = (String, Option<Step>);

struct Judge<'j> {
    observed: &'j Observed,
    target: &'j Target,
    version: &'j str,
    /// The config, if there is one and its rules can be read.
    rules: Option<(&'j Config, &'j Rules)>,
    commands: Commands<'j>,
}

pub fn judge(observed: &Observed, access: &Access) -> (Vec<Check>, Option<Step>) {
    let target = &observed.target;
    let rules = observed.config.as_ref().and_then(|config| Some((config, config.rules.as_ref().ok()?)));
    let judge = Judge { observed, target, version: &observed.version, rules, commands: Commands { access, target } };
    let is_present = target.schemas.version(judge.version).is_some();
    let findings = [
        ("conversion", is_present.then(|| judge.conversion())),
        ("storage", is_present.then(|| judge.storage())),
        ("storedVersions", Some(judge.stored_versions())),
        ("compositions", (target.kind == TargetKind::Xrd).then(|| judge.compositions())),
        ("served", is_present.then(|| judge.served())),
        ("fieldManagers", Some(judge.field_managers())),
        ("hub", rules.map(|(config, rules)| judge.hub(config, rules))),
        ("keptData", rules.zip(observed.kept.as_ref()).map(|((config, _), kept)| judge.kept_data(config, kept))),
        ("spokes", rules.map(|(config, rules)| judge.spokes(config, rules))),
    ];
    let (mut checks, mut next) = (Vec::new(), None);
    for (name, (detail, step)) in findings.into_iter().filter_map(|(name, finding)| Some((name, finding?))) {
        checks.push(Check { name, holds: step.is_some(), detail });
        next = next.or(step);
    }
    (checks, next.or_else(|| if is_present { Some(judge.removal()) } else { judge.tidying() }))
}

fn clear(detail: impl Into<String>) -> Finding {
    (detail.into(), None)
}

fn step(description: impl Into<String>, command: String) -> Step {
    Step { description: description.into(), command }
}

impl Judge<'_> {
    /// The version that takes over: the storage version, or else the newest other one, a served one if possible.
    fn successor(&self) -> Option<&str> {
        let Schemas { storage_version, versions } = &self.target.schemas;
        let others = versions.iter().filter(|it| it.name != self.version);
        let best =
            others.max_by_key(|it| (it.name == *storage_version, it.served, Version::parse(&it.name).priority()));
        best.map(|version| version.name.as_str())
    }

    fn is_served(&self, version: &str) -> bool {
        self.target.schemas.version(version).is_some_and(|it| it.served)
    }

    /// Whether the config joins only the version and one other. A config needs a spoke, so this one cannot let go of
    /// the version: it stays until the version is removed, and is then deleted.
    fn is_last_pair(&self, rules: &Rules) -> bool {
        matches!(rules.spokes.as_slice(), [only] if only.version == self.version || rules.hub_version == self.version)
    }

    fn conversion(&self) -> Finding {
        let outline = |target: &Target| {
            let versions = target.schemas.versions.iter().map(|it| (it.name.clone(), it.served));
            (target.schemas.storage_version.clone(), versions.collect::<Vec<_>>())
        };
        let crds = &self.observed.crds;
        if crds.len() < self.target.generated_crds.len() || crds.iter().any(|crd| outline(crd) != outline(self.target))
        {
            let wait = step("wait for Crossplane, and run this again", self.commands.on_target("describe"));
            return ("Crossplane has not brought the XRD's CRDs up to date".to_owned(), Some(wait));
        }
        let Some(config) = &self.observed.config else {
            return match &self.target.conversion {
                Conversion::None => clear("there is none: the apiserver only relabels objects"),
                Conversion::Foreign(address) => clear(format!("another webhook converts, at {address}")),
                Conversion::Ours(wiring) => {
                    clear(format!("the server {} converts, with no config", wiring.service.server()))
                }
            };
        };
        let (name, status) = (config.kind_and_name(), &config.status);
        let judged = (status.observed_generation, status.observed_crd_generation.or(status.observed_xrd_generation));
        let describe = self.commands.on_config("describe", config);
        if judged != (config.metadata.generation, self.target.metadata.generation) {
            let wait = step("wait for the operator, and run this again", describe);
            return (format!("the operator has not yet seen the latest change to {name} or its target"), Some(wait));
        }
        match status.phase {
            Some(Phase::Applied) => clear(format!("{name} is applied")),
            phase => {
                let (phase, why) = (phase.map_or("not applied", Phase::as_str), status.message.as_deref());
                let mend = step("get the config applied, because every later step relies on conversion", describe);
                (format!("{name} is {phase}: {}", why.unwrap_or_default()), Some(mend))
            }
        }
    }

    fn storage(&self) -> Finding {
        let (version, storage) = (self.version, &self.target.schemas.storage_version);
        if storage != version {
            return clear(format!("the storage version is {storage}"));
        }
        let next = match self.successor() {
            None => step(format!("add the version that replaces {version}"), self.commands.on_target("edit")),
            Some(successor) => self.before_storing(successor).unwrap_or_else(|| {
                step(format!("make {successor} the storage version"), self.commands.move_storage(version, successor))
            }),
        };
        (format!("{version} is the storage version"), Some(next))
    }

    /// What must be done before objects can be written in `successor` without harm.
    fn before_storing(&self, successor: &str) -> Option<Step> {
        let serve = || step(format!("serve {successor}"), self.commands.serve(successor, true));
        self.against_loss(successor).or_else(|| (!self.is_served(successor)).then(serve)).or_else(|| {
            let old = self.composing(self.version);
            let copy = format!("copy these Compositions, with {successor} in `compositeTypeRef` and new names");
            let needed = !old.is_empty() && self.composing(successor).is_empty();
            needed.then(|| step(copy, self.commands.export_compositions(&old)))
        })
    }

    /// What keeps data from being lost when objects are stored in `storage`, if any would be.
    fn against_loss(&self, storage: &str) -> Option<Step> {
        let schemas = Schemas { storage_version: storage.to_owned(), ..self.target.schemas.clone() };
        let Some((config, rules)) = self.rules else { return self.against_pruning(&schemas) };
        let finds =
            |rules: &Rules, code: Code| analyze_wired(rules, &schemas).findings.iter().any(|it| it.code == code);
        if rules.hub_version != storage && !rules.spokes.iter().any(|spoke| spoke.version == storage) {
            return Some(step(
                format!("add {storage} to the config as a spoke"),
                self.commands.on_config("edit", config),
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
        if !self.crds_that_store_it().is_empty() && drops(rules) && !drops(&preserving) {
            let loss = format!("storing {storage} would lose data that only {} has", self.version);
            return Some(step(format!("{loss}, so turn preservation on"), self.commands.preserve(config)));
        }
        if !finds(rules, Code::LossyStorage) {
            return None;
        }
        let loss = format!("storing {storage} would lose data that the hub {} has", rules.hub_version);
        Some(if finds(&preserving, Code::LossyStorage) {
            step(format!("{loss}. If you accept that, make {storage} the hub"), self.commands.rehub(config, storage))
        } else {
            step(format!("{loss}, so turn preservation on"), self.commands.preserve(config))
        })
    }

    /// Without a webhook, the fields that the storage version lacks are dropped.
    fn against_pruning(&self, schemas: &Schemas) -> Option<Step> {
        let (version, storage) = (self.version, &schemas.storage_version);
        let spokes = vec![Spoke { version: version.to_owned(), ..Spoke::default() }];
        let analysis = analyze_wired(&Rules { hub_version: storage.clone(), spokes, ..Rules::default() }, schemas);
        let lost =
            analysis.spokes.first()?.uncovered_spoke.first().filter(|_| self.target.conversion == Conversion::None)?;
        let description = format!(
            "nothing converts {version}, and {storage} has no place for fields such as {lost}. Write a config from \
             this draft, and apply it"
        );
        Some(step(description, self.commands.init()))
    }

    fn migration(&self, description: String) -> Step {
        let storage = &self.target.schemas.storage_version;
        self.before_storing(storage).unwrap_or_else(|| step(description, self.commands.migrate()))
    }

    fn crds_that_store_it(&self) -> Vec<&str> {
        let listing = self.observed.crds.iter().filter(|crd| crd.stored_versions.iter().any(|it| it == self.version));
        listing.map(|crd| crd.name.as_str()).collect()
    }

    fn stored_versions(&self) -> Finding {
        let listing = self.crds_that_store_it();
        if listing.is_empty() {
            return clear(format!("no object is stored as {}", self.version));
        }
        let of =
            if self.target.kind == TargetKind::Xrd { format!(" in {}", listing.join(", ")) } else { String::new() };
        let rewrite = format!("rewrite every object as {}", self.target.schemas.storage_version);
        (format!("objects may still be stored as {}{of}", self.version), Some(self.migration(rewrite)))
    }

    fn composing(&self, version: &str) -> Vec<&str> {
        self.observed.compositions.iter().filter(|(_, of)| *of == version).map(|(name, _)| name.as_str()).collect()
    }

    fn compositions(&self) -> Finding {
        let (version, names) = (self.version, self.composing(self.version));
        if names.is_empty() {
            return clear(format!("no Composition is for {version}"));
        }
        let description = "move the composites that use those Compositions to others, as `convctl generate kyverno` \
                           does, and then delete those Compositions. This shows which each uses";
        (format!("for {version}: {}", names.join(", ")), Some(step(description, self.commands.list_composites())))
    }

    fn served(&self) -> Finding {
        let (version, storage) = (self.version, &self.target.schemas.storage_version);
        if !self.is_served(version) {
            return clear(format!("{version} is not served"));
        }
        let next = if self.is_served(storage) {
            let description = format!("move every client and manifest off {version}, and then stop serving it");
            step(description, self.commands.serve(version, false))
        } else {
            step(format!("serve {storage}"), self.commands.serve(storage, true))
        };
        (format!("clients can still use {version}"), Some(next))
    }

    fn field_managers(&self) -> Finding {
        let (version, managers) = (self.version, &self.observed.managers);
        if managers.is_empty() {
            return clear(format!("no object's managedFields name {version}"));
        }
        let names: Vec<&str> = managers.iter().map(|manager| manager.name.as_str()).collect();
        let description =
            format!("clear the managedFields entries at {version}, which break server-side apply without it");
        let storage = &self.target.schemas.storage_version;
        let next =
            self.rules.and_then(|_| self.against_loss(storage)).unwrap_or(step(description, self.commands.migrate()));
        (format!("managedFields name {version} for {}", names.join(", ")), Some(next))
    }

    fn hub(&self, config: &Config, rules: &Rules) -> Finding {
        let version = self.version;
        if rules.hub_version != version {
            return clear(format!("the hub is {}", rules.hub_version));
        }
        if self.is_last_pair(rules) {
            return clear(format!("{version} is the hub of a single spoke, so the config is deleted after it"));
        }
        let next = match self.successor().filter(|_| self.target.schemas.version(version).is_some()) {
            Some(hub) => step(format!("make {hub} the hub"), self.commands.rehub(config, hub)),
            None => step(
                format!("put {version} back unserved, so that rules can be moved off it"),
                self.commands.on_target("edit"),
            ),
        };
        (format!("{version} is the hub"), Some(next))
    }

    fn kept_data(&self, config: &Config, kept: &KeptData) -> Finding {
        let version = self.version;
        let detail = |Affected { objects, example, version: at, field }: &Affected| {
            format!("kept data of {} needs {version}, such as {field} of {example} at {at}", count(*objects, "object"))
        };
        match (&kept.unmigrated, &kept.stranded) {
            (Some(affected), _) => {
                let rewrite = format!("rewrite the kept data, so that it no longer needs {version}");
                (detail(affected), Some(self.migration(rewrite)))
            }
            (None, Some(affected)) => {
                let Affected { version: at, field, .. } = affected;
                let mend = format!(
                    "give {at} rules that show {field} without {version}, which no migration can, or remove that value"
                );
                (detail(affected), Some(step(mend, self.commands.on_config("edit", config))))
            }
            (None, None) => clear(format!("no other version needs {version} to show kept data")),
        }
    }

    fn spokes(&self, config: &Config, rules: &Rules) -> Finding {
        let version = self.version;
        let Some(index) = rules.spokes.iter().position(|spoke| spoke.version == version) else {
            return clear(format!("{version} is not a spoke"));
        };
        if self.is_last_pair(rules) {
            return clear(format!("{version} is the only spoke, so the config is deleted after it"));
        }
        let dependents = rules.spokes.iter().filter(|spoke| rules.counterpart(spoke) == version);
        let dependents = dependents.map(|spoke| spoke.version.as_str()).collect::<Vec<_>>().join(", ");
        if dependents.is_empty() {
            let remove = self.commands.remove_spoke(config, index, version);
            return (
                format!("{version} is a spoke"),
                Some(step(format!("remove the spoke {version} from the config"), remove)),
            );
        }
        let rewrite =
            format!("write the rules of {dependents} against {} instead", rules.counterpart(&rules.spokes[index]));
        let detail = format!("{version} is a spoke, and the rules of {dependents} are written against it");
        (detail, Some(step(rewrite, self.commands.on_config("edit", config))))
    }

    fn removal(&self) -> Step {
        let description = format!("remove {} from the {}, here and in its manifest", self.version, self.target.kind);
        step(description, self.commands.remove_version(self.version))
    }

    fn tidying(&self) -> Option<Step> {
        let (config, _) = self.rules.filter(|(config, rules)| self.is_last_pair(rules) && !config.is_deleting())?;
        Some(step("delete the config, which has nothing left to convert", self.commands.on_config("delete", config)))
    }
}
