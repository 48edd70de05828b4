//! `convert --in-place`. `STYLED_FILES` sets how many manifests the property tests write.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::{CONFIG, CRD, LOOM, Project, items};
use crate::sketch;
use crate::styles::{Node, Style};

const OLD: &str = "{width: integer, soak: string, weave: string, threads: [{color: string, ply: integer}], \
    motor: {volts: integer, make: string}, stain: string, frame: {wood: string, year: integer}, pedal: {foot: string}, \
    shafts: [{name: string, heddles: integer}], tags: [string], manual: string, extra: {$x-kubernetes-preserve-unknown-fields: true}}";
const NEW: &str = "{widthCm: integer, soakSeconds: integer, weave: string, threads: [{dye: string, ply: integer}], \
    drive: {volts: integer, make: string}, look: {finish: {stain: string, manual: string}}, wood: string, built: integer, \
    pedals: [{foot: string}], shafts: {$values: {heddles: integer}}, tags: string, extra: {$x-kubernetes-preserve-unknown-fields: true}}";
const RULES: &str = "
preservation: Annotations
spokes:
  - version: v1
    rules:
      - renames:
          spec.widthCm: spec.width
          spec.drive: spec.motor
          spec.look.finish.stain: spec.stain
          spec.look.finish.manual: spec.manual
          spec.wood: spec.frame.wood
          spec.built: spec.frame.year
      - duration: {hubPath: spec.soakSeconds, spokePath: spec.soak}
      - enumRemap: {path: spec.weave, mapping: [{hub: Twill, spoke: twill}]}
      - forEach: {hubItemsPath: spec.threads, spokeItemsPath: spec.threads, rules: [renames: {dye: color}]}
      - singletonArrayToObject: {hubPath: spec.pedals, spokePath: spec.pedal}
      - mapToArrayByKey: {hubPath: spec.shafts, spokePath: spec.shafts, keyField: name}
      - listSplit: {hubPath: spec.tags, spokePath: spec.tags, separator: ';'}
";

fn weaving() -> Project {
    sketch::project(&[OLD, NEW], RULES)
}

fn text(text: &'static str) -> Node {
    Node::Text([text; 2])
}

