//! Files as people save them.

use serde_json::{Value, json};

use crate::project::{CONFIG, CRD, LOOM, Project, Run, loom};

const CONVERT: &str = "convert --sample samples/loom.yaml --to v2 -o json";
const OTHER: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\n";

fn indented(text: &str) -> String {
    text.replace('\n', "\n  ")
}

fn as_json(text: &str) -> String {
    serde_json::to_string_pretty(&serde_saphyr::from_str::<Value>(text).expect("fixtures are YAML")).expect("JSON")
}

#[test]
fn every_way_of_saving_gives_the_clean_files_result() {
    type Save = fn(&str) -> Vec<u8>;
    let ways: [(&str, Save); 10] = [
        ("CRLF", |text| text.replace('\n', "\r\n").into()),
        ("BOM", |text| format!("\u{feff}{text}").into()),
        ("UTF-16", |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("JSON with tabs", |text| as_json(text).replace("  ", "\t").into()),
        ("comments", |text| format!("# größe\n{}", text.replace('\n', " # why\n")).into()),
        ("markers", |text| format!("---\n# nothing\n---\n{text}...\n---\n").into()),
        ("no final newline", |text| text.trim_end().into()),
        ("among others", |text| format!("{OTHER}---\n{text}---\n{OTHER}").into()),
        ("List", |text| {
            format!("apiVersion: v1\nkind: List\nitems:\n- {}\n- {}", indented(OTHER), indented(text)).into()
        }),
        ("exported", |text| {
            let added = "metadata:\n  uid: a1\n  resourceVersion: \"7\"\n  creationTimestamp: 2024-01-01T00:00:00Z\n  \
                managedFields:\n  - {manager: kubectl, fieldsV1: {\"f:spec\": {.: {}}}}\n";
            (text.replacen("metadata:\n", added, 1) + "status: {phase: Applied, lastSeen: 3}\n").into()
        }),
    ];
    for (way, save) in ways {
        let project = Project::empty();
        project.write("crd.yaml", save(CRD)).write("config.yaml", save(CONFIG)).write("samples/loom.yaml", save(LOOM));
        let run = project.run(CONVERT);
        assert_eq!(run.json()["spec"], json!({"widthCm": 90, "threads": [{"dye": "indigo"}]}), "{way}");
        assert_eq!(project.run("test -s samples -o json").exits(0).json()["summary"]["pass"], 2, "{way}");
    }
}

#[test]
fn a_config_finds_its_target_among_others_and_a_target_its_config() {
    let with_decoy = |text: &str| format!("{}---\n{text}", text.replace("looms", "reeds").replace("width", "gap"));
    for (file, text) in [("crd.yaml", CRD), ("config.yaml", CONFIG)] {
        let run = Project::looms().write(file, with_decoy(text)).run(CONVERT);
        assert_eq!((run.json()["spec"]["widthCm"].take(), run.stderr), (json!(90), String::new()));
    }
    let run = Project::looms().write("config.yaml", with_decoy(CONFIG)).convctl("validate -c config.yaml");
    run.exits(0).prints("config: reeds").prints("config: looms");
}

fn read(yaml: &str) -> Run {
    Project::looms().write("samples/loom.yaml", format!("{LOOM}  extra: {yaml}")).run(CONVERT)
}

/// The expected values are what `kubectl label --local -o json` 1.34 printed for the same text.
#[test]
fn yaml_means_what_it_means_to_kubectl() {
    for (yaml, expected) in [
        (
            "[y, N, yes, On, OFF, True, yEs, oN, 'yes']",
            json!([true, false, true, true, false, true, "yEs", "oN", "yes"]),
        ),
        ("[~, Null, nULL, =, <<, {a: }]", json!([null, null, "nULL", "=", "<<", {"a": null}])),
        ("[010, 08, 0o10, 0x1F, -0X1f, 0b11, +1, 1_000, 0_8, -0]", json!([8, 8, 8, 31, -31, 3, 1, 1000, 8, 0])),
        ("[1e3, 1.0, 1., .5, -.5, 09.5, 1_0.5, .5e3, 1e21]", json!([1000, 1, 1, 0.5, -0.5, 9.5, 10.5, 500, 1e21])),
        (
            "[_1, ._5, 1e, 0x, 0x1p4, 1e999, 1:30, +inf]",
            json!(["_1", "._5", "1e", "0x", "0x1p4", "1e999", "1:30", "+inf"]),
        ),
        ("[2001-01-01, 2001-01-01 01:00:00]", json!(["2001-01-01", "2001-01-01 01:00:00"])),
        ("[9223372036854775807, 9223372036854775808]", json!([i64::MAX, 2f64.powi(63)])),
        ("[!!str 1, !!int '1', !!bool 'yes', !!binary aGk=, !own 1, ! 1]", json!(["1", 1, true, "hi", "1", "1"])),
        ("{on: 1, 010: 2, 1.50: 3, 'y': 4}", json!({"true": 1, "8": 2, "1.5": 3, "y": 4})),
        ("{a: 1, <<: {a: 2, b: 2}, b: 3}", json!({"a": 2, "b": 3})),
        ("[&x {a: 1}, {<<: [*x, {a: 2, b: 2}]}, {'<<': *x}]", json!([{"a": 1}, {"a": 1, "b": 2}, {"<<": {"a": 1}}])),
        ("|\r\n    one\r\n    two\r\n", json!("one\ntwo\n")),
        ("|\n    no final newline", json!("no final newline\n")),
    ] {
        let run = read(yaml);
        assert_eq!((&run.json()["spec"]["extra"], run.stderr.as_str()), (&expected, ""), "{yaml}");
    }
    assert_eq!(read("{a: 1, a: 2}").tells("loom.yaml:9:17: `a` is repeated").json()["spec"]["extra"], json!({"a": 2}));
    for yaml in [".inf", "!!int a", "{~: 1}", "{{ .Values.name }}", "&a [*a]", "[1"] {
        read(yaml).exits(2).tells("samples/loom.yaml:");
    }
}

#[test]
fn objects_that_lack_a_separator_are_refused_and_not_merged() {
    let (project, line) = (Project::looms(), loom("v1", &json!({})).to_string() + "\n");
    for (input, place) in [(format!("{LOOM}{OTHER}"), "9:1"), (line.repeat(2), "2:1")] {
        for command in ["convert --all --to v2", "test --samples -"] {
            project.pipe(&input, command).exits(2).tells(&format!("standard input:{place}: a second object"));
        }
    }
}

#[test]
fn slips_in_a_targets_versions_are_named() {
    for (old, new, code, said) in [
        ("storage: false", "storage: true", 0, "2 versions have `storage: true`"),
        ("storage: true", "storage: false", 0, "0 versions have `storage: true`"),
        ("openAPIV3Schema", "openApiV3Schema", 1, "v1 has no schema.openAPIV3Schema"),
        ("name: v2", "name: v1", 2, "lists v1 twice"),
    ] {
        Project::looms().edit("crd.yaml", old, new).run("validate").exits(code).tells(said);
    }
}

#[test]
fn a_no_break_space_is_named() {
    Project::looms().edit("config.yaml", ": ", ":\u{a0}").run("validate").exits(2).tells("line 1 has a no-break space");
}

#[test]
fn json_escapes_are_read() {
    let text = loom("v1", &json!({"extra": "TREE"})).to_string().replace("TREE", r"\ud83c\udf32\/");
    assert_eq!(Project::looms().pipe(&text, "convert --to v2 -o json").json()["spec"]["extra"], "🌲/");
}

#[test]
fn printed_yaml_reads_back_as_the_same_value() {
    let texts = [
        "",
        " a ",
        "y",
        "No",
        "on",
        "~",
        "null",
        "010",
        "08",
        "0O7",
        "0X1f",
        "1_",
        "1__0",
        "1e3",
        "1_e3",
        "+_1",
        ".5",
        "-.inf",
        "1:30",
        "<<",
        "=",
        "- a",
        "a: b",
        "a #b",
        "a\n",
        "a\n\n",
        " a\nb",
        "a \nb",
        "\n",
        "a\r\nb",
        "\ta",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "---",
        "🌲",
        &"long words ".repeat(30),
    ];
    let keys: Value = texts.iter().map(|text| (*text, json!(text))).collect();
    let extra = json!([keys, texts[..], i64::MIN, 1e21, 1e-7, 0.1, null, {}, [], [[{}]]]);
    let project = Project::looms();
    let printed = project.pipe(&loom("v1", &json!({"extra": extra})).to_string(), "convert --to v2");
    assert_eq!(
        project.pipe(&printed.stdout, "convert --to v1 -o json").json()["spec"]["extra"],
        extra,
        "{}",
        printed.stdout
    );
}

#[test]
fn each_limit_is_named() {
    let level = |n: usize| format!("&a{n} [{}]", format!("*a{}, ", n - 1).repeat(10));
    let bomb = format!("[&a0 lol, {}]", (1..30).map(level).collect::<Vec<_>>().join(", "));
    read(&bomb).exits(2).tells("aliases expand past the limit of 8 MiB");

    let chain = (1..300).map(|n| format!("&a{n} [*a{}]", n - 1)).collect::<Vec<_>>().join(", ");
    for deep in ["[".repeat(100_000), format!("\n    {}", "- ".repeat(100_000)), format!("[&a0 x, {chain}]")] {
        read(&deep).exits(2).tells("nested past the limit of 200 levels");
    }
    read(&("[".repeat(190) + &"]".repeat(190))).exits(2).tells("128 levels");

    let project = Project::looms();
    project.write("config.yaml", vec![b'#'; (64 << 20) + 1]).run("validate").exits(2).tells("limit of 64 MiB");
    project.write("config.yaml", b"kind: \xff\xfe").run("validate").exits(2).tells("UTF-8");
}
