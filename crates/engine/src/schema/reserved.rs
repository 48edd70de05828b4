//! The fields that Crossplane adds to an XRD's schema. They are opaque, so that any release's pass through.

use serde::{Deserialize, Serialize};

/// What analysis must know of such a field. It stands in the field's schema under [`Self::KEYWORD`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Reserved {
    /// The apiserver prunes any key but these.
    Keys(Vec<String>),
    /// Only some releases have it.
    MayBeAbsent,
    /// One of the XRD's two CRDs takes it from the XRD instead, where its versions differ.
    Contested,
}

impl Reserved {
    /// The schema keyword that holds it.
    pub const KEYWORD: &str = "x-conversion-reserved";

    pub(crate) fn has(&self, key: &str) -> bool {
        matches!(self, Self::Keys(keys) if keys.iter().any(|known| known == key))
    }

    pub(crate) fn may_be_absent(&self) -> bool {
        *self == Self::MayBeAbsent
    }
}
