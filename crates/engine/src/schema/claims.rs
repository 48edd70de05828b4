//! The two kinds of an XRD that offers a claim, and the references by which Crossplane binds them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Schemas;

/// It stands at the root of each version's schema, under [`Self::KEYWORD`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimKinds {
    /// The kind of the composite.
    pub composite: String,
    /// The kind of the claim.
    pub claim: String,
}

impl ClaimKinds {
    /// The schema keyword that holds it.
    pub const KEYWORD: &str = "x-conversion-claim-kinds";
    /// The field of a composite's `spec` that names its claim.
    pub const CLAIM_REF: &str = "claimRef";
    /// The field of a claim's `spec` that names its composite.
    pub const RESOURCE_REF: &str = "resourceRef";

    /// The two kinds, if these are the schemas of an XRD that offers a claim.
    pub fn of(schemas: &Schemas) -> Option<Self> {
        Self::deserialize(schemas.versions.first()?.schema.get(Self::KEYWORD)?).ok()
    }

    /// The field of `spec` in which an object of this kind names the other.
    pub fn reference_of(&self, kind: &str) -> Option<&'static str> {
        let fields = [(&self.composite, Self::CLAIM_REF), (&self.claim, Self::RESOURCE_REF)];
        fields.into_iter().find(|(own, _)| *own == kind).map(|(_, field)| field)
    }

    /// The JSON pointer to the `apiVersion` of an object's reference, if that is not the object's own. Crossplane
    /// compares the two, and takes a composite whose reference differs for another claim's.
    pub fn stale_reference(&self, object: &Value) -> Option<String> {
        let field = self.reference_of(object["kind"].as_str()?)?;
        let (group, version) = object["apiVersion"].as_str()?.split_once('/')?;
        let named = object["spec"][field]["apiVersion"].as_str()?.strip_prefix(group)?.strip_prefix('/')?;
        (named != version).then(|| format!("/spec/{field}/apiVersion"))
    }
}
