//! `convctl generate kyverno`: policies that move composite resources to a version's Compositions.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use conversion_api::TargetKind;
use conversion_engine::pointer_segment;
use serde_json::{Value, json};

use crate::Verdict;
use crate::input::{self, TargetFile};
use crate::output::{self, ObjectFormat};
use crate::versions::Versions;

#[derive(Debug, Args)]
pub struct Kyverno {
    /// The Crossplane CompositeResourceDefinition
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    xrd: PathBuf,
    /// The version whose Compositions should be used
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Move only the resources that select this version, or none
    #[arg(long, value_name = "VERSION")]
    from: Option<String>,
    /// The label that holds a Composition's version [default: xrd-api-version]
    #[arg(long, value_name = "KEY")]
    label_key: Option<String>,
    /// The name of the policy that labels Compositions [default: label-compositions-<plural>]
    #[arg(long, value_name = "NAME")]
    composition_policy_name: Option<String>,
    /// The name of the policy that moves resources [default: set-composition-version-selector-<plural>]
    #[arg(long, value_name = "NAME")]
    migrate_policy_name: Option<String>,
    /// How to print the policies
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

pub fn run(flags: &Kyverno) -> Result<Verdict> {
    let mut found = input::objects_of_kind(&flags.xrd, &[TargetKind::Xrd.kind()])?;
    if found.len() > 1 {
        output::warn(format_args!("{} holds {} XRDs, and only the first is read", found[0].source.name, found.len()));
    }
    let xrd = TargetFile::new(found.swap_remove(0))?;
    let versions = Versions::of(&xrd);
    for version in given(flags.from.as_deref()).into_iter().chain([flags.to.as_str()]) {
        versions.get(version)?;
    }
    if !versions.get(&flags.to)?.schema.properties["spec"].properties.contains_key("crossplane") {
        output::warn("the XRD has the legacy scope, whose resources have no spec.crossplane, so none will be moved");
    }
    let plural = xrd.document.value["spec"]["names"]["plural"].as_str().context("the XRD has no spec.names.plural")?;
    let policies = [flags.labeller(&xrd, plural), flags.migrator(&xrd, plural)];
    output::print(&match flags.output {
        ObjectFormat::Json => output::json(&policies)?,
        ObjectFormat::Yaml => format!(
            "# Apply the first policy, check that the Compositions have their label, and then apply the second.\n{}---\n{}",
            flags.output.render(&policies[0])?,
            flags.output.render(&policies[1])?
        ),
    })?;
    Ok(Verdict::Passed)
}

/// An unset variable in a script gives an empty value, which means the default.
fn given(flag: Option<&str>) -> Option<&str> {
    flag.filter(|value| !value.is_empty())
}

impl Kyverno {
    fn label_key(&self) -> &str {
        given(self.label_key.as_deref()).unwrap_or("xrd-api-version")
    }

    fn labeller(&self, xrd: &TargetFile, plural: &str) -> Value {
        let [kind, group, key] = [xrd.object_kind(), &format!("{}/", xrd.group()), self.label_key()].map(literal);
        let expression = format!(
            "has(object.spec) && has(object.spec.compositeTypeRef) &&
object.spec.compositeTypeRef.kind == {kind} &&
object.spec.compositeTypeRef.apiVersion.startsWith({group})
? Object{{metadata: Object.metadata{{labels: {{{key}: object.spec.compositeTypeRef.apiVersion.split(\"/\")[1]}}}}}}
: Object{{}}
"
        );
        policy(
            given(self.composition_policy_name.as_deref()).unwrap_or(&format!("label-compositions-{plural}")),
            json!({"apiGroups": ["apiextensions.crossplane.io"], "apiVersions": ["v1"], "resources": ["compositions"]}),
            &json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}),
        )
    }

    fn migrator(&self, xrd: &TargetFile, plural: &str) -> Value {
        const SELECTOR: &str = "/spec/crossplane/compositionSelector";
        let (key, to) = (literal(self.label_key()), literal(&self.to));
        let label = literal(&format!("{SELECTOR}/matchLabels/{}", pointer_segment(self.label_key())));
        let (old_is_due, new_is_due) = (self.is_due("oldObject"), self.is_due("object"));
        let expression = format!(
            "has(object.spec) && has(object.spec.crossplane) && (oldObject != null && has(oldObject.spec)
  ? {old_is_due}
  : {new_is_due})
? (has(object.spec.crossplane.compositionRef)
    ? [JSONPatch{{op: \"remove\", path: \"/spec/crossplane/compositionRef\"}}] : []) +
  (has(object.spec.crossplane.compositionRevisionRef)
    ? [JSONPatch{{op: \"remove\", path: \"/spec/crossplane/compositionRevisionRef\"}}] : []) +
  [!has(object.spec.crossplane.compositionSelector)
    ? JSONPatch{{op: \"add\", path: \"{SELECTOR}\", value: {{\"matchLabels\": {{{key}: {to}}}}}}}
    : !has(object.spec.crossplane.compositionSelector.matchLabels)
    ? JSONPatch{{op: \"add\", path: \"{SELECTOR}/matchLabels\", value: {{{key}: {to}}}}}
    : JSONPatch{{op: \"add\", path: {label}, value: {to}}}]
: []
"
        );
        let served = xrd.target.schemas.versions.iter().filter(|version| version.served);
        let served: Vec<&str> = served.map(|version| version.name.as_str()).collect();
        policy(
            given(self.migrate_policy_name.as_deref()).unwrap_or(&format!("set-composition-version-selector-{plural}")),
            json!({"apiGroups": [xrd.group()], "apiVersions": served, "resources": [plural]}),
            &json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}),
        )
    }

    /// CEL for whether the resource in this variable should move.
    fn is_due(&self, variable: &str) -> String {
        let (selector, key) = (format!("{variable}.spec.crossplane.compositionSelector"), literal(self.label_key()));
        let test = match given(self.from.as_deref()) {
            Some(from) => format!("== {}", literal(from)),
            None => format!("!= {}", literal(&self.to)),
        };
        format!(
            "has({variable}.spec.crossplane) && (
      !has({selector}) ||
      !has({selector}.matchLabels) ||
      !({key} in {selector}.matchLabels) ||
      {selector}.matchLabels[{key}] {test})"
        )
    }
}

/// The expressions do all the filtering, because Kyverno 1.18 mishandles `matchConditions` that read `spec`.
fn policy(name: &str, mut resources: Value, mutation: &Value) -> Value {
    resources["operations"] = json!(["CREATE", "UPDATE"]);
    json!({
        "apiVersion": "policies.kyverno.io/v1",
        "kind": "MutatingPolicy",
        "metadata": {"name": name},
        "spec": {
            "evaluation": {"admission": {"enabled": true}, "mutateExisting": {"enabled": true}},
            "matchConstraints": {"resourceRules": [resources]},
            "mutations": [mutation],
        },
    })
}

/// A JSON string is a CEL string too.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
