//! The thing whose versions are converted: a CRD or a Crossplane XRD.

use std::fmt;

use conversion_engine::Schemas;
use conversion_engine::schema::UnnamedVersion;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, GroupVersionKind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::wiring::Conversion;
use crate::xrd::generated_schema;
use crate::{CRDConversionConfig, Wiring, XRDConversionConfig, names};

/// Annotations that have another controller write a CRD's `caBundle`.
const INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum TargetKind {
    #[serde(rename = "CustomResourceDefinition")]
    Crd,
    #[serde(rename = "CompositeResourceDefinition")]
    Xrd,
}

impl TargetKind {
    pub const ALL: [Self; 2] = [Self::Crd, Self::Xrd];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Crd => "CustomResourceDefinition",
            Self::Xrd => "CompositeResourceDefinition",
        }
    }

    pub fn config_kind(self) -> &'static str {
        match self {
            Self::Crd => "CRDConversionConfig",
            Self::Xrd => "XRDConversionConfig",
        }
    }

    /// The finalizer of configs of this kind.
    pub fn finalizer(self) -> &'static str {
        match self {
            Self::Crd => "conversion.terasky.com/safe-revert-crd",
            Self::Xrd => "conversion.terasky.com/safe-revert",
        }
    }

    pub fn config_resource(self) -> ApiResource {
        match self {
            Self::Crd => ApiResource::erase::<CRDConversionConfig>(&()),
            Self::Xrd => ApiResource::erase::<XRDConversionConfig>(&()),
        }
    }

    /// The API versions of this kind, best first. Crossplane's v2 refuses writes to an XRD that offers a claim.
    pub fn resources(self) -> Vec<ApiResource> {
        let (group, versions): (_, &[_]) = match self {
            Self::Crd => ("apiextensions.k8s.io", &["v1"]),
            Self::Xrd => ("apiextensions.crossplane.io", &["v1", "v2"]),
        };
        let resource = |version: &&str| ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, self.kind()));
        versions.iter().map(resource).collect()
    }
}

impl fmt::Display for TargetKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Crd => "CRD",
            Self::Xrd => "XRD",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct TargetRef {
    /// The target's kind.
    pub kind: TargetKind,
    /// The target's name.
    pub name: String,
}

impl TargetRef {
    /// Reads `<kind>/<name>` from an annotation of one of our objects.
    pub fn in_annotation(metadata: &ObjectMeta, key: &str) -> Option<Self> {
        let (kind, name) = metadata.annotations.as_ref()?.get(key)?.split_once('/')?;
        let kind = TargetKind::ALL.into_iter().find(|known| known.to_string() == kind)?;
        Some(Self { kind, name: name.to_owned() })
    }
}

impl fmt::Display for TargetRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// What conversion needs to know of a CRD or an XRD.
#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub kind: TargetKind,
    pub name: String,
    /// The API version that it was read in, and should be written in.
    pub api_version: String,
    pub metadata: ObjectMeta,
    /// Without descriptions and, for an XRD, with the fields that Crossplane gives the CRDs that it generates.
    pub schemas: Schemas,
    /// `status.storedVersions`. An XRD has none: see its `generated_crds`.
    pub stored_versions: Vec<String>,
    pub established: bool,
    pub conversion: Conversion,
    /// For an XRD, the CRDs that Crossplane makes from it: the composite's, then the claim's.
    pub generated_crds: Vec<String>,
    /// For a CRD that Crossplane made, its XRD. The CRD's `conversion` is then the XRD's, copied.
    pub generated_by: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum TargetError {
    #[error("the kind is {0}; expected CustomResourceDefinition or CompositeResourceDefinition")]
    Kind(Value),
    #[error("cannot read metadata: {0}")]
    Metadata(serde_json::Error),
    #[error("metadata.name is missing")]
    NoName,
    #[error("spec.versions[{0}] has no name")]
    UnnamedVersion(usize),
}

