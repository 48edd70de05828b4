//! Runs each recipe of `docs/guides/cookbook.md`. Its schemas are read off its two objects.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use conversion_engine::PRESERVED_PREFIX;
use serde_json::{Value, json};

use crate::project::{Project, items, loom};
use crate::sketch::yaml;

/// `maps` are the fields that allow any key.
fn schema(values: &[&Value], name: &str, maps: &[&str]) -> Value {
    let fields = || values.iter().filter_map(|it| it.as_object()).flatten();
    match values.first() {
        Some(Value::Object(_)) if maps.contains(&name) => {
            json!({"type": "object", "additionalProperties": schema(&fields().map(|it| it.1).collect::<Vec<_>>(), "", maps)})
        }
        Some(Value::Object(_)) => {
            let property =
                |key: &String| schema(&values.iter().filter_map(|it| it.get(key)).collect::<Vec<_>>(), key, maps);
            json!({"type": "object", "properties": fields().map(|(key, _)| (key.clone(), property(key))).collect::<Value>()})
        }
        Some(Value::Array(_)) => {
            json!({"type": "array", "items": schema(&values.iter().flat_map(|it| items(it)).collect::<Vec<_>>(), "", maps)})
        }
        Some(Value::Number(number)) => json!({"type": if number.is_f64() { "number" } else { "integer" }}),
        Some(Value::Bool(_)) => json!({"type": "boolean"}),
        _ => json!({"type": "string"}),
    }
}

fn shown(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata
        .values_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|map| map.retain(|key, _| !key.starts_with(PRESERVED_PREFIX)));
    metadata.retain(|_, value| *value != json!({}));
    object
}

#[test]
fn every_recipe_converts_each_of_its_objects_to_the_other() {
    let recipes: Vec<&str> = include_str!("../../../docs/guides/cookbook.md").split("\n## ").skip(1).collect();
    assert!(recipes.len() >= 20);
    for recipe in recipes {
        let blocks: Vec<&str> = recipe.split("```yaml\n").skip(1).map(|it| it.split("```").next().unwrap()).collect();
        let [first, second, rules] = blocks[..] else { panic!("not three blocks: {recipe}") };
        let mut spoke = yaml(rules);
        (spoke["version"], spoke["hidden"]) = (json!("v1"), spoke.get("hidden").cloned().unwrap_or(json!({})));
        let project = Project::with(&[json!({}), json!({})], json!({"preservation": "Annotations", "spokes": [spoke]}));
        let (mut crd, mut objects) = (yaml(&project.read("crd.yaml")), Vec::new());
        for (index, block) in [first, second].into_iter().enumerate() {
            let marked = block.lines().filter(|line| line.ends_with("# map"));
            let maps: Vec<&str> =
                marked.map(|line| line.split(':').next().unwrap().trim_start_matches([' ', '-'])).collect();
            let (mut object, mut fragment) = (loom(&format!("v{}", index + 1), &json!({})), yaml(block));
            let metadata = fragment.as_object_mut().unwrap().remove("metadata").unwrap_or(json!({}));
            crd["spec"]["versions"][index]["schema"]["openAPIV3Schema"] = schema(&[&fragment], "", &maps);
            object["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
            object.as_object_mut().unwrap().remove("spec");
            object.as_object_mut().unwrap().extend(fragment.as_object().unwrap().clone());
            objects.push(object);
        }
        project.write("crd.yaml", crd.to_string()).run("validate").exits(0);
        for (from, to) in [(0, 1), (1, 0)] {
            let run = project.pipe(&objects[from].to_string(), &format!("convert --sample - --to v{} -o json", to + 1));
            assert_eq!(shown(run.exits(0).json()), objects[to], "{recipe}");
        }
    }
}
