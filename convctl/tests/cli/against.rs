//! `test --against…` and `generate samples`.
#![expect(clippy::unwrap_used, reason = "helpers of tests")]

use std::sync::{Mutex, mpsc};

use serde_json::{Value, json};

use crate::project::{Project, items, loom};
use crate::sketch::{project, yaml};
use crate::webhook::Webhook;

fn renaming() -> Project {
    let specs = ["{colour: string, size: integer, room: string}", "{color: string, size: integer}"];
    let project = project(
        &specs,
        "{preservation: Annotations, spokes: [{version: v1, rules: [renames: {spec.color: spec.colour}]}]}",
    );
    project.sample("v1", &json!({"colour": "red", "size": 3, "room": "east"}));
    project
}

fn rename(mut object: Value, to: &str) -> Value {
    let (old, new) = if to == "v2" { ("colour", "color") } else { ("color", "colour") };
    if let Some(value) = object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove(old)) {
        object["spec"][new] = value;
    }
    object
}

/// It renames, and then changes `spec.size`.
fn with_size(change: fn(i64) -> Result<Option<i64>, String>) -> Webhook {
    Webhook::of(move |object, to| {
        let mut object = rename(object, to);
        if let Some(size) = object.get_mut("spec").and_then(|spec| spec.as_object_mut()?.remove("size")) {
            change(size.as_i64().unwrap())?.into_iter().for_each(|size| object["spec"]["size"] = size.into());
        }
        Ok(object)
    })
}

#[test]
fn agreement_passes_and_says_what_only_the_rules_keep() {
    let flags = with_size(|size| Ok(Some(size))).flags();
    let report = renaming().run(&format!("test --fuzz 40 -s samples -o json {flags}")).exits(0).json();
    assert_eq!((&report["compared"], &report["equal"]), (&json!(81), &json!(81)));
    assert_eq!(items(&report["lostByReference"]).map(|it| &it["field"]).collect::<Vec<_>>(), ["spec.room"]);
}