fn mapping<const N: usize>(entries: [(&'static str, Node); N]) -> Node {
    Node::Mapping(entries.into_iter().map(|(key, value)| ([key; 2], value)).collect())
}

fn anything(rng: &mut Rng, depth: u8) -> Node {
    let texts =
        ["plain", "two words", "a, b", "not # a comment", "first line\n# no comment\nsecond line\n", "shared", "größe"];
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => Node::Number([rng.i64(-5..500); 2]),
        1 | 2 => text(texts[rng.usize(..texts.len())]),
        3 => Node::List((0..rng.u8(..4)).map(|_| anything(rng, depth - 1)).collect()),
        _ => Node::Mapping(
            ["p", "q", "r"][..rng.usize(..4)].iter().map(|key| ([*key; 2], anything(rng, depth - 1))).collect(),
        ),
    }
}

/// Without `has_moves`, each field stays on its line.
fn loom(seed: u64, has_moves: bool) -> Node {
    let rng = &mut Rng::with_seed(seed);
    let thread = |color| Node::Mapping(vec![(["color", "dye"], text(color)), (["ply"; 2], Node::Number([2; 2]))]);
    let shaft = |name, heddles| mapping([("name", text(name)), ("heddles", Node::Number([heddles; 2]))]);
    let mut spec = vec![
        (["width", "widthCm"], Node::Number([90; 2])),
        (["weave"; 2], Node::Text(["twill", "Twill"])),
        (["threads"; 2], Node::List(vec![thread("indigo"), thread("madder root")])),
        (["motor", "drive"], mapping([("volts", Node::Number([230; 2])), ("make", text("Brunel"))])),
        (["extra"; 2], mapping([("a", anything(rng, 3)), ("b", anything(rng, 3))])),
    ];
    if has_moves {
        spec.extend([
            (["soak", "soakSeconds"], text("2m")),
            (["stain"; 2], text("walnut, dark")),
            (["manual"; 2], text("first line\n  second line\n")),
            (
                ["frame", ""],
                Node::Mapping(vec![(["wood"; 2], text("oak")), (["year", "built"], Node::Number([1921; 2]))]),
            ),
            (["pedal", "pedals"], mapping([("foot", text("left"))])),
            (["shafts"; 2], Node::List(vec![shaft("back", 80), shaft("front", 120)])),
            (["tags"; 2], Node::List(vec![text("old"), text("large")])),
        ]);
    }
    rng.shuffle(&mut spec);
    spec.truncate(rng.usize(1..=spec.len()));
    let api_version = Node::Text(["weaving.test/v1", "weaving.test/v2"]);
    let metadata = mapping([("name", text("floor")), ("labels", mapping([("room", text("attic"))]))]);
    mapping([
        ("apiVersion", api_version),
        ("kind", text("Loom")),
        ("metadata", metadata),
        ("spec", Node::Mapping(spec)),
    ])
}

/// Each file's text before and after.
fn converted(has_moves: bool) -> Vec<(u64, String, String)> {
    let (project, count) = (weaving(), std::env::var("STYLED_FILES").map_or(200, |it| it.parse().expect("a number")));
    let files =
        (0..count).map(|seed| (seed, format!("looms/{seed}.yaml"), Style::write(seed, 0, &loom(seed, has_moves))));
    let files: Vec<_> = files.collect();
    for (_, name, text) in &files {
        project.write(name, text);
    }
    let run = project.convctl("convert --to v2 --in-place .");
    let left = files.iter().filter(|(_, name, _)| run.stdout.contains(&format!("left alone {name}")));
    if let Some((_, name, text)) = left.min_by_key(|(_, _, text)| text.len()) {
        panic!("{text}\n{}", run.stdout.split_once(&format!("left alone {name}")).expect("it is named").1);
    }
    run.exits(0);
    files.into_iter().map(|(seed, name, text)| (seed, text, project.read(&name))).collect()
}

#[test]
fn in_any_style_only_the_keys_and_values_that_change_are_rewritten() {
    for (seed, before, after) in converted(false) {
        assert!(after == Style::write(seed, 1, &loom(seed, false)), "seed {seed}:\n{before}\nbecame\n{after}");
    }
}

fn object_in(text: &str) -> Value {
    serde_saphyr::from_multiple::<Value>(text)
        .unwrap_or_else(|error| panic!("{error}:\n{text}"))
        .remove(usize::from(text.contains("Other")))
}

#[test]
fn in_any_style_fields_move_with_their_comments_and_other_lines_stay() {
    let files = converted(true);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": files.iter().map(|it| object_in(&it.1)).collect::<Vec<_>>()});
    let plain = weaving().pipe(&list.to_string(), "convert --all --to v2 -o json").exits(0).json();
    let mut followed = 0;
    for ((seed, before, after), expected) in files.iter().zip(items(&plain["items"])) {
        let shown = format!("seed {seed}:\n{before}\nbecame\n{after}");
        assert_eq!(object_in(after)["spec"], expected["spec"], "{shown}");
        assert!(!after.contains("preserved"), "{shown}");
        assert_eq!(after.matches('\r').count() > 0, before.contains('\r'), "{shown}");
        assert!(!before.contains('\r') || after.matches('\r').count() == after.matches('\n').count(), "{shown}");
        let lines: Vec<&str> = after.lines().collect();
        for (comment, about) in before.lines().filter_map(|line| line.rsplit_once("# ")?.1.split_once(" of ")) {
            let at = lines.iter().position(|line| {
                line.ends_with(&format!("# {comment} of {about}")) || line.ends_with(&format!("# {comment} of"))
            });
            let at = at.unwrap_or_else(|| panic!("the comment {comment} is lost, {shown}"));
            let owner = lines[at..].iter().find(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
            // An item's name becomes its key.
            assert!(
                about == "name" || owner.is_some_and(|it| it.contains(about)),
                "the comment {comment} has strayed, {shown}"
            );
            followed += 1;
        }
        let outside = |text: &str| -> Vec<String> {
            let head =
                text.lines().take_while(|line| !line.contains("spec")).filter(|line| !line.contains("apiVersion"));
            head.chain(text.lines().skip_while(|line| *line != "# foot")).map(str::to_owned).collect()
        };
        assert_eq!(outside(before), outside(after), "{shown}");
        let ends = |text: &str| (text.starts_with('\u{feff}'), text.ends_with('\n'));
        assert_eq!(ends(before), ends(after), "{shown}");
    }
    assert!(followed > files.len());
}

const HEAD: &str = "apiVersion: weaving.test/v1\nkind: Loom\nmetadata: {name: floor}\n";

#[test]
fn what_moves_is_laid_out_as_a_person_would() {
    for (before, after) in [
        (
            "spec:\n  # Dark.\n  stain: 'walnut' # two coats\n  width: 0x5A\n",
            "spec:\n  look:\n    finish:\n      # Dark.\n      stain: 'walnut' # two coats\n  widthCm: 0x5A\n",
        ),
        (
            "spec:\n  # The frame.\n  frame: # old\n    year: 1921\n    # wood: ash\n  soak: \"2m\"\n",
            "spec:\n  # The frame.\n  # old\n  # wood: ash\n  built: 1921\n  soakSeconds: 120\n",
        ),
        (
            "spec:\n  threads:\n  - color: red\n  pedal:\n    foot: left # worn\n",
            "spec:\n  threads:\n  - dye: red\n  pedals:\n  - foot: left # worn\n",
        ),
        (
            "spec:\n  shafts:\n    # First.\n    - name: back\n      heddles: 80\n",
            "spec:\n  shafts:\n    # First.\n    back:\n      heddles: 80\n",
        ),
        (
            "spec:\n  threads:\n    - &red {color: red, ply: 2}\n    - *red\n    - <<: *red\n      ply: 3\n",
            "spec:\n  threads:\n    - &red {dye: red, ply: 2}\n    - *red\n    - <<: *red\n      ply: 3\n",
        ),
        (
            "spec: { stain: oak, weave: twill }\r\nstatus:\n",
            "spec: { look: { finish: { stain: oak } }, weave: Twill }\r\n",
        ),
    ] {
        let project = weaving();
        project.write("a.yaml", format!("{HEAD}{before}")).convctl("convert --to v2 --in-place a.yaml").exits(0);
        assert_eq!(project.read("a.yaml"), format!("{}{after}", HEAD.replace("v1", "v2")));
    }
}

#[test]
fn the_items_of_a_list_are_converted_and_the_file_keeps_its_mode_and_links() {
    let project = Project::looms();
    let list = |version: &str, key: &str| {
        let item = format!("- apiVersion: weaving.test/{version}\n  kind: Loom\n  spec:\n    {key}: 9 # cm\n");
        format!("apiVersion: v1\nkind: List\nitems:\n- {{apiVersion: v1, kind: Secret}}\n{item}")
    };
    fs::set_permissions(
        project.write("real.txt", list("v1", "width")).path("real.txt"),
        fs::Permissions::from_mode(0o640),
    )
    .unwrap();
    symlink("real.txt", project.path("link.yaml")).unwrap();
    project.run("convert --to v2 --in-place link.yaml").exits(0).prints("converted 1 object in 1 file to v2");
    assert_eq!(project.read("real.txt"), list("v2", "widthCm"));
    assert!(project.path("link.yaml").is_symlink());
    assert_eq!(fs::metadata(project.path("real.txt")).unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn embedded_yaml_keeps_its_lines_and_a_null_stays_where_it_can() {
    let new = "{plan: {$x-kubernetes-preserve-unknown-fields: true}, note: string}";
    let rules = "{preservation: Annotations, spokes: [{version: v1, rules: [embeddedDocument: {hubPath: spec.plan, spokePath: spec.draft}]}]}";
    let project = sketch::project(&["{draft: string, note: string, old: string}", new], rules);
    let lines = "    # Warp first.\n    warp: 'linen'  # strong\n\n    ends: [1, 2]\n  note: null\n";
    project.write("a.yaml", format!("{HEAD}spec:\n  draft: |- # Mine.\n{lines}  old: ~\n"));
    project.convctl("convert --to v2 --in-place .").exits(0).tells("dropped spec.old, which is null");
    assert_eq!(project.read("a.yaml"), format!("{}spec:\n  plan: # Mine.\n{lines}", HEAD.replace("v1", "v2")));
}

#[test]
fn check_and_diff_write_nothing() {
    let project = Project::looms();
    project.convctl("convert --to v2 --in-place --check samples").exits(1).prints("would convert samples/loom.yaml");
    project
        .convctl("convert --to v2 --in-place --diff samples")
        .exits(0)
        .prints("+++ b/samples/loom.yaml")
        .prints("-  width: 90\n+  widthCm: 90\n");
    assert_eq!(project.read("samples/loom.yaml"), LOOM);
    project.convctl("convert --to v2 --in-place samples").exits(0);
    project.convctl("convert --to v2 --in-place --check samples").exits(0).prints("0 objects");
    for (flags, said) in [
        ("--in-place", "needs the files"),
        ("--check -c config.yaml", "need --in-place"),
        ("--in-place . --all", "--all"),
    ] {
        project.convctl(&format!("convert --to v2 {flags}")).exits(2).tells(said);
    }
    project.convctl("convert --to v9 --in-place .").exits(2).tells("no version `v9`");
}

#[test]
fn a_file_is_left_alone_if_a_value_would_be_lost_unless_that_is_accepted() {
    for (field, said) in [
        ("note: worn", "spec.note: v1 cannot hold it"),
        ("note: ''", "spec.note: v1 cannot hold it"),
        ("nose: 1", "its own version, v2, does not declare it"),
    ] {
        let (project, head) = (Project::looms(), HEAD.replace("v1", "v2"));
        let text = format!("{head}spec:\n  widthCm: 9\n---\n{head}spec:\n  {field} # why\n  widthCm: 8\n");
        project.edit("config.yaml", "  hubVersion", "  preservation: Annotations\n  hubVersion").write("a.yaml", &text);
        project
            .convctl("convert --to v1 --in-place .")
            .exits(1)
            .prints("left alone a.yaml\n  a.yaml:11:3")
            .prints(said);
        assert_eq!(project.read("a.yaml"), text);
        project.convctl("convert --to v1 --in-place . --accept-loss").exits(0).tells(said);
        assert_eq!(project.read("a.yaml"), format!("{HEAD}spec:\n  width: 9\n---\n{HEAD}spec:\n  # why\n  width: 8\n"));
    }
}

#[test]
fn a_lost_order_can_be_accepted_without_accepting_lost_values() {
    let project = crate::sketch::project(
        &["{yarns: [{name: string, ply: integer}], note: string}", "{yarns: {$values: {ply: integer}}}"],
        "{preservation: Annotations, spokes: [{version: v1, rules: [
            mapToArrayByKey: {hubPath: spec.yarns, spokePath: spec.yarns, keyField: name}]}]}",
    );
    let text = format!("{HEAD}spec:\n  yarns:\n    - {{name: wool, ply: 2}}\n    - {{name: flax, ply: 1}}\n");
    let noted = format!("{text}  note: worn\n");
    project.write("a.yaml", &text).write("b.yaml", &noted);
    project
        .convctl("convert --to v2 --in-place .")
        .exits(1)
        .prints("its items; change it, or pass --accept-loss=order");
    assert_eq!(project.read("a.yaml"), text);

    project.convctl("convert --to v2 --in-place --accept-loss=order .").exits(1).prints("spec.note: v2 cannot hold it");
    assert!(project.read("a.yaml").contains("wool:"));
    assert_eq!(project.read("b.yaml"), noted);
    project.convctl("convert --to v2 --in-place --accept-loss .").exits(0).tells("the order of its items");
}

