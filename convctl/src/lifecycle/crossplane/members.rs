//! An XRD's composites and claims, with no more than their choice of a Composition and their state.

use std::collections::HashMap;
use std::fmt;

use conversion_api::xrd;
use conversion_engine::schema::ClaimKinds;
use serde_json::Value;

use super::{Labels, labels, text};
use crate::cluster::{Cluster, Collection, Failure};
use crate::lifecycle::Observed;
use crate::output::object_name;

/// The fields by which an object chooses its Composition.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    pub composition: Option<String>,
    pub revision: Option<String>,
    pub is_manual: bool,
    pub selector: Labels,
    pub revision_selector: Labels,
}

#[derive(Debug)]
#[expect(clippy::struct_excessive_bools, reason = "any can hold with any other")]
pub struct Member {
    pub crd: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub is_claim: bool,
    /// The composite that it is, or is bound to.
    pub composite: String,
    /// The JSON pointer to the object that holds its pins.
    pub pins_at: &'static str,
    pub pins: Pins,
    /// What a claim and its composite come to: Crossplane copies what the claim has over the composite's.
    pub shared_pins: Pins,
    /// See [`ClaimKinds::stale_reference`].
    pub stale_reference: Option<String>,
    pub is_synced: bool,
    pub is_paused: bool,
    pub is_deleting: bool,
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, object_name(self.namespace.as_deref(), &self.name))
    }
}

impl Member {
    fn of(object: &Value, crd: &str, pins_at: &'static str, kinds: Option<&ClaimKinds>) -> Self {
        let (metadata, spec) = (&object["metadata"], object.pointer(pins_at).unwrap_or(&Value::Null));
        let pins = Pins {
            composition: text(&spec["compositionRef"]["name"]),
            revision: text(&spec["compositionRevisionRef"]["name"]),
            is_manual: spec["compositionUpdatePolicy"] == "Manual",
            selector: labels(&spec["compositionSelector"]["matchLabels"]),
            revision_selector: labels(&spec["compositionRevisionSelector"]["matchLabels"]),
        };
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]).unwrap_or_default());
        let is_claim = kinds.is_some_and(|kinds| object["kind"] == kinds.claim);
        let bound = text(&spec[ClaimKinds::RESOURCE_REF]["name"]).filter(|_| is_claim);
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        // Crossplane 1 does not say which generation it saw.
        let is_current =
            |it: &Value| it["observedGeneration"].is_null() || it["observedGeneration"] == metadata["generation"];
        Self {
            crd: crd.to_owned(),
            kind: text(&object["kind"]).unwrap_or_default(),
            composite: bound.unwrap_or_else(|| object_name(namespace.as_deref(), &name)),
            shared_pins: pins.clone(),
            stale_reference: kinds.and_then(|kinds| kinds.stale_reference(object)),
            is_synced: conditions.any(|it| it["type"] == "Synced" && it["status"] == "True" && is_current(it)),
            is_paused: metadata["annotations"]["crossplane.io/paused"] == "true",
            is_deleting: metadata["deletionTimestamp"].is_string(),
            namespace,
            name,
            is_claim,
            pins_at,
            pins,
        }
    }
}

pub async fn read_members(cluster: &Cluster, xrd: &Observed) -> Result<Vec<Member>, Failure> {
    let pins_at = if xrd::is_legacy(&xrd.definition) { "/spec" } else { "/spec/crossplane" };
    let (kinds, mut members) = (ClaimKinds::of(&xrd.target.schemas), Vec::new());
    for (crd, objects) in xrd.crds().iter().filter_map(|crd| Some((crd, Collection::stored_by(crd)?))) {
        let mut pages = cluster.pages(objects);
        while let Some(page) = pages.next_values().await? {
            members.extend(page.iter().map(|object| Member::of(object, &crd.name, pins_at, kinds.as_ref())));
        }
    }
    share_pins(&mut members);
    Ok(members)
}

fn share_pins(members: &mut [Member]) {
    let mut shared: HashMap<String, Pins> = HashMap::new();
    // Each claim comes after its composite.
    for Member { composite, pins, .. } in &*members {
        let (own, earlier) = (pins.clone(), shared.remove(composite).unwrap_or_default());
        let either = |own: Labels, earlier: Labels| if own.is_empty() { earlier } else { own };
        let is_manual = own.is_manual || earlier.is_manual;
        let pins = Pins {
            composition: own.composition.or(earlier.composition),
            // Without `Manual`, a claim's revision is only a copy of its composite's.
            revision: if is_manual { own.revision.or(earlier.revision) } else { earlier.revision.or(own.revision) },
            is_manual,
            selector: either(own.selector, earlier.selector),
            revision_selector: either(own.revision_selector, earlier.revision_selector),
        };
        shared.insert(composite.clone(), pins);
    }
    for member in members {
        member.shared_pins.clone_from(&shared[&member.composite]);
    }
}
