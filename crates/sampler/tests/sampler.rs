use conversion_engine::schema::Schema;
use conversion_sampler::{Sampler, generate, shrink};
use serde_json::{Map, Value, json};

fn resource(spec: &Value) -> Schema {
    Schema::parse_root(&json!({"type": "object", "required": ["spec"], "properties": {"spec": spec}}))
}

fn demanding() -> Schema {
    let text = json!({"type": "string"});
    resource(&json!({"type": "object", "required": ["name"], "properties": {
        "name": {"type": "string", "pattern": r"^[a-z]([-a-z\d]*[a-z\d])?$", "minLength": 12, "maxLength": 20},
        "size": {"x-kubernetes-int-or-string": true, "anyOf": [{"type": "integer"}, text], "pattern": r"^\d+(Mi|Gi)$"},
        "mode": {"type": "string", "enum": ["a", "b"]},
        "since": {"type": "string", "format": "date-time"},
        "step": {"type": "integer", "minimum": 100, "exclusiveMinimum": true, "maximum": 900, "multipleOf": 25},
        "share": {"type": "number", "minimum": 0, "maximum": 1, "exclusiveMaximum": true},
        "small": {"type": "integer", "format": "int32"},
        "count": {"type": "integer"},
        "note": {"type": "string", "nullable": true},
        "words": {"type": "array", "items": text},
        "zones": {"type": "array", "minItems": 3, "x-kubernetes-list-type": "set", "items": text},
        "ports": {"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port"],
            "items": {"type": "object", "properties": {"port": {"type": "integer", "minimum": 1, "maximum": 3}}}},
        "tags": {"type": "object", "minProperties": 1, "maxProperties": 2, "additionalProperties": text},
        "source": {"type": "object", "properties": {"git": text, "image": text, "ref": text},
            "oneOf": [{"required": ["git"]}, {"required": ["image"]}], "not": {"required": ["image", "ref"]}},
        "raw": {"x-kubernetes-preserve-unknown-fields": true},
        "template": {"type": "object", "x-kubernetes-embedded-resource": true, "x-kubernetes-preserve-unknown-fields": true},
    }}))
}

#[test]
fn objects_are_valid_survive_pruning_and_depend_only_on_the_seed() {
    let schema = demanding();
    for seed in 0..1000 {
        let object = generate(&schema, seed);
        assert_eq!(schema.validate(&object), [], "{object}");
        let mut again = generate(&schema, seed);
        schema.prune(&mut again);
        assert_eq!(again, object);
    }
}

#[test]
fn every_field_and_each_awkward_kind_of_value_turns_up() {
    let schema = demanding();
    let specs: Vec<Value> = (0..1000).map(|seed| generate(&schema, seed)["spec"].take()).collect();
    let seen = |test: &dyn Fn(&Value) -> bool| specs.iter().any(test);
    for field in schema.properties["spec"].properties.keys() {
        assert!(seen(&|spec| spec.get(field).is_some()), "{field}");
    }
    assert!(seen(&|spec| spec.get("note") == Some(&Value::Null)));
    assert!(seen(&|spec| spec["note"].as_str().is_some_and(|note| !note.is_ascii())));
    assert!(seen(&|spec| spec["count"].as_i64() > Some(1 << 53)));
    assert!(seen(&|spec| spec["words"] == json!([])));
    assert!(seen(&|spec| spec["words"][0].is_string() && spec["words"][0] == spec["words"][1]));
    assert!(seen(&|spec| spec["size"].is_string()) && seen(&|spec| spec["size"].is_number()));
    assert!(seen(&|spec| spec["source"]["git"].is_string()) && seen(&|spec| spec["source"]["image"].is_string()));
}

#[test]
fn partial_objects_lack_required_fields_but_never_list_keys() {
    let schema = demanding();
    let objects: Vec<Value> = (0..200).map(|seed| Sampler::default().generate_partial(&schema, seed)).collect();
    assert!(objects.iter().any(|object| object["spec"].is_object() && object["spec"].get("name").is_none()));
    let ports: Vec<&Value> = objects.iter().filter_map(|object| object["spec"]["ports"].as_array()).flatten().collect();
    assert!(!ports.is_empty() && ports.iter().all(|item| item["port"].is_number()));
}

#[test]
fn hints_become_values_and_map_keys_where_they_are_valid() {
    let (schema, mut sampler) = (demanding(), Sampler::default());
    for field in ["note", "tags", "count"] {
        sampler.favour(field, [json!("rare")]);
    }
    let objects: Vec<Value> = (0..100).map(|seed| sampler.generate(&schema, seed)).collect();
    assert!(objects.iter().any(|object| object["spec"]["note"] == "rare"));
    assert!(objects.iter().any(|object| object["spec"]["tags"]["rare"].is_string()));
    assert!(objects.iter().all(|object| schema.validate(object).is_empty()));
}

#[test]
fn size_is_bounded_whatever_the_schema_allows_or_demands() {
    let widen = |inner: Value, _| {
        let fields: Map<String, Value> = (0..8).map(|index| (format!("f{index}"), inner.clone())).collect();
        json!({"type": "array", "items": {"type": "object", "properties": fields}})
    };
    let wide = resource(&(0..4).fold(json!({"type": "boolean"}), widen));
    assert!((0..100).all(|seed| generate(&wide, seed).to_string().len() < 20_000));

    let deepen = |inner: Value, _| json!({"type": "array", "minItems": 1_000_000, "items": inner});
    let greedy = resource(&(0..4).fold(json!({"type": "boolean"}), deepen));
    assert!(generate(&greedy, 0).to_string().len() < 1_000_000);
}

#[test]
fn shrinking_leaves_only_the_fault_and_what_is_required() {
    let schema = demanding();
    let fails = |object: &Value| object["spec"]["words"].as_array().is_some_and(|words| words.len() > 1);
    let object = (0..1000).map(|seed| generate(&schema, seed)).filter(fails).max_by_key(|it| it.to_string().len());
    let object = object.unwrap();
    let expected = json!({
        "apiVersion": "example.test/v1",
        "kind": "Sample",
        "metadata": {"name": object["metadata"]["name"]},
        "spec": {"name": object["spec"]["name"], "words": ["a", "a"]},
    });
    assert_eq!(shrink(&schema, object, fails), expected);
}