impl Target {
    /// Reads a CRD or an XRD, from a cluster or a file.
    pub fn from_value(object: &Value) -> Result<Self, TargetError> {
        let kind = TargetKind::deserialize(&object["kind"]).map_err(|_| TargetError::Kind(object["kind"].clone()))?;
        let mut metadata = ObjectMeta::deserialize(&object["metadata"]).map_err(TargetError::Metadata)?;
        // Crossplane gives these to an XRD's CRDs, which is where an injector looks.
        for key in INJECTORS {
            if let Some(value) = object["spec"]["metadata"]["annotations"][key].as_str() {
                metadata.annotations.get_or_insert_default().insert(key.to_owned(), value.to_owned());
            }
        }
        let name = metadata.name.clone().ok_or(TargetError::NoName)?;
        let mut owners = metadata.owner_references.iter().flatten();
        let generated_by = owners.find(|owner| owner.kind == TargetKind::Xrd.kind()).map(|owner| owner.name.clone());
        let (spec, status) = (&object["spec"], &object["status"]);
        let claim = spec["claimNames"]["plural"].as_str().zip(spec["group"].as_str());
        Ok(Self {
            kind,
            api_version: object["apiVersion"].as_str().unwrap_or_default().to_owned(),
            schemas: read_schemas(kind, object)?,
            stored_versions: Vec::deserialize(&status["storedVersions"]).unwrap_or_default(),
            established: items(&status["conditions"]).any(|c| c["type"] == "Established" && c["status"] == "True"),
            conversion: Conversion::read(&spec["conversion"], generated_by.as_ref().unwrap_or(&name)),
            generated_crds: match kind {
                TargetKind::Crd => Vec::new(),
                TargetKind::Xrd => {
                    [name.clone()].into_iter().chain(claim.map(|(plural, group)| format!("{plural}.{group}"))).collect()
                }
            },
            generated_by,
            name,
            metadata,
        })
    }

    pub fn reference(&self) -> TargetRef {
        TargetRef { kind: self.kind, name: self.name.clone() }
    }

    /// The resource that it was read through, unless it is from a file with another `apiVersion`.
    pub fn resource(&self) -> Option<ApiResource> {
        self.kind.resources().into_iter().find(|resource| resource.api_version == self.api_version)
    }

    /// The wiring, if the target points at one of our servers.
    pub fn wiring(&self) -> Option<&Wiring> {
        match &self.conversion {
            Conversion::Ours(wiring) => Some(wiring),
            Conversion::None | Conversion::Foreign(_) => None,
        }
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The ConfigurationRevision that owns an XRD. Crossplane's package manager undoes changes to such an XRD.
    pub fn package(&self) -> Option<&str> {
        let mut owners =
            self.metadata.owner_references.iter().flatten().filter(|it| it.kind == "ConfigurationRevision");
        owners
            .clone()
            .find(|owner| owner.controller == Some(true))
            .or_else(|| owners.next())
            .map(|owner| owner.name.as_str())
    }

    /// The annotation by which another controller writes its `caBundle`.
    pub fn ca_injector(&self) -> Option<&'static str> {
        INJECTORS.into_iter().find(|key| self.annotation(key).is_some_and(|value| value != "false"))
    }

