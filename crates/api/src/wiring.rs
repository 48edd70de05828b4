//! A target's `spec.conversion`, and the paths under which the fleet answers.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{RevisionId, Target, names};

/// A port of a Service.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub struct ServiceRef {
    /// The Service's name.
    pub name: String,
    /// The Service's namespace.
    pub namespace: String,
    /// The Service's port.
    pub port: i32,
}

impl ServiceRef {
    /// The name that the apiserver expects in the certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    pub fn endpoint(&self) -> String {
        format!("https://{}:{}", self.host(), self.port)
    }

    /// The server whose Service has this name.
    pub fn server(&self) -> &str {
        self.name.strip_suffix(names::SERVICE_SUFFIX).unwrap_or(&self.name)
    }
}

/// Which rules a path asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Route {
    /// `/convert/<target>`: the newest good rules.
    Newest,
    /// `/convert/<target>/<revision>`
    Revision(RevisionId),
    /// `/convert/<target>/closed`: none; every conversion is refused.
    Closed,
}

impl Route {
    /// The target's name and the route of a path, or `None` if it is not one of ours.
    pub fn parse(path: &str) -> Option<(&str, Self)> {
        let rest = path.strip_prefix("/convert/")?;
        let (target, route) = match rest.split_once('/') {
            None => (rest, Self::Newest),
            Some((target, "")) => (target, Self::Newest),
            Some((target, "closed")) => (target, Self::Closed),
            Some((target, revision)) => (target, Self::Revision(RevisionId::parse(revision)?)),
        };
        (!target.is_empty()).then_some((target, route))
    }

    pub fn path(&self, target: &str) -> String {
        match self {
            Self::Newest => format!("/convert/{target}"),
            Self::Revision(revision) => format!("/convert/{target}/{revision}"),
            Self::Closed => format!("/convert/{target}/closed"),
        }
    }

    pub fn revision(&self) -> Option<&RevisionId> {
        match self {
            Self::Revision(revision) => Some(revision),
            Self::Newest | Self::Closed => None,
        }
    }
}

/// A `spec.conversion` that points at one of our servers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wiring {
    pub service: ServiceRef,
    pub route: Route,
    /// PEM.
    pub ca_bundle: Vec<u8>,
    pub review_versions: Vec<String>,
}

impl Wiring {
    /// The value of `spec.conversion` on the target of this name.
    pub fn to_conversion(&self, target: &str) -> Value {
        let ServiceRef { name, namespace, port } = &self.service;
        json!({
            "strategy": "Webhook",
            "webhook": {
                "conversionReviewVersions": self.review_versions,
                "clientConfig": {
                    "caBundle": ByteString(self.ca_bundle.clone()),
                    "service": {"name": name, "namespace": namespace, "port": port, "path": self.route.path(target)},
                },
            },
        })
    }

    /// Whether a CRD that Crossplane made has the Service and the path of this wiring.
    pub fn is_carried_by(&self, crd: &Target) -> bool {
        crd.wiring().is_some_and(|copy| (&copy.service, &copy.route) == (&self.service, &self.route))
    }

    /// The object whose forced server-side apply wires `target`, and touches nothing else.
    pub fn apply_object(&self, target: &Target, annotations: &BTreeMap<String, String>) -> Value {
        json!({
            "apiVersion": target.api_version,
            "kind": target.kind.kind(),
            "metadata": {"name": target.name, "annotations": annotations},
            "spec": {"conversion": self.to_conversion(&target.name)},
        })
    }
}

/// How a target converts today.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conversion {
    /// The apiserver only relabels objects.
    None,
    Ours(Wiring),
    /// Another webhook, at this URL or Service.
    Foreign(String),
}

impl Conversion {
    /// Reads the `spec.conversion` of a target whose path would hold `route_name`. Annotations play no part, because
    /// a full update can drop them and keep the wiring, or the reverse.
    pub(crate) fn read(conversion: &Value, route_name: &str) -> Self {
        if conversion["strategy"] != "Webhook" {
            return Self::None;
        }
        let client = &conversion["webhook"]["clientConfig"];
        if let Some(url) = client["url"].as_str() {
            return Self::Foreign(url.to_owned());
        }
        let text = |key: &str| client["service"][key].as_str().unwrap_or_default();
        let service = ServiceRef {
            name: text("name").to_owned(),
            namespace: text("namespace").to_owned(),
            port: i32::deserialize(&client["service"]["port"]).unwrap_or(443),
        };
        match Route::parse(text("path")) {
            Some((name, route)) if name == route_name && names::is_fleet_service(&service.name) => Self::Ours(Wiring {
                service,
                route,
                ca_bundle: ByteString::deserialize(&client["caBundle"]).unwrap_or_default().0,
                review_versions: Vec::deserialize(&conversion["webhook"]["conversionReviewVersions"])
                    .unwrap_or_default(),
            }),
            _ => Self::Foreign(format!("{}{}", service.endpoint(), text("path"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wiring_reads_back_as_written_and_only_on_its_own_target() {
        let service = ServiceRef { name: names::service("main"), namespace: "conv".into(), port: 8443 };
        let revision = Route::Revision(RevisionId::parse(&"0a".repeat(16)).unwrap());
        for route in [Route::Newest, Route::Closed, revision] {
            let wiring = Wiring {
                service: service.clone(),
                route,
                ca_bundle: b"pem".into(),
                review_versions: vec!["v1".into()],
            };
            let written = wiring.to_conversion("kilns.pottery.test");
            assert_eq!(Conversion::read(&written, "kilns.pottery.test"), Conversion::Ours(wiring));
            assert!(matches!(Conversion::read(&written, "pots.pottery.test"), Conversion::Foreign(_)));
        }
    }

    #[test]
    fn other_paths_are_not_routes() {
        for path in ["/convert", "/convert/", "/convert//closed", "/convert/a/b", "/convert/a/closed/x", "/other/a"] {
            assert_eq!(Route::parse(path), None, "{path}");
        }
    }
}
