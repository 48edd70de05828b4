//! Revisions: the inputs of a plan, named by their hash and stored so that any replica can compile them again.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Read, Write};

use conversion_engine::{Analysis, Code, Rules, Schemas, analyze, analyze_wired};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Target, TargetRef, names};

/// The newest format. This release reads it and every earlier one. A revision is written in the earliest format that
/// can hold its rules, which is their [`Rules::language_version`], so an upgrade renames and rewires nothing.
pub const FORMAT: i32 = 2;

/// The digest of the rules' JSON schema, without descriptions, when [`FORMAT`] was last considered.
#[cfg(test)]
const RULES_SCHEMA_DIGEST: &str = "3158880e2fc48561";

/// Followed by a format's number, the path on a replica's metrics port that answers 200 if it reads that format. It is
/// the pods' startup probe, so a pod that has started has proved that it does.
pub const FORMAT_PROBE_PREFIX: &str = "/revision-formats/";

/// As base64, this still fits etcd's default limit of 1.5 MiB.
const MAX_COMPRESSED_BYTES: usize = 1 << 20;
const MAX_INPUT_BYTES: usize = 32 << 20;
const ID_LENGTH: usize = 32;

/// Holds `<CRD|XRD>/<name>`, so that a metadata-only watch can tell whose revision it sees.
const TARGET_ANNOTATION: &str = "conversion.terasky.com/revision-of";

/// The rules and schemas, as they were when they were checked.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "terasky.com", version = "v1alpha1", kind = "ConversionRevision", shortname = "crev")]
#[kube(doc = "Checked rules and the schemas they fit, which the operator stores for the webhook servers.")]
#[kube(printcolumn = r#"{"name":"Target","type":"string","jsonPath":".spec.target.name"}"#)]
#[kube(printcolumn = r#"{"name":"Format","type":"integer","jsonPath":".spec.format"}"#)]
#[kube(printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#)]
#[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "a revision is immutable"}]))]
pub struct RevisionSpec {
    /// The version of the format of data.
    pub format: i32,
    /// The CRD or XRD that the rules convert.
    pub target: TargetRef,
    /// Gzipped JSON. The SHA-256 of the JSON begins with this object's name.
    #[schemars(with = "String", extend("format" = "byte"))]
    pub data: ByteString,
}

/// A revision's hash, in lowercase hex. It is the last part of a wired path, and the name of the stored object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RevisionId(String);

impl RevisionId {
    pub fn parse(text: &str) -> Option<Self> {
        let valid = text.len() == ID_LENGTH && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        valid.then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The spelling in a config's status and a target's annotation.
    pub fn plan_hash(&self) -> String {
        format!("sha256:{self}")
    }

    fn of(json: &[u8]) -> Self {
        Self(names::sha256_hex(json)[..ID_LENGTH].to_owned())
    }
}

impl fmt::Display for RevisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Everything that a plan is compiled from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    format: i32,
    pub target: TargetRef,
    pub schemas: Schemas,
    pub rules: Rules,
}

#[derive(Debug, thiserror::Error)]
pub enum RevisionError {
    #[error("the revision has format {0}, and this release reads only up to {FORMAT}; upgrade the image")]
    Format(i32),
    #[error("the rules and schemas exceed {MAX_INPUT_BYTES} bytes, or {MAX_COMPRESSED_BYTES} bytes once compressed")]
    TooLarge,
    #[error("cannot decompress the revision: {0}")]
    Decompress(std::io::Error),
    #[error("the revision's content does not match its name")]
    Hash,
    #[error("cannot read the revision: {0}")]
    Decode(serde_json::Error),
}

