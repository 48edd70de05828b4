//! The rights that a migration needs, asked for before it writes anything.

use std::fmt;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::{Crd, Error, Options};

/// An RBAC rule. It displays as the YAML of an item of a role's `rules`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// The CRD that it is needed for.
    pub crd: String,
    group: String,
    resource: String,
    name: Option<String>,
    verbs: &'static [&'static str],
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{apiGroups: [{}], resources: [{}], ", self.group, self.resource)?;
        if let Some(name) = &self.name {
            write!(f, "resourceNames: [{name}], ")?;
        }
        write!(f, "verbs: [{}]}}", self.verbs.join(", "))
    }
}

pub(crate) async fn require(client: &Client, crds: &[Crd], options: &Options) -> Result<(), Error> {
    let mut missing = Vec::new();
    for crd in crds {
        let objects = Rule {
            crd: crd.name.clone(),
            group: crd.group.clone(),
            resource: crd.plural.clone(),
            name: None,
            verbs: &["get", "list", "patch"],
        };
        if !is_granted(client, &objects, options.namespace.as_ref().filter(|_| crd.namespaced)).await? {
            missing.push(objects);
        }
        let status = Rule {
            crd: crd.name.clone(),
            group: "apiextensions.k8s.io".to_owned(),
            resource: "customresourcedefinitions/status".to_owned(),
            name: Some(crd.name.clone()),
            verbs: &["patch"],
        };
        if options.prune_stored_versions && !options.dry_run && !is_granted(client, &status, None).await? {
            missing.push(status);
        }
    }
    if missing.is_empty() { Ok(()) } else { Err(Error::MissingRights(missing)) }
}

/// Only an object whose kept status has to move needs this right, so it is not asked for beforehand.
pub(crate) async fn require_status(client: &Client, crd: &Crd, namespace: Option<&String>) -> Result<(), Error> {
    let resource = format!("{}/status", crd.plural);
    let rule = Rule { crd: crd.name.clone(), group: crd.group.clone(), resource, name: None, verbs: &["patch"] };
    if is_granted(client, &rule, namespace).await? { Ok(()) } else { Err(Error::MissingRights(vec![rule])) }
}

async fn is_granted(client: &Client, rule: &Rule, namespace: Option<&String>) -> Result<bool, Error> {
    let mut parts = rule.resource.split('/').map(str::to_owned);
    let (resource, subresource) = (parts.next(), parts.next());
    for verb in rule.verbs {
        let attributes = ResourceAttributes {
            group: Some(rule.group.clone()),
            resource: resource.clone(),
            subresource: subresource.clone(),
            name: rule.name.clone(),
            namespace: namespace.cloned(),
            verb: Some((*verb).to_owned()),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let answer = Api::all(client.clone()).create(&PostParams::default(), &review).await;
        if !answer.map_err(Error::during("ask the apiserver about rights"))?.status.is_some_and(|status| status.allowed)
        {
            return Ok(false);
        }
    }
    Ok(true)
}
