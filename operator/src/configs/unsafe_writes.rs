//! Works out, without I/O, which writes to a target's objects would lose fields without its wiring.

use conversion_api::wiring::Conversion;
use conversion_api::{Target, TargetKind};
use conversion_engine::Rules;
use jiff::Timestamp;

use super::{Observed, rewire};
use crate::admission::unwired::UnsafeWrites;

/// A CRD of the target whose versions differ.
#[derive(Debug)]
pub struct Differing {
    pub writes: UnsafeWrites,
    /// Whether it has no webhook, ours or another.
    pub is_unwired: bool,
    /// A served version to list its objects at, if it exists.
    pub list_at: Option<String>,
    /// `status.storedVersions`.
    pub stored_versions: Vec<String>,
    /// When its spec was last edited. The storage version has not moved since.
    pub edited_at: Option<Timestamp>,
}

/// `rules` fit the target.
pub fn find(rules: &Rules, observed: &Observed) -> Vec<Differing> {
    let Some(target) = observed.writable() else { return Vec::new() };
    match target.kind {
        TargetKind::Crd => Vec::from_iter(differing(rules, target, &target.name, Some(target))),
        TargetKind::Xrd => {
            let live = |name: &str| observed.generated.iter().find(|crd| crd.name == name);
            target.generated_crds.iter().filter_map(|name| differing(rules, target, name, live(name))).collect()
        }
    }
}

fn differing(rules: &Rules, target: &Target, name: &str, crd: Option<&Target>) -> Option<Differing> {
    let storage = &crd.unwrap_or(target).schemas.storage_version;
    let schema = |version: &str| target.schemas.version(version).map(|version| &version.schema);
    let differs = |version: &String| {
        version != storage
            && (schema(version) != schema(storage) || has_rules(rules, version) || has_rules(rules, storage))
    };
    let versions: Vec<_> = target.schemas.versions.iter().map(|version| version.name.clone()).filter(differs).collect();
    let stored_versions = crd.map(|crd| crd.stored_versions.clone()).unwrap_or_default();
    let every_update = stored_versions.iter().any(|stored| versions.contains(stored));
    let served = crd.iter().flat_map(|crd| &crd.schemas.versions).filter(|version| version.served);
    let list_at = served.map(|version| &version.name).max_by_key(|version| *version == storage).cloned();
    (!versions.is_empty()).then(|| Differing {
        writes: UnsafeWrites { crd: name.to_owned(), versions, every_update },
        is_unwired: match crd {
            Some(crd) => crd.conversion == Conversion::None,
            // Crossplane may be about to make it from what the XRD was before we wired it.
            None => !matches!(target.conversion, Conversion::Foreign(_)),
        },
        list_at,
        stored_versions,
        edited_at: crd.and_then(rewire::last_edit).and_then(|entry| Some(entry.time.as_ref()?.0)),
    })
}

/// Whether any rule lies between a version and the hub. One can change values where the schemas are the same.
fn has_rules(rules: &Rules, version: &str) -> bool {
    let spoke = |version: &str| rules.spokes.iter().find(|spoke| spoke.version == version);
    let way = std::iter::successors(spoke(version), |from| spoke(rules.counterpart(from)));
    way.take(rules.spokes.len()).any(|spoke| !spoke.rules.is_empty())
}
