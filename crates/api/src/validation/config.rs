//! Checks a config, against its target if there is one.

use conversion_engine::{Analysis, Finding, Rules, Severity, analyze, check_structure};

use super::{Problem, is_object_name};
use crate::{Config, Revision, Target, config::DriftPolicy};

/// All that is known to be wrong with a config.
#[derive(Debug, Default)]
pub struct ConfigVerdict {
    /// Errors outside the rules.
    pub problems: Vec<Problem>,
    /// Warnings outside the rules.
    pub cautions: Vec<Problem>,
    /// The rules' structure alone, when there is no target to analyse them against.
    structure: Vec<Finding>,
    /// The rules against the target's schemas.
    pub analysis: Option<Analysis>,
}

impl ConfigVerdict {
    /// What the engine found in the rules.
    pub fn findings(&self) -> &[Finding] {
        self.analysis.as_ref().map_or(&self.structure, |analysis| &analysis.findings)
    }

    /// Every error, one line each. The config is valid if there is none.
    pub fn errors(&self) -> Vec<String> {
        self.lines(&self.problems, Severity::Error)
    }

    /// Every warning, one line each.
    pub fn warnings(&self) -> Vec<String> {
        self.lines(&self.cautions, Severity::Warning)
    }

    fn lines(&self, own: &[Problem], severity: Severity) -> Vec<String> {
        let findings = self.findings().iter().filter(|finding| finding.severity == severity);
        own.iter().map(ToString::to_string).chain(findings.map(ToString::to_string)).collect()
    }
}

/// A missing target is not an error here: objects may be applied in any order.
pub fn validate_config(config: &Config, target: Option<&Target>) -> ConfigVerdict {
    validate_wired_config(config, target, None)
}

/// [`validate_config`] in a cluster, where the target may be `wired` to rules from before there was a budget.
pub fn validate_wired_config(config: &Config, target: Option<&Target>, wired: Option<&Revision>) -> ConfigVerdict {
    let mut verdict = ConfigVerdict::default();
    let target_field = format!("spec.target{}.name", config.target.kind);
    if !is_object_name(&config.target.name) {
        let message = format!("{:?} cannot be a target's name; use <plural>.<group>", config.target.name);
        verdict.problems.push(Problem::new(&target_field, message));
    }
    if let Some(xrd) = target.and_then(|target| target.generated_by.as_ref()) {
        let message =
            format!("Crossplane makes this CRD and would undo its wiring; use an XRDConversionConfig for {xrd}");
        verdict.problems.push(Problem::new(&target_field, message));
    }
    verdict.problems.extend(check_review_versions(&config.review_versions()));
    verdict.cautions.extend((config.serving.drift_policy == DriftPolicy::FailClosed).then(erased_managers));
    match (&config.rules, target) {
        (Err(error), _) => verdict.problems.push(Problem::new("spec", format!("cannot read the rules: {error}"))),
        (Ok(rules), None) => verdict.structure = check_structure(rules),
        (Ok(rules), Some(target)) => {
            verdict.cautions.extend(stored_without_rules(rules, target));
            verdict.analysis = Some(match wired.filter(|wired| wired.target == target.reference()) {
                Some(wired) => wired.analyze_successor(rules, &target.schemas),
                None => analyze(rules, &target.schemas),
            });
        }
    }
    verdict
}

/// The apiserver's own conditions for accepting the list.
fn check_review_versions(versions: &[String]) -> Option<Problem> {
    let known = versions.iter().any(|version| version == "v1" || version == "v1beta1");
    let distinct = versions.iter().collect::<std::collections::BTreeSet<_>>().len() == versions.len();
    let message = "list v1, v1beta1 or both, and each only once";
    (!known || !distinct).then(|| Problem::new("spec.conversionReviewVersions", message))
}

/// No webhook can prevent this: the apiserver ignores a failed conversion when it tracks an update's fields.
fn erased_managers() -> Problem {
    let message = "while FailClosed refuses conversions, an update or patch at the storage version still succeeds, and \
                   the apiserver erases the object's managedFields if they name another version; prefer \
                   KeepServingStale where clients use server-side apply";
    Problem::new("spec.driftPolicy", message)
}

fn stored_without_rules(rules: &Rules, target: &Target) -> Vec<Problem> {
    let caution = |version| {
        let message = format!(
            "objects may still be stored as {version}, and cannot be read without rules; keep {version} as a spoke \
             until it has left the target's status.storedVersions"
        );
        Problem::new("spec.spokes", message)
    };
    target.stored_versions.iter().filter(|version| !rules.has_version(version)).map(caution).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::TargetKind;

    fn check(edit: impl FnOnce(&mut Value, &mut Value)) -> ConfigVerdict {
        let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": {"type": "object"}}});
        let mut crd = json!({
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "kilns.pottery.test"},
            "spec": {"versions": [version("v1"), version("v2")]},
        });
        let mut spec =
            json!({"targetCRD": {"name": "kilns.pottery.test"}, "hubVersion": "v2", "spokes": [{"version": "v1"}]});
        edit(&mut spec, &mut crd);
        let config = Config::from_json(TargetKind::Crd, &json!({"spec": spec}).to_string()).unwrap();
        validate_config(&config, Target::from_value(&crd).ok().as_ref())
    }

    #[test]
    fn each_fault_names_its_field() {
        assert_eq!(check(|_, _| ()).errors(), [""; 0]);
        let field = |verdict: ConfigVerdict| verdict.problems[0].field.clone();
        assert_eq!(field(check(|spec, _| spec["targetCRD"]["name"] = json!("../pods"))), "spec.targetCRD.name");
        assert_eq!(field(check(|spec, _| spec["spokes"] = json!(7))), "spec");
        for versions in [json!(["v2"]), json!(["v1", "v1"])] {
            let verdict = check(|spec, _| spec["conversionReviewVersions"] = versions);
            assert_eq!(field(verdict), "spec.conversionReviewVersions");
        }
    }

    #[test]
    fn structure_is_checked_without_a_target() {
        let verdict = check(|spec, crd| (spec["hubVersion"], *crd) = (json!("v1"), Value::Null));
        assert!(verdict.analysis.is_none() && !verdict.errors().is_empty());
    }

    #[test]
    fn a_stored_version_without_rules_is_a_warning() {
        let verdict = check(|_, crd| crd["status"] = json!({"storedVersions": ["v0", "v1", "v2"]}));
        assert!(verdict.errors().is_empty());
        assert!(matches!(verdict.cautions.as_slice(), [only] if only.message.contains("stored as v0")));
    }
}