#[test]
fn disagreements_are_grouped_by_field_with_a_smallest_object() {
    let (project, flags) = (renaming(), with_size(|size| Ok(Some(size.max(2)))).flags());
    let report = project.run(&format!("test --fuzz 60 --version-pair v1:v2 -o json {flags}")).exits(1).json();
    let [found] = &report["disagreements"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!([&found["field"], &found["rules"], &found["reference"]], [&json!("spec.size"), &json!(1), &json!(2)]);
    assert_eq!(found["object"]["spec"], json!({"size": 1}));
    assert!(found["count"].as_u64() > Some(1));
    project.run(&format!("test --fuzz 60 -o junit {flags}")).exits(1).prints(r#"failures="2""#);
    project.run(&format!("test --fuzz 60 --ignore spec.size {flags}")).exits(0);
}

#[test]
fn a_zero_against_none_fails_unless_spelling_is_ignored() {
    let (project, flags) = (renaming(), with_size(|size| Ok(Some(size).filter(|it| *it != 0))).flags());
    project.sample("v1", &json!({"size": 0})).run(&format!("test -s samples {flags}")).exits(1).prints("SPELLING");
    project.run(&format!("test -s samples --ignore-spelling {flags}")).exits(0);
}

#[test]
fn refused_objects_are_counted_apart_and_some_must_be_compared() {
    let project = renaming();
    project.write("samples/wide.yaml", loom("v1", &json!({"size": 9})).to_string());
    let refusing = with_size(|size| if size == 9 { Err("too wide".into()) } else { Ok(Some(size)) });
    let panicking = with_size(|size| if size == 9 { Err("panic".into()) } else { Ok(Some(size)) });
    for webhook in [&refusing, &panicking] {
        let report = project.run(&format!("test -s samples -o json {}", webhook.flags())).exits(0).json();
        assert_eq!((&report["compared"], &report["refused"]), (&json!(1), &json!(1)));
    }
    project
        .run(&format!("test -s samples/wide.yaml {}", refusing.flags()))
        .exits(2)
        .tells("nothing was compared")
        .tells("too wide");
}

#[test]
fn a_field_that_only_a_stash_holds_is_named_with_its_objects() {
    let webhook = Webhook::of(|object, to| {
        let mut object = rename(object, to);
        let stash =
            object.pointer_mut("/metadata/annotations").and_then(|all| all.as_object_mut()?.remove("old.test/stash"));
        if let Some(text) = stash {
            object["spec"]["room"] = yaml(text.as_str().unwrap())["room"].take();
        }
        Ok(object)
    });
    let (project, mut stored) = (renaming(), loom("v2", &json!({})));
    stored["metadata"]["annotations"] = json!({"old.test/stash": r#"{"room":"east"}"#});
    let run =
        project.pipe(&stored.to_string(), &format!("test -s - --ignore metadata.annotations {}", webhook.flags()));
    run.exits(1).prints("spec.room (v2 -> v1)").prints("held only in the annotation old.test/stash of floor");
}

#[test]
fn a_command_and_a_folder_of_pairs_are_references() {
    let (project, webhook) = (renaming(), with_size(|size| Ok(Some(size + 1))));
    let relay = r#"while read -r line; do echo "$line" >&3; read -r line <&3; echo "$line"; done"#;
    let command = format!("bash -c 'exec 3<>/dev/tcp/127.0.0.1/{}; {relay}'", webhook.port);
    let run = project.convctl_and("test -c config.yaml --crd crd.yaml -s samples --against-command", &command);
    run.exits(1).prints("the rules give 1, and the reference 2");

    project.run("test --against-pairs samples").exits(2).tells("holds no pair");
    project.write("samples/new.yaml", loom("v2", &json!({"color": "red", "size": 3})).to_string());
    project.run("test --against-pairs samples --version-pair v1:v2").exits(0);
    project
        .edit("samples/new.yaml", "red", "blue")
        .run("test --against-pairs samples")
        .exits(1)
        .prints("spec.color (v1 -> v2)");
    project.run("test --against-pairs samples --ignore spce.color").tells("no version has spce.color");
    project.write("samples/twin.yaml", project.read("samples/new.yaml"));
    project.run("test --against-pairs samples").exits(2).tells("new.yaml and twin.yaml have the same name at v2");
}

#[test]
fn a_reference_that_refuses_a_whole_direction_proves_nothing_of_it() {
    let flags =
        Webhook::of(|object, to| if to == "v2" { Ok(rename(object, to)) } else { Err("no".to_owned()) }).flags();
    renaming().run(&format!("test --fuzz 20 {flags}")).exits(2).tells("nothing was compared from v2 to v1");
    renaming().run(&format!("test --fuzz 20 --version-pair v1:v2 {flags}")).exits(0);
}

#[test]
fn a_reference_that_hangs_dies_or_answers_nonsense_is_an_error_and_gives_no_rule() {
    let project = renaming();
    let check = |flags: &str, last: &str, said: &str| {
        for command in ["learn", "test -c config.yaml -s samples"] {
            let run = project.convctl_and(&format!("{command} --crd crd.yaml {flags}"), last);
            assert_eq!(run.exits(2).tells(said).stdout, "");
        }
    };
    for (command, said) in [
        ("sh -c 'echo out of yarn >&2'", "out of yarn"),
        ("cat", "has no `response`"),
        ("sh -c 'while read line; do echo hello; done'", "is not JSON"),
        ("cat /dev/zero", "over 64 MiB"),
        ("no-such-program; true", "cannot start `no-such-program;`"),
        ("'open", "not closed"),
    ] {
        check("--against-command", command, said);
    }
    check("--against-timeout 200ms --against-command", "sleep 600", "no answer in 200ms");

    let answering = |change: fn(&mut Value)| {
        Webhook::raw(move |review| {
            let mut objects = review["request"]["objects"].clone();
            objects
                .as_array_mut()?
                .iter_mut()
                .for_each(|it| it["apiVersion"] = review["request"]["desiredAPIVersion"].clone());
            let mut response =
                json!({"uid": review["request"]["uid"], "result": {"status": "Success"}, "convertedObjects": objects});
            change(&mut response);
            Some(json!({"response": response}).to_string())
        })
    };
    let (_open, never) = mpsc::channel::<String>();
    let never = Mutex::new(never);
    for (webhook, said) in [
        (answering(|it| it["uid"] = json!("other")), "not the request's"),
        (answering(|it| it["convertedObjects"] = json!([])), "objects with 0"),
        (answering(|it| it["convertedObjects"][0]["apiVersion"] = json!("v0")), r#"it gave "v0""#),
        (answering(|it| it["convertedObjects"][0]["metadata"]["name"] = json!("other")), r#"into "other""#),
        (Webhook::raw(|_| None), "check --against"),
        (Webhook::of(|_, _| Err("closed today".into())), "closed today"),
    ] {
        check(&webhook.flags(), "--quiet", said);
    }
    check(
        &Webhook::raw(move |_| never.lock().ok()?.recv().ok()).flags(),
        "--against-timeout=200ms",
        "no answer in 200ms",
    );
    check("--against-cluster", "--against=http://127.0.0.1:1", "not several");
}

#[test]
fn generated_samples_are_valid_and_the_same_for_a_seed() {
    let spec = "{range: {low: integer, high: integer, $required: [low, high], $x-kubernetes-validations: [{rule: self.low < self.high}]}}";
    let project = project(&[spec, spec], "{spokes: [{version: v1}]}");
    let generate =
        |flags: &str| project.convctl(&format!("generate samples --crd crd.yaml {flags}")).exits(0).stdout.clone();
    let printed = generate("--count 30 --version v1 -o json");
    let ranges: Vec<Value> = printed.lines().map(|line| yaml(line)["spec"]["range"].take()).collect();
    assert!(ranges.len() == 30 && ranges.iter().any(Value::is_object));
    assert!(ranges.iter().all(|it| it.is_null() || it["low"].as_i64() < it["high"].as_i64()), "{printed}");
    assert!(generate("") == generate("--seed 0") && generate("") != generate("--seed 1"));
    assert_eq!(generate("--count 3 --output-dir samples"), "");
    assert_eq!(project.run("test -s samples -o json").exits(0).json()["summary"]["samples"], 6);
}
