//! The checks that the config, and the data that it keeps, can do without a version.

use conversion_api::Config;
use conversion_engine::Rules;

use super::{Check, Retirement};
use crate::compose::bypass;
use crate::lifecycle::kept::Affected;
use crate::lifecycle::{Step, Topic};
use crate::output::count;

impl Retirement<'_> {
    pub(super) fn of_rules(&self) -> Vec<Check> {
        let Some((config, rules)) = self.observed.rules() else { return Vec::new() };
        let kept = self.kept_data(config, rules);
        [self.hub(config, rules), self.spokes(config, rules)].into_iter().chain(kept).collect()
    }

    /// What is left once the version is removed.
    pub fn tidying(&self) -> Option<Step> {
        let (config, _) = self.observed.rules().filter(|(config, rules)| {
            self.is_last_pair(rules) && !config.is_deleting() && !self.commands.is_standalone(config)
        })?;
        Some(Step::new(
            "delete the config, which has nothing left to convert",
            self.commands.on_config("delete", config),
        ))
    }

    /// Whether the config joins only the version and one other. A config needs a spoke, so this one cannot let go of
    /// the version: it stays until the version is removed, and is then deleted.
    fn is_last_pair(&self, rules: &Rules) -> bool {
        matches!(rules.spokes.as_slice(), [only] if only.version == self.version || rules.hub_version == self.version)
    }

    fn hub(&self, config: &Config, rules: &Rules) -> Check {
        let version = self.version;
        let step = if let Some(hub) = self.successor.filter(|_| self.is_present()) {
            Step::new(format!("make {hub} the hub"), self.commands.rehub(config, hub, None))
        } else {
            let description = format!("put {version} back unserved, so that rules can be moved off it");
            Step::new(description, self.commands.on_target("edit"))
        };
        let check = Check::of(Topic::Hub, step);
        if rules.hub_version != version {
            check.clear(format!("the hub is {}", rules.hub_version))
        } else if self.is_last_pair(rules) {
            check.clear(format!("{version} is the hub of a single spoke, so the config is deleted after it"))
        } else {
            check.holds(format!("{version} is the hub"))
        }
    }

    fn kept_data(&self, config: &Config, rules: &Rules) -> Option<Check> {
        let version = self.version;
        let rewrite = format!("rewrite the kept data, so that it no longer needs {version}");
        let check = Check::of(Topic::KeptData, Step::new(rewrite, self.commands.migrate()));
        let Some(usage) = &self.observed.usage else { return rules.preservation.is_on().then_some(check) };
        let kept = usage.kept.as_ref()?;
        let detail = |Affected { objects, example, version: at, field }: &Affected| {
            format!("kept data of {} needs {version}, such as {field} of {example} at {at}", count(*objects, "object"))
        };
        Some(match (&kept.unmigrated, &kept.stranded) {
            (Some(affected), _) => check.holds(detail(affected)).after(self.before_storing(self.observed.storage())),
            (None, Some(affected)) => {
                let Affected { version: at, field, .. } = affected;
                let mend = format!(
                    "give {at} rules that show {field} without {version}, which no migration can, or remove that value"
                );
                check.holds(detail(affected)).after(Step::new(mend, self.commands.on_config("edit", config)))
            }
            (None, None) => check.clear(format!("no other version needs {version} to show kept data")),
        })
    }

    fn spokes(&self, config: &Config, rules: &Rules) -> Check {
        let version = self.version;
        let index = rules.spokes.iter().position(|spoke| spoke.version == version);
        // `rehub` makes the old hub the first spoke.
        let remove = self.commands.remove_spoke(config, index.unwrap_or_default(), version);
        let check = Check::of(Topic::Spokes, Step::new(format!("remove the spoke {version} from the config"), remove));
        let Some(index) = index else {
            let will_be_one = self.observed.crds.is_none() && rules.hub_version == version && !self.is_last_pair(rules);
            return if will_be_one {
                check.holds(format!("{version} becomes a spoke"))
            } else {
                check.clear(format!("{version} is not a spoke"))
            };
        };
        if self.is_last_pair(rules) {
            return check.clear(format!("{version} is the only spoke, so the config is deleted after it"));
        }
        let dependents = rules.spokes.iter().filter(|spoke| rules.counterpart(spoke) == version);
        let dependents = dependents.map(|spoke| spoke.version.as_str()).collect::<Vec<_>>().join(", ");
        if dependents.is_empty() {
            return check.holds(format!("{version} is a spoke"));
        }
        let (bypassed, left) = bypass(rules, &self.observed.target.schemas, version);
        let command = if left.is_empty() {
            self.commands.rehub(config, &bypassed.hub_version, Some(version))
        } else {
            self.commands.on_config("edit", config)
        };
        let rewrite =
            format!("write the rules of {dependents} against {} instead", rules.counterpart(&rules.spokes[index]));
        let detail = format!("{version} is a spoke, and the rules of {dependents} are written against it");
        check.holds(detail).after(Step::new(rewrite, command))
    }
}
