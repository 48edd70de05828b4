//! What a config says of an XRD in particular: the CRDs that Crossplane makes from it, and the package that owns it.

use conversion_api::status::GeneratedCrd;
use conversion_api::{Reason, TargetKind, Wiring};

use super::Observed;
use crate::conditions::{Cause, Check, Conditions, enumerate};

/// `None` unless the target is an XRD that exists. `wiring` is the XRD's.
pub fn crds(observed: &Observed, wiring: Option<&Wiring>) -> Option<Vec<GeneratedCrd>> {
    let xrd = observed.target.as_ref().filter(|target| target.kind == TargetKind::Xrd)?;
    let crd = |name: &String| {
        let live = observed.generated.iter().find(|crd| crd.name == *name);
        GeneratedCrd {
            name: name.clone(),
            propagated: wiring.zip(live).is_some_and(|(it, live)| it.is_carried_by(live)),
        }
    };
    Some(xrd.generated_crds.iter().map(crd).collect())
}

pub fn propagation(crds: &[GeneratedCrd]) -> Check {
    let behind: Vec<_> = crds.iter().filter(|crd| !crd.propagated).map(|crd| &crd.name).collect();
    if behind.is_empty() {
        return Ok(Cause::new(Reason::Propagated, "every CRD that Crossplane makes from the XRD has its wiring"));
    }
    Err(Cause::new(
        Reason::Propagating,
        format!("waiting for Crossplane to copy the wiring to {}", enumerate(&behind, ", ")),
    ))
}

pub fn report(observed: &Observed, wiring: Option<&Wiring>, conditions: &mut Conditions) -> Vec<GeneratedCrd> {
    let (Some(crds), Some(xrd)) = (crds(observed, wiring), &observed.target) else { return Vec::new() };
    let unwired = || Err(Cause::new(Reason::NotApplied, format!("{} is not wired", observed.reference)));
    conditions.set("ConversionPropagated", &wiring.map_or_else(unwired, |_| propagation(&crds)));
    let packaged = xrd.package().map(|revision| {
        let message = format!("ConfigurationRevision {revision} owns the XRD, so change its versions in that package");
        Cause::new(Reason::OwnedByPackage, message)
    });
    conditions.set("PackageManaged", &packaged.ok_or_else(|| Cause::new(Reason::NoPackage, "no package owns the XRD")));
    crds
}
