use crate::project::Project;

#[test]
fn help_and_version_succeed() {
    let project = Project::empty();
    project.convctl("").exits(0).prints("validate");
    project.convctl("help test").exits(0).prints("--fuzz");
    assert_eq!(project.convctl("version").exits(0).stdout.trim(), env!("CARGO_PKG_VERSION"));
    for shell in ["bash", "zsh", "fish", "powershell"] {
        project.convctl(&format!("completion {shell}")).exits(0).prints("skip-identity");
    }
}

#[test]
fn a_command_that_cannot_run_exits_2_with_an_error_and_no_usage() {
    let project = Project::looms();
    for (arguments, said) in [
        ("validate", "--config"),
        ("validate -c config.yaml -o xml", "xml"),
        ("validate -c absent.yaml", "cannot read absent.yaml"),
        ("validate -c crd.yaml", "its first object's kind is CustomResourceDefinition"),
        ("validate -c config.yaml --crd crd.yaml --xrd crd.yaml", "cannot be used with"),
        ("validate -c config.yaml --xrd crd.yaml", "holds no CompositeResourceDefinition"),
        ("analyze -c config.yaml", "pass --crd FILE or --xrd FILE"),
        ("test -c config.yaml --crd crd.yaml", "--samples"),
        ("test -c config.yaml --crd crd.yaml --fuzz 1000001", "1000000"),
    ] {
        let run = project.convctl(arguments);
        run.exits(2).tells(said);
        assert!(run.stderr.starts_with("error: ") && !run.stderr.contains("Usage") && run.stdout.is_empty(), "{run:?}");
    }
}

#[test]
fn flags_are_read_as_a_go_program_reads_them() {
    let project = Project::looms();
    let paths = |flags: &str| {
        project.run(&format!("test -s samples -o table -o=json {flags}")).json()["summary"]["pathsTested"].take()
    };
    assert_eq!([paths("--skip-identity=false"), paths("--skip-identity=true"), paths("--skip-identity")], [2, 1, 1]);
    project.run("test -s samples --concurrency -1").exits(0);
    project.convctl("completion bash --no-descriptions").exits(0);
    project.run("test --samples samples/loom.yaml crd.yaml").exits(2).tells("crd.yaml belongs to no flag");
    project.run("validate stray").exits(0).tells("ignoring the argument `stray`");
}

#[test]
fn an_xrd_keeps_crossplanes_fields_and_converts_its_claims() {
    let project = Project::looms();
    let xrd =
        project.read("crd.yaml").replace("storage:", "referenceable:").replace("CustomResource", "CompositeResource");
    project.write("xrd.yaml", xrd.replace("apiextensions.k8s.io", "apiextensions.crossplane.io"));
    project.edit(
        "xrd.yaml",
        "  scope: Namespaced\n  names: {kind: Loom,",
        "  claimNames: {kind: Loom, plural: claims}\n  names: {kind: XLoom,",
    );
    project.convctl("validate -c config.yaml -x xrd.yaml").exits(2).tells("pass that with --crd");

    project.edit("config.yaml", "CRDConv", "XRDConv").edit("config.yaml", "targetCRD", "targetXRD");
    project.edit("samples/loom.yaml", "spec:\n", "spec:\n  compositionRef: {name: oak}\n");
    project.convctl("test -c config.yaml -x xrd.yaml -s samples --fuzz 20").exits(0).prints("XRD looms.weaving.test");
    let run = project.convctl("convert -c config.yaml -x xrd.yaml --sample samples/loom.yaml --all --to v2");
    run.exits(0).prints("compositionRef:\n    name: oak").prints("widthCm: 90");
}
