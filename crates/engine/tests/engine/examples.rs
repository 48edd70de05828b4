//! The CRDs that `examples/real-world` is for are other projects'. Each config is run here against small schemas with
//! just the fields that its rules name, from `examples.yaml`.

use conversion_engine::{Rules, analyze, check_structure};
use serde_json::Value;

use crate::fixture::{plan, versions, visible, widget, yaml};

/// Each config's file name and rules.
fn examples() -> Vec<(String, Rules)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/real-world");
    let files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    let read = |file: std::path::PathBuf| {
        let mut spec = yaml(&std::fs::read_to_string(&file).unwrap())["spec"].take();
        spec.as_object_mut().unwrap().remove("targetCRD").unwrap();
        let rules = serde_ignored::deserialize(&spec, |key| panic!("{}: unknown key {key}", file.display())).unwrap();
        (file.file_stem().unwrap().to_string_lossy().into_owned(), rules)
    };
    files.into_iter().map(read).collect()
}

#[test]
fn every_real_world_example_is_well_formed() {
    for (name, rules) in examples() {
        assert_eq!(check_structure(&rules), [], "{name}");
    }
}

#[test]
fn every_real_world_example_converts_its_objects_and_brings_them_back() {
    let (all, mut wrong) = (yaml(include_str!("examples.yaml")), Vec::new());
    for (name, rules) in examples() {
        let example = all.get(&name).unwrap_or_else(|| panic!("examples.yaml has nothing for {name}"));
        let mut schemas: Vec<(&str, &Value)> = vec![(&rules.hub_version, &example["schemas"][&rules.hub_version])];
        schemas.extend(rules.spokes.iter().map(|spoke| (&*spoke.version, &example["schemas"][&spoke.version])));
        let (plan, mut acted) = (plan(analyze(&rules, &versions(&schemas))), std::collections::BTreeSet::new());
        for row in example["objects"].as_array().unwrap() {
            let [from, to] = [0, 2].map(|column| format!("example.test/{}", row[column].as_str().unwrap()));
            let (object, expected) = (widget(&from, &row[1]), widget(&to, &row[3]));
            let there = plan.trace(&object, &to).unwrap();
            let back = plan.convert_value(&there.object, &from).unwrap();
            if (visible(&there.object), visible(&back)) != (expected, object) {
                wrong.push(format!("{name}: {row} gave {} and then {}", visible(&there.object), visible(&back)));
            }
            acted.extend(there.acted);
        }
        let all_rules =
            rules.spokes.iter().flat_map(|spoke| (0..spoke.rules.len()).map(|index| (spoke.version.clone(), index)));
        wrong.extend(
            all_rules.filter(|rule| !acted.contains(rule)).map(|rule| format!("{name}: no object uses {rule:?}")),
        );
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
