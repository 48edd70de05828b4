//! What can be judged only of whole routes, once every spoke has been compiled.

use super::report::Lossless;
use crate::finding::{Code, Finding, Note, Place};
use crate::plan::Plan;
use crate::side::Side;

/// A spoke that is written against another spoke is only as lossless as the whole chain.
pub(super) fn lossless_from_hub(plan: &Plan, spoke: &str) -> Lossless {
    let spoke = plan.position(spoke).unwrap_or_default();
    let lossless = |from: usize, to: usize| plan.hops(from, to).into_iter().all(|hop| !plan.direction(hop).lossy);
    Lossless { hub_to_spoke: lossless(0, spoke), spoke_to_hub: lossless(spoke, 0) }
}

/// While the hub is stored, a lossy spoke only shows less. Storing that spoke loses the rest on every write.
pub(super) fn lossy_storage(plan: &Plan, has_preservation: bool) -> Option<Finding> {
    let hop = plan.hops(0, plan.position(&plan.storage)?).into_iter().find(|hop| plan.direction(*hop).lossy)?;
    let (from, to) = (&plan.end(hop, Side::Hub).name, &plan.end(hop, Side::Spoke).name);
    let message = format!("objects are stored as {}, but converting {from} to {to} loses data", plan.storage);
    let preserve = super::facts::how_to_preserve(has_preservation);
    let remedy = format!("{preserve}, or make {} the storage version", plan.hub());
    Some(Note::warning(Code::LossyStorage, message, remedy).at(&Place::of_spoke(hop.spoke - 1, to), false))
}

/// Stored annotations must fit in 256 KiB, and outlive writes that no conversion sees. Where every version has fields of
/// its own, no choice of storage is better than the hub.
pub(super) fn kept_in_storage(plan: &Plan) -> Option<Finding> {
    let storage = plan.position(&plan.storage)?;
    let hides =
        |from: usize, to: usize| plan.hops(from, to).into_iter().any(|hop| plan.direction(hop).reliance.hides());
    let richer =
        (0..plan.versions.len()).find(|other| hides(*other, storage) && (*other == 0 || !hides(storage, *other)))?;
    let richer = &plan.versions[richer].name;
    let message = format!(
        "objects are stored as {0}, which keeps fields of {richer} in annotations; an object that needs over 256 KiB for \
         those cannot be written and, if it is still stored as {richer}, fails every list at {0}",
        plan.storage
    );
    let remedy = format!(
        "store {richer}, or check the stored objects with `convctl test --live` and list this code in `accept`"
    );
    Some(Note::warning(Code::KeptInStorage, message, remedy).at(&Place::default().below("preservation"), false))
}

/// Opting out is per spoke, so a value that one spoke keeps out of annotations may still get there by another.
pub(super) fn preserved_elsewhere(plan: &Plan, strict: bool) -> Vec<Finding> {
    let hops = || plan.all_hops();
    let mut found = Vec::new();
    for (hop, other) in hops().flat_map(|hop| hops().map(move |other| (hop, other))) {
        let (version, lacking) = (plan.end(hop, hop.from), plan.end(other, other.from.other()));
        if version.name != plan.end(other, other.from).name {
            continue;
        }
        for path in &plan.direction(hop).unpreserved {
            if lacking.schema.at(path).is_none()
                && !plan.direction(other).unpreserved.iter().any(|out| path.starts_with(out))
            {
                let message = format!(
                    "{path} of {} opts out of preservation elsewhere, but may be kept in an annotation at {}",
                    version.name, lacking.name
                );
                let note = Note::strict(
                    Code::PreservedElsewhere,
                    message,
                    "give this spoke a rule for it with `preserve: false` and `acknowledgeLossy: true`",
                );
                found.push(
                    note.about(path).at(&Place::of_spoke(other.spoke - 1, &plan.versions[other.spoke].name), strict),
                );
            }
        }
    }
    found
}