#[test]
fn a_false_or_empty_value_is_seen_to_be_lost_from_a_list_that_changes_its_order() {
    for keywords in ["", ", $x-kubernetes-list-type: map, $x-kubernetes-list-map-keys: [name]"] {
        let list = format!("{{yarns: {{$items: {{name: string, ply: integer, dyed: boolean}}{keywords}}}}}");
        let project = crate::sketch::project(
            &[&list, "{yarns: {$values: {ply: integer}}}"],
            "{preservation: Annotations, spokes: [{version: v1, rules: [
                mapToArrayByKey: {hubPath: spec.yarns, spokePath: spec.yarns, keyField: name}]}]}",
        );
        let text = format!("{HEAD}spec:\n  yarns:\n    - {{name: wool, dyed: false}}\n    - {{name: flax, ply: 1}}\n");
        project.write("a.yaml", &text);
        project.convctl("convert --to v2 --in-place --accept-loss=order .").exits(1).prints("dyed: v2 cannot hold it");
        assert_eq!(project.read("a.yaml"), text);
    }
}

#[test]
fn a_file_that_cannot_be_kept_is_named_and_the_others_are_converted() {
    let utf16: Vec<u8> = "\u{feff}".encode_utf16().chain(LOOM.encode_utf16()).flat_map(u16::to_le_bytes).collect();
    for (content, said) in [
        (format!("{HEAD}spec:\n  threads: &t [color: red]\n  extra: *t\n").into_bytes(), "cannot be edited"),
        (
            format!("{HEAD}spec:\n  threads: &t [{{color: red}}]\n  extra: *t\n").into_bytes(),
            "spec.extra[0].color would get a wrong value",
        ),
        (format!("{HEAD}spec:\n  ? width\n  : 9\n").into_bytes(), "cannot be edited"),
        (format!("{HEAD}spec:\n  width: 9\n  width: 8\n").into_bytes(), "`width` is repeated"),
        (format!("{HEAD}spec: [\n").into_bytes(), "a.yaml:"),
        (HEAD.replace("v1", "v0").into_bytes(), "no version `v0`"),
        (utf16, "not in UTF-8"),
        ([LOOM.as_bytes(), b"# gr\xf6\xdfe\n"].concat(), "cannot read a.yaml"),
        (b"{apiVersion: weaving.test/v1, kind: LoomList, items: [spec: {}]}".to_vec(), "has no apiVersion and kind"),
    ] {
        let project = Project::looms();
        project
            .write("a.yaml", &content)
            .convctl("convert --to v2 --in-place .")
            .exits(1)
            .prints("left alone a.yaml")
            .prints(said);
        assert_eq!(fs::read(project.path("a.yaml")).unwrap(), content);
        assert!(project.read("samples/loom.yaml").contains("widthCm"));
    }
}

