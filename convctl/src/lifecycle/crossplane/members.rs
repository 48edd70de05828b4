//! An XRD's composites and claims, with no more than their choice of a Composition and their state.

use std::collections::{HashMap, HashSet};
use std::fmt;

use conversion_api::xrd;
use conversion_engine::schema::ClaimKinds;
use serde_json::Value;

use super::{Labels, labels, text};
use crate::cluster::{Cluster, Collection, RequestError};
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
    /// The composite that it is, or is bound to. A claim that is bound to none has its own name here.
    pub composite: String,
    /// The claim that a composite names, or the composite that a claim names.
    partner: Option<String>,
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
        let partner = &spec[if is_claim { ClaimKinds::RESOURCE_REF } else { ClaimKinds::CLAIM_REF }];
        let partner = partner["name"].as_str().map(|name| object_name(partner["namespace"].as_str(), name));
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        // Crossplane 1 does not say which generation it saw.
        let is_current =
            |it: &Value| it["observedGeneration"].is_null() || it["observedGeneration"] == metadata["generation"];
        Self {
            crd: crd.to_owned(),
            kind: text(&object["kind"]).unwrap_or_default(),
            composite: object_name(namespace.as_deref(), &name),
            partner,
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

pub async fn read_members(cluster: &Cluster, xrd: &Observed) -> Result<Vec<Member>, RequestError> {
    let pins_at = if xrd::is_legacy(&xrd.definition) { "/spec" } else { "/spec/crossplane" };
    let (kinds, mut members) = (ClaimKinds::of(&xrd.target.schemas), Vec::new());
    for (crd, objects) in xrd.crds().iter().filter_map(|crd| Some((crd, Collection::stored_by(crd)?))) {
        let mut pages = cluster.pages(objects);
        while let Some(page) = pages.next_values().await? {
            members.extend(page.iter().map(|object| Member::of(object, &crd.name, pins_at, kinds.as_ref())));
        }
    }
    bind(&mut members);
    share_pins(&mut members);
    Ok(members)
}

/// Anyone can make a claim that names a composite, so it counts only if the composite names it too.
fn bind(members: &mut [Member]) {
    let composites = members.iter().filter(|member| !member.is_claim);
    let pairs: HashSet<_> = composites.filter_map(|it| Some((it.composite.clone(), it.partner.clone()?))).collect();
    for claim in members.iter_mut().filter(|member| member.is_claim) {
        if let Some(named) =
            claim.partner.clone().filter(|named| pairs.contains(&(named.clone(), claim.composite.clone())))
        {
            claim.composite = named;
        }
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_claim_that_a_composite_names_chooses_its_composition() {
        let kinds = ClaimKinds { composite: "XKiln".to_owned(), claim: "Kiln".to_owned() };
        let claim = |namespace: &str, composition: &str| {
            let spec = json!({"resourceRef": {"name": "x"}, "compositionRef": {"name": composition}});
            json!({"kind": "Kiln", "metadata": {"namespace": namespace, "name": "db"}, "spec": spec})
        };
        let spec = json!({"claimRef": {"namespace": "a", "name": "db"}, "compositionRef": {"name": "earlier"}});
        let objects =
            [json!({"kind": "XKiln", "metadata": {"name": "x"}, "spec": spec}), claim("a", "gas"), claim("z", "wood")];
        let mut members = objects.map(|object| Member::of(&object, "", "/spec", Some(&kinds)));
        bind(&mut members);
        share_pins(&mut members);
        assert_eq!(members.map(|member| member.shared_pins.composition.unwrap()), ["gas", "gas", "wood"]);
    }
}