impl Revision {
    pub fn new(target: &Target, rules: &Rules) -> Self {
        let mut schemas = target.schemas.clone();
        // A plan depends on neither, and each new revision costs the target's clients their watches.
        schemas.versions.iter_mut().for_each(|version| version.served = true);
        schemas.versions.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            format: rules.language_version(),
            target: target.reference(),
            schemas,
            rules: rules.without_declarations(),
        }
    }

    /// The hash of these inputs. A revision stored by another release keeps the name that it was given then.
    pub fn id(&self) -> RevisionId {
        RevisionId::of(&self.to_json())
    }

    /// Whether the two differ at most in remarks, which are not worth rewiring a target for.
    pub fn converts_like(&self, other: &Self) -> bool {
        (self.format, &self.target, &self.schemas) == (other.format, &other.target, &other.schemas)
            && self.rules.differ_only_in_remarks(&other.rules)
    }

    /// Analyses `rules` for a target that is wired to this revision. If they are the revision's rules, they are excused
    /// what [`analyze_wired`] excuses. Being over the budget is excused only if the revision was over already, or a small
    /// config could be wired first, and its target then given schemas of any cost.
    pub fn analyze_successor(&self, rules: &Rules, schemas: &Schemas) -> Analysis {
        let is_over = |analysis: &Analysis| analysis.errors().any(|finding| finding.code == Code::OverBudget);
        let analysis = analyze(rules, schemas);
        let is_excused = analysis.plan.is_none()
            && self.rules.differ_only_in_remarks(rules)
            && (!is_over(&analysis) || self.schemas == *schemas || is_over(&analyze(&self.rules, &self.schemas)));
        if !is_excused {
            return analysis;
        }
        let mut analysis = analyze_wired(rules, schemas);
        // A status and an admission reply list only the first warnings.
        analysis.findings.sort_by_key(|finding| finding.code != Code::OverBudget);
        analysis
    }

    /// The object to store, named [`Self::id`].
    pub fn to_stored(&self) -> Result<ConversionRevision, RevisionError> {
        let json = self.to_json();
        let data = compress(&json);
        if json.len() > MAX_INPUT_BYTES || data.len() > MAX_COMPRESSED_BYTES {
            return Err(RevisionError::TooLarge);
        }
        let TargetRef { kind, name } = &self.target;
        Ok(ConversionRevision {
            metadata: ObjectMeta {
                name: Some(RevisionId::of(&json).0),
                labels: Some(BTreeMap::from([(names::TARGET_LABEL.to_owned(), names::label_value(name))])),
                annotations: Some(BTreeMap::from([(TARGET_ANNOTATION.to_owned(), format!("{kind}/{name}"))])),
                ..ObjectMeta::default()
            },
            spec: RevisionSpec { format: self.format, target: self.target.clone(), data: ByteString(data) },
        })
    }

    /// Reads a stored revision, and checks it against its name.
    pub fn from_stored(stored: &ConversionRevision) -> Result<Self, RevisionError> {
        if !reads_format(stored.spec.format) {
            return Err(RevisionError::Format(stored.spec.format));
        }
        let mut json = Vec::new();
        let mut bounded = GzDecoder::new(stored.spec.data.0.as_slice()).take(MAX_INPUT_BYTES as u64 + 1);
        if bounded.read_to_end(&mut json).map_err(RevisionError::Decompress)? > MAX_INPUT_BYTES {
            return Err(RevisionError::TooLarge);
        }
        if stored.metadata.name.as_deref() != Some(RevisionId::of(&json).as_str()) {
            return Err(RevisionError::Hash);
        }
        serde_json::from_slice(&json).map_err(RevisionError::Decode)
    }

    fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("rules and schemas are plain JSON")
    }
}

pub fn reads_format(format: i32) -> bool {
    (1..=FORMAT).contains(&format)
}

