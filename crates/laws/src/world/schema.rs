//! The schema of each version, and of the one-version twin.

use serde_json::{Map, Value, json};

use super::{DEFAULT, Field, Form, IDENTITY, KEY, Kind, Leaf, Version, World};

impl World {
    pub fn schema(&self, version: Version) -> Value {
        object(&self.sections, Some(version))
    }

    /// Every field that any version has or will have, in its plain form and without defaults.
    pub fn twin_schema(&self) -> Value {
        object(&self.sections, None)
    }
}

fn object(fields: &[Field], version: Option<Version>) -> Value {
    let declare = |field: &Field| {
        let form = version.map_or(Some(Form::Plain), |version| field.forms[version])?;
        let is_in_metadata = matches!(field.kind, Kind::Leaf(leaf) if leaf.is_in_metadata() && form == Form::Other);
        (!is_in_metadata).then(|| (field.key(form), declaration(field, form, version)))
    };
    json!({"type": "object", "properties": fields.iter().filter_map(declare).collect::<Map<_, _>>()})
}

fn declaration(field: &Field, form: Form, version: Option<Version>) -> Value {
    let mut item = object(&field.children, version);
    if field.kind.has_key() {
        item["properties"][KEY] = json!({"type": "string"});
    }
    match (field.kind, form) {
        (Kind::Leaf(leaf), _) => {
            let mut schema = leaf.schema(form);
            if version.is_some_and(|version| field.defaults[version]) {
                schema["default"] = DEFAULT.into();
            }
            if version.is_some() && (leaf, form) == (Leaf::Image, Form::Plain) {
                schema["properties"]["tag"]["default"] = DEFAULT.into();
            }
            schema
        }
        (Kind::Object, _) => item,
        (Kind::Singleton, Form::Plain) => {
            item["x-kubernetes-map-type"] = "atomic".into();
            item
        }
        (Kind::Singleton, Form::Other) => json!({"type": "array", "maxItems": 1, "items": item}),
        (Kind::Map, _) | (Kind::ListOrMap, Form::Other) => {
            let mut value = object(&field.children, version);
            // An object without properties would take any field.
            if field.children.iter().all(|child| version.is_some_and(|version| !child.is_at(version))) {
                value["properties"]["unused"] = json!({"type": "string"});
            }
            json!({"type": "object", "additionalProperties": value})
        }
        (Kind::KeyedList | Kind::ListOrMap, _) => {
            item["required"] = json!([KEY]);
            json!({"type": "array", "items": item, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": [KEY]})
        }
        (Kind::ListWithConfiguredKey | Kind::KeylessList, _) => {
            if version.is_none() {
                item["properties"][IDENTITY] = json!({"type": "integer"});
            }
            json!({"type": "array", "items": item})
        }
    }
}
