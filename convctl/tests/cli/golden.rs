//! `convctl test --record` and `--golden`.

use crate::project::{LOOM, Project};

const RECORD: &str = "test -s samples --record samples/golden";
const COMPARE: &str = "test -s samples --golden samples/golden -o json";

#[test]
fn a_changed_conversion_fails_until_it_is_recorded_again() {
    let project = Project::looms();
    project.write("samples/loom.yaml", format!("{LOOM}---\n{}", LOOM.replace("90", "120")));
    project.run(RECORD).exits(0);
    assert!(project.read("samples/golden/v2/loom.yaml").contains("widthCm: 90\n---\n"));
    assert_eq!(project.run(COMPARE).exits(0).json()["summary"]["samples"], 2, "recordings are not samples");

    project.edit("crd.yaml", "dye", "shade").edit("config.yaml", "dye", "shade");
    let changed = ["golden-mismatch spec.threads[0].dye", "golden-mismatch spec.threads[0].shade"];
    assert_eq!(project.run(COMPARE).exits(1).listed("issues"), [changed, changed].concat());
    project.run(RECORD).exits(0);
    project.run(COMPARE).exits(0);
}

#[test]
fn a_sample_without_a_recording_fails_and_a_recording_without_a_sample_is_removed() {
    let project = Project::looms();
    project.run(COMPARE).exits(2).tells("create it with --record");
    project.run(RECORD).exits(0);
    project.write("samples/loom.yaml", "").write("samples/renamed.yaml", LOOM);
    let run = project.run(COMPARE);
    assert_eq!(run.exits(1).tells("no sample gives").listed("issues"), ["golden-mismatch (recording)"]);
    project.run(RECORD).exits(0).tells("removed samples/golden/v2/loom.yaml");
    assert!(!project.path("samples/golden/v2/loom.yaml").exists());
}

#[test]
fn recording_touches_no_file_that_it_did_not_write() {
    let project = Project::looms();
    project.write("samples/golden/v2/mine.yaml", LOOM).run(RECORD).exits(0);
    project.write("samples/golden/v2/loom.yaml", LOOM).run(RECORD).exits(2).tells("is not a recording");
    assert_eq!(
        [project.read("samples/golden/v2/mine.yaml"), project.read("samples/golden/v2/loom.yaml")],
        [LOOM, LOOM]
    );
}
