//! Writes a config's `listKeys` into the schemas that a plan is compiled from.

use std::borrow::Cow;

use crate::finding::{Code, Finding, Note, Place};
use crate::language::{ListKeys, Rules};
use crate::path::Path;
use crate::schema::{LIST_KEYS, Schemas};

pub(super) fn marked<'s>(rules: &Rules, schemas: &'s Schemas, findings: &mut Vec<Finding>) -> Cow<'s, Schemas> {
    let mut marked = Cow::Borrowed(schemas);
    for (index, list) in rules.list_keys.iter().enumerate() {
        let place = Place::default().below(format_args!("listKeys/{index}"));
        let idle = (!rules.preservation.is_on()).then(|| {
            Note::strict(
                Code::InvalidParameter,
                "listKeys has no effect without preservation",
                "set `preservation: Annotations`",
            )
        });
        let note = idle.or_else(|| mark(list, marked.to_mut()).err());
        findings.extend(note.map(|note| note.at(&place, rules.strict)));
    }
    marked
}

fn mark(ListKeys { path, keys, version }: &ListKeys, schemas: &mut Schemas) -> Result<(), Note> {
    let parsed = Path::parse(path).map_err(|error| {
        Note::error(Code::UnknownPath, format!("`{path}` is not a path: {error}"), "write it like spec.rules[].ports")
    })?;
    if keys.is_empty() {
        return Err(Note::error(Code::InvalidParameter, format!("{path} is given no keys"), "name at least one field"));
    }
    let names: Vec<String> = schemas.versions.iter().map(|known| known.name.clone()).collect();
    let mut is_used = false;
    for name in names.iter().filter(|name| version.as_ref().is_none_or(|wanted| wanted == *name)) {
        let has_keys =
            |list: &&mut serde_json::Value| keys.iter().all(|key| list["items"]["properties"].get(key).is_some());
        if let Some(list) = schemas.node_mut(name, &parsed).filter(has_keys) {
            list[LIST_KEYS] = keys.clone().into();
            is_used = true;
        }
    }
    // Only a warning, since a schema that loses the list must not stop conversion.
    let subject =
        version.as_ref().map_or_else(|| "no version has".to_owned(), |version| format!("{version} does not have"));
    let message = format!("{subject} a list {path} whose items have {}", keys.join(" and "));
    if is_used {
        Ok(())
    } else {
        Err(Note::strict(Code::UnknownPath, message, "correct the path, the keys or the version"))
    }
}
