//! Finds the fields that each version keeps for the other under that version's name.
//!
//! With `status.v2.ready` in v1 and `status.old.v1.ready` in v2, the two fields `status.ready` are not the same.

use conversion_engine::Path;

use super::Both;
use super::bridge::Bridge;
use super::field::Field;
use super::proposal::{Proposal, Standing};

/// `versions` are the names of the hub and the spoke.
pub(super) fn exchanges(fields: &Both<Field<'_>>, versions: Both<&str>) -> Vec<Proposal> {
    let [hub, spoke] = fields;
    let kept = [(hub, spoke, versions[1]), (spoke, hub, versions[0])].map(|(own, other, name)| {
        own.children().filter(|child| other.child(child.name()).is_none()).find_map(|child| named(child, name, 2))
    });
    let mut found = Vec::new();
    for child in hub.children() {
        let Some(twin) = spoke.child(child.name()) else { continue };
        let copies = kept.each_ref().map(|kept| kept.as_ref()?.child(child.name()));
        match copies {
            [Some(of_spoke), Some(of_hub)]
                if of_spoke.schema.kind == twin.schema.kind && of_hub.schema.kind == child.schema.kind =>
            {
                let rename = |paths: Both<Path>| {
                    Proposal::new(
                        Bridge::rename().template,
                        paths,
                        Standing::Sure,
                        "kept under the other version's name",
                    )
                };
                found.extend([rename([child.path, of_hub.path]), rename([of_spoke.path, twin.path])]);
            }
            _ if child.is_record() && child.schema != twin.schema => found.extend(exchanges(&[child, twin], versions)),
            _ => {}
        }
    }
    found
}

/// The object of this name, at or within so many levels of `field`.
fn named<'s>(field: Field<'s>, name: &str, levels: usize) -> Option<Field<'s>> {
    if field.name() == name {
        return Some(field);
    }
    field.children().find_map(|child| named(child, name, levels.checked_sub(1)?))
}