    /// The name of the config that wired the target.
    pub fn managed_by(&self) -> Option<&str> {
        self.annotation(names::MANAGED_BY_ANNOTATION)
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn read_schemas(kind: TargetKind, object: &Value) -> Result<Schemas, TargetError> {
    let schemas = match kind {
        TargetKind::Crd => Schemas::of_crd(object),
        TargetKind::Xrd => Schemas::of_definition(object, "referenceable", |schema| generated_schema(schema, object)),
    };
    schemas.map_err(|UnnamedVersion(index)| TargetError::UnnamedVersion(index))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn xrd(api_version: &str) -> Value {
        let text = json!({"type": "string"});
        json!({
            "apiVersion": format!("apiextensions.crossplane.io/{api_version}"),
            "kind": "CompositeResourceDefinition",
            "metadata": {"name": "xkilns.pottery.test"},
            "spec": {"group": "pottery.test", "versions": [{
                "name": "v1", "served": true, "referenceable": true,
                "schema": {"openAPIV3Schema": {"type": "object", "properties": {
                    "extra": text,
                    "spec": {"type": "object", "properties": {"claimRef": text, "crossplane": text}},
                }}},
            }]},
        })
    }

    #[test]
    fn an_xrd_gets_the_fields_that_crossplane_adds_in_its_scope() {
        for (api_version, overridden, kept) in [("v1", "claimRef", "crossplane"), ("v2", "crossplane", "claimRef")] {
            let target = Target::from_value(&xrd(api_version)).unwrap();
            let declared = &target.schemas.versions[0].schema["properties"];
            let opaque = json!({"x-kubernetes-preserve-unknown-fields": true});
            assert_eq!(declared["spec"]["properties"][overridden]["x-kubernetes-preserve-unknown-fields"], true);
            assert_eq!(declared["status"]["properties"]["conditions"], opaque);
            assert_eq!(declared["spec"]["properties"][kept]["type"], "string");
            assert_eq!(declared.get("extra"), None);
            assert_eq!(target.schemas.storage_version, "v1");
        }
    }

    #[test]
    fn an_xrd_loses_the_keywords_that_crossplane_does_not_copy() {
        let mut xrd = xrd("v2");
        let keywords = json!({
            "type": "object", "x-kubernetes-preserve-unknown-fields": true, "additionalProperties": true, "default": {},
            "nullable": true, "required": ["a"], "anyOf": [{}], "oneOf": [{}], "x-kubernetes-validations": [],
        });
        let root = &mut xrd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        *root = keywords.clone();
        root["properties"] = json!({"spec": keywords, "status": keywords});
        let schema = &Target::from_value(&xrd).unwrap().schemas.versions[0].schema;
        let keys = |node: &Value| node.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
        assert_eq!((keys(schema).as_str(), &schema["required"]), ("properties required type", &json!(["spec"])));
        assert_eq!(keys(&schema["properties"]["status"]), "oneOf properties required type x-kubernetes-validations");
        assert_eq!(
            keys(&schema["properties"]["spec"]),
            "oneOf properties required type x-kubernetes-preserve-unknown-fields x-kubernetes-validations"
        );
    }

    #[test]
    fn fields_of_only_some_crossplane_releases_pass_unless_the_xrd_declares_them() {
        let field = |xrd: &Value, parent: &str, name: &str| {
            Target::from_value(xrd).unwrap().schemas.versions[0].schema["properties"][parent]["properties"][name]
                .clone()
        };
        for (api_version, parent, name) in [
            ("v1", "spec", "publishConnectionDetailsTo"),
            ("v1", "spec", "environmentConfigRefs"),
            ("v2", "status", "crossplane"),
        ] {
            let mut xrd = xrd(api_version);
            assert_eq!(field(&xrd, parent, name)["x-kubernetes-preserve-unknown-fields"], true);
            let own = json!({"properties": {parent: {"properties": {name: {"type": "string"}}}}});
            xrd["spec"]["versions"]
                .as_array_mut()
                .unwrap()
                .push(json!({"name": "v2", "schema": {"openAPIV3Schema": own}}));
            assert_eq!(field(&xrd, parent, name), Value::Null);
        }
    }

    /// The findings for a legacy XRD with a claim, whose v1 has these fields in `spec` and whose v2 has none.
    fn findings(fields: &Value, rules: &Value) -> String {
        let mut xrd = xrd("v1");
        xrd["spec"]["claimNames"] = json!({"plural": "kilns"});
        xrd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
            json!({"properties": {"spec": {"properties": fields}}});
        xrd["spec"]["versions"].as_array_mut().unwrap().push(json!({"name": "v2", "served": true}));
        let rules =
            json!({"hubVersion": "v1", "spokes": [{"version": "v2", "rules": rules}], "preservation": "Annotations"});
        let schemas = Target::from_value(&xrd).unwrap().schemas;
        let analysis = conversion_engine::analyze(&serde_json::from_value(rules).unwrap(), &schemas);
        analysis.findings.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_rule_writes_to_crossplanes_fields_only_where_the_generated_crd_has_a_place() {
        for (path, is_refused) in [
            ("spec.compositionRef.name", false),
            ("spec.compositionRef.own", true),
            ("status.connectionDetails.endpoint", true),
            ("spec.environmentConfigRefs", true),
        ] {
            let rules = json!([{"strategy": "FieldRename", "fieldRename": {"hubPath": "spec.a", "spokePath": path}}]);
            let said = findings(&json!({"a": {"type": "string"}}), &rules);
            assert_eq!(said.contains("Crossplane owns"), is_refused, "{path}: {said}");
        }
    }

    #[test]
    fn a_field_that_is_crossplanes_in_only_one_of_the_two_crds_must_not_differ() {
        assert_eq!(findings(&json!({}), &json!([])), "");
        assert!(findings(&json!({"resourceRef": {"type": "string"}}), &json!([])).contains("spec.resourceRef differs"));
    }

    #[test]
    fn an_xrd_with_a_claim_generates_two_crds() {
        let mut xrd = xrd("v1");
        xrd["spec"]["claimNames"] = json!({"plural": "kilns"});
        assert_eq!(Target::from_value(&xrd).unwrap().generated_crds, ["xkilns.pottery.test", "kilns.pottery.test"]);
    }
}