/// The target of the stored revision that has this metadata.
pub fn target_of(metadata: &ObjectMeta) -> Option<TargetRef> {
    TargetRef::in_annotation(metadata, TARGET_ANNOTATION)
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory does not fail")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn revision(edit: impl FnOnce(&mut Value)) -> Revision {
        let version = |name: &str| json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": {"type": "object"}}});
        let mut crd = json!({
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "kilns.pottery.test"},
            "spec": {"versions": [version("v1"), version("v2")]},
        });
        edit(&mut crd["spec"]["versions"]);
        let rules = serde_json::from_value(json!({"hubVersion": "v2", "spokes": [{"version": "v1"}]})).unwrap();
        Revision::new(&Target::from_value(&crd).unwrap(), &rules)
    }

    #[test]
    fn only_what_a_plan_depends_on_changes_the_id() {
        let id = revision(|_| ()).id();
        assert_eq!(revision(|versions| versions[0]["served"] = json!(false)).id(), id);
        assert_eq!(revision(|versions| versions.as_array_mut().unwrap().reverse()).id(), id);
        assert_eq!(revision(|versions| versions[0]["schema"]["openAPIV3Schema"]["description"] = json!("x")).id(), id);
        assert_ne!(revision(|versions| versions[0]["schema"]["openAPIV3Schema"]["nullable"] = json!(true)).id(), id);
    }

    #[test]
    fn a_revision_has_the_earliest_format_that_holds_it_and_no_declarations() {
        let target = json!({"kind": "CustomResourceDefinition", "metadata": {"name": "x"}, "spec": {"versions": []}});
        let target = Target::from_value(&target).unwrap();
        let of = |spoke: Value, accept: Value| {
            let rules = json!({"hubVersion": "v2", "spokes": [spoke], "strict": accept != json!([]), "accept": accept});
            Revision::new(&target, &serde_json::from_value(rules).unwrap())
        };
        let plain = of(json!({"version": "v1"}), json!([]));
        let declared =
            of(json!({"version": "v1", "hidden": {"hub": ["spec.a"]}}), json!([{"code": "X", "reason": "r"}]));
        assert_eq!((plain.format, plain.id()), (1, declared.id()));
        assert_eq!(of(json!({"version": "v1", "rules": [{"renames": {"a": "b"}}]}), json!([])).format, FORMAT);
    }

    fn drop_descriptions(schema: &mut Value) {
        match schema {
            Value::Object(keywords) => {
                keywords.retain(|keyword, value| keyword != "description" || !value.is_string());
                keywords.values_mut().for_each(drop_descriptions);
            }
            Value::Array(items) => items.iter_mut().for_each(drop_descriptions),
            _ => {}
        }
    }

    #[test]
    fn the_rules_do_not_change_without_a_decision_about_the_format() {
        let mut schema = schemars::schema_for!(Rules).to_value();
        drop_descriptions(&mut schema);
        schema.sort_all_objects();
        assert_eq!(
            &names::sha256_hex(schema.to_string().as_bytes())[..16],
            RULES_SCHEMA_DIGEST,
            "the rules have changed: if a released replica would refuse or misread what is new, give that a higher \
             language_version and raise FORMAT; then pin the new digest"
        );
    }

    #[test]
    fn rules_that_an_earlier_release_wired_are_excused_what_it_accepted() {
        let cel = json!({"strategy": "CEL", "cel": {"hubPaths": ["spec.a"], "spokePaths": ["spec.a"],
            "hubToSpoke": "{'spec.a': true ? 'x' : trim('a')}", "spokeToHub": "{'spec.a': 'x'}"}, "acknowledgeLossy": true});
        let rename = json!({"strategy": "FieldRename", "acknowledgeLossy": true,
            "fieldRename": {"hubPath": "spec.a", "spokePath": "spec.compositionRef.own"}});
        for (rule, code) in [(cel, Code::FailingCall), (rename, Code::ReservedField)] {
            let has_a = json!({"properties": {"spec": {"properties": {"a": {"type": "string"}}}}});
            let v1 = if code == Code::FailingCall { &has_a } else { &Value::Null };
            let versions = json!([
                {"name": "v1", "served": true, "schema": {"openAPIV3Schema": v1}},
                {"name": "v2", "served": true, "referenceable": true, "schema": {"openAPIV3Schema": has_a}},
            ]);
            let spec = json!({"scope": "LegacyCluster", "versions": versions});
            let xrd = json!({"kind": "CompositeResourceDefinition", "metadata": {"name": "x"}, "spec": spec});
            let target = Target::from_value(&xrd).unwrap();
            let rules = json!({"hubVersion": "v2", "spokes": [{"version": "v1", "rules": [rule]}]});
            let rules: Rules = serde_json::from_value(rules).unwrap();
            let errors = |wired: &Rules| -> Vec<Code> {
                let analysis = Revision::new(&target, wired).analyze_successor(&rules, &target.schemas);
                analysis.errors().map(|error| error.code).collect()
            };
            assert_eq!((errors(&rules), errors(&Rules::default())), (vec![], vec![code]));
        }
    }

    #[test]
    fn a_stored_revision_reads_back() {
        let revision = revision(|_| ());
        let stored = revision.to_stored().unwrap();
        assert_eq!(stored.metadata.name.as_deref(), Some(revision.id().as_str()));
        assert_eq!(target_of(&stored.metadata).as_ref(), Some(&revision.target));
        assert_eq!(Revision::from_stored(&stored).unwrap(), revision);
    }

    #[test]
    fn a_damaged_revision_is_refused() {
        let read = |edit: fn(&mut RevisionSpec)| {
            let mut stored = revision(|_| ()).to_stored().unwrap();
            edit(&mut stored.spec);
            Revision::from_stored(&stored).unwrap_err()
        };
        assert!(matches!(read(|spec| spec.format = FORMAT + 1), RevisionError::Format(_)));
        assert!(matches!(read(|spec| spec.data.0.truncate(20)), RevisionError::Decompress(_)));
        assert!(matches!(read(|spec| spec.data.0 = compress(b"{}")), RevisionError::Hash));
        assert!(matches!(read(|spec| spec.data.0 = compress(&vec![0; MAX_INPUT_BYTES + 1])), RevisionError::TooLarge));
    }
}