#[test]
fn patches_and_templates_that_name_the_old_version_are_listed_and_not_touched() {
    let project = Project::empty();
    let files = [
        (
            "app/prod/kustomization.yaml",
            "patches:\n  - path: ../wider.yaml\n  - target: {kind: Loom, version: v1}\n    path: ops.yaml\n".to_owned(),
        ),
        ("app/test/kustomization.yaml", "patches:\n  - target: {kind: Loom}\n    path: ops.yaml\n".to_owned()),
        ("app/wider.yaml", LOOM.to_owned()),
        ("app/chart/templates/loom.yaml", LOOM.replace("floor", "\"{{ .Release.Name }}\"")),
        ("app/loom.yaml.j2", LOOM.to_owned()),
        ("app/other.yaml", format!("{{{{- if .on }}}}\n{LOOM}{{{{- end }}}}\n")),
        ("app/owner.yaml", "kind: Job\nowner: {apiVersion: weaving.test/v1, kind: Loom}\n".to_owned()),
        ("app/build/loom.yaml", LOOM.to_owned()),
    ];
    project
        .write("api/crd.yaml", CRD)
        .write("api/config.yaml", CONFIG)
        .write("app/.gitignore", "build/\n")
        .write("app/loom.yaml", LOOM);
    for (name, text) in &files {
        project.write(name, text);
    }
    assert_eq!(
        project.convctl("convert --to v2 --in-place app").exits(0).stdout,
        "converted app/loom.yaml
app/chart/templates/loom.yaml:1: a template still names weaving.test/v1
app/loom.yaml.j2:1: a template still names weaving.test/v1
app/other.yaml:2: a template still names weaving.test/v1
app/owner.yaml:2: a value still names weaving.test/v1
app/prod/kustomization.yaml:3: a Kustomize patch still names v1
app/test/kustomization.yaml:2: a Kustomize patch still names Loom of any version, and may use its old fields
app/wider.yaml:1: a Kustomize patch still names weaving.test/v1
SUMMARY: converted 1 object in 1 file to v2; 0 files left alone
"
    );
    for (name, text) in &files {
        assert_eq!(project.read(name), *text);
    }
}

