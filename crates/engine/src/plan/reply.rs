//! What the apiserver checks in a converted object. It refuses a whole list for one that fails.
//!
//! It also refuses another name, namespace, uid or kind, which no rule and no kept value can write.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::document::{Node, is_nested_deeper_than};
use crate::error::ValueError;
use crate::values::names::{MAX_ANNOTATION_BYTES, is_valid_slot};

/// Go reads no JSON that is nested over 10,000 levels deep, and a review adds three.
const MAX_DEPTH: usize = 9_997;

type Entries<'a> = [(Cow<'a, str>, Node<'a>)];

/// `map` is `labels` or `annotations`.
pub(super) fn check_slots(map: &str, added: &Entries<'_>) -> Result<(), ValueError> {
    let are_valid = added.iter().all(|(key, value)| value.as_str().is_some_and(|text| is_valid_slot(map, key, &text)));
    if are_valid { Ok(()) } else { Err(ValueError::new("the value is not valid as a label or annotation")) }
}

pub(super) fn check_room(map: &str, present: &Entries<'_>, added: &Entries<'_>) -> Result<(), ValueError> {
    // Most are far from the limit even as they are spelled in JSON.
    let at_most: usize = present.iter().chain(added).map(|(key, value)| key.len() + value.weight()).sum();
    if map != "annotations" || at_most <= MAX_ANNOTATION_BYTES {
        return Ok(());
    }
    let replaced: HashSet<_> = added.iter().map(|(key, _)| key).collect();
    let all = present.iter().filter(|(key, _)| !replaced.contains(key)).chain(added);
    let bytes: usize = all.map(|(key, value)| key.len() + value.as_str().map_or(0, |text| text.len())).sum();
    if bytes <= MAX_ANNOTATION_BYTES { Ok(()) } else { Err(ValueError::new("the annotations would take over 256 KiB")) }
}

/// Sets one label or annotation of a whole object, unless the apiserver would refuse it.
pub(crate) fn set_slot(object: &mut Node<'_>, map: &'static str, key: &str, text: &str) -> Result<(), ValueError> {
    let added = [(Cow::from(key.to_owned()), Node::string(text))];
    check_slots(map, &added).map_err(|error| error.showing(key))?;
    let present = object.find(&["metadata", map]).and_then(Node::as_object);
    check_room(map, present.map_or(&[], |present| &present.fields), &added)?;
    let [(key, value)] = added;
    *object.field("metadata")?.field(map)?.field(key)? = value;
    Ok(())
}

/// Takes one label or annotation out of a whole object, and with the last one its map.
pub(crate) fn take_slot<'a>(object: &mut Node<'a>, map: &str, key: &str) -> Option<Node<'a>> {
    let metadata = object.find(&["metadata"])?.as_object()?;
    let entries = metadata.get_mut(map)?.as_object()?;
    let taken = entries.remove(key)?;
    if entries.fields.is_empty() {
        metadata.remove(map);
    }
    Some(taken)
}

/// `text` is the object as it has been written. Annotations that were never opened are the apiserver's own.
pub(crate) fn check(object: &mut Node<'_>, text: &[u8]) -> Result<(), ValueError> {
    if let Some(Node::Object(annotations)) = object.find(&["metadata", "annotations"]) {
        check_room("annotations", &annotations.fields, &[])?;
    }
    if is_nested_deeper_than(text, MAX_DEPTH) {
        return Err(ValueError::new(format!("the result is nested over {MAX_DEPTH} levels deep; flatten it")));
    }
    Ok(())
}

/// Takes out the fields of `spec`, `status` and their like that are nested too deep.
pub(crate) fn leave_out_deepest(object: &mut Node<'_>) {
    let fits = |node: &Node<'_>, above: usize| {
        let mut text = Vec::new();
        node.write(&mut text);
        !is_nested_deeper_than(&text, MAX_DEPTH - above)
    };
    let Some(root) = object.as_object() else { return };
    root.fields.retain_mut(|(_, section)| {
        if let Some(section) = section.as_object() {
            section.fields.retain(|(_, field)| fits(field, 2));
        }
        fits(section, 1)
    });
}