#[test]
fn an_item_that_has_only_its_key_takes_its_comment_into_a_map() {
    let shafts = json!({"hubPath": "spec.shafts", "spokePath": "spec.shafts", "keyField": "name"});
    let item = |fields: Value| json!({"type": "object", "properties": fields});
    let map = json!({"type": "object", "additionalProperties": item(json!({"up": {"type": "boolean"}}))});
    let list = json!({"type": "array", "items": item(json!({"name": {"type": "string"}, "up": {"type": "boolean"}}))});
    let config = crate::project::preserving(&json!([{"arrayToMapByKey": shafts}]));
    let project = Project::with(&[json!({"shafts": map}), json!({"shafts": list})], config);
    let head = "apiVersion: weaving.test/v2\nkind: Loom\nmetadata: {name: floor}\nspec:\n  shafts:\n";
    project
        .write("loom.yaml", format!("{head}    # first\n    - name: a\n    # second\n    - name: b\n      up: true\n"));
    project.run("convert --to v1 --in-place loom.yaml").exits(0);
    let expected = "    # first\n    a: {}\n    # second\n    b:\n      up: true\n";
    assert_eq!(project.read("loom.yaml"), head.replace("v2", "v1") + expected);
}

#[test]
fn a_valid_manifest_is_not_replaced_by_one_that_would_be_refused() {
    let fields = [json!({"width": {"type": "integer", "minimum": 5}}), json!({"width": {"type": "integer"}})];
    let project = Project::with(&fields, crate::project::preserving(&json!([])));
    let before = project.sample("v2", &json!({"width": 1})).read("samples/loom.yaml");
    project.run("convert --to v1 --sample samples/loom.yaml").exits(0).tells("v1 will refuse it");
    project.run("convert --to v1 --in-place samples").exits(1).prints("v1 will refuse it");
    assert_eq!(project.read("samples/loom.yaml"), before);
}
