//! `hidden` and `accept`, and what a plan and a revision make of them.

use conversion_engine::{Analysis, Code, Rules, Severity};
use serde_json::{Value, json};

use crate::fixture::{Pair, yaml};

fn analysed(description: &str, hidden: &str) -> Analysis {
    let mut pair = Pair::of(&yaml(description)).preserving();
    pair.rules.spokes[0].hidden = serde_json::from_value(yaml(hidden)).unwrap();
    pair.analyze()
}

fn found(analysis: &Analysis, codes: &[Code]) -> Vec<String> {
    let wanted = analysis.findings.iter().filter(|finding| codes.contains(&finding.code));
    wanted.map(|it| format!("{} {}", it.code, it.path.as_ref().unwrap_or(&it.at))).collect()
}

#[test]
fn the_outermost_fields_that_go_nowhere_are_hidden() {
    for (description, hidden) in [
        (
            "{hub: {a: {b: string, c: string}, l: [{x: string, y: string}]}, spoke: {l: [{x: string}], z: string}}",
            "{hub: [spec.a, 'spec.l[].y'], spoke: [spec.z]}",
        ),
        (
            "{hub: {a: {b: string, c: {d: string}}}, spoke: {b: string}, rules: [{renames: {spec.a.b: spec.b}}]}",
            "{hub: [spec.a.c]}",
        ),
        (
            "{hub: {a: {b: string, c: string}}, spoke: {z: {b: string}}, rules: [{renames: {spec.a: spec.z}}]}",
            "{hub: [spec.a.c]}",
        ),
        ("{hub: {a: string}, spoke: {a: boolean}}", "{hub: [spec.a], spoke: [spec.a]}"),
        ("{hub: {a: intOrString}, spoke: {a: string}}", "{}"),
        (
            "{hub: {a: string}, spoke: {}, rules: [{constant: {path: spec.a, existsOn: Hub, value: x}}]}",
            "{hub: [spec.a]}",
        ),
        (
            "{hub: {a: {k: string, o: string}}, spoke: {a: string}, rules: [{objectToScalar: {hubPath: spec.a, spokePath: spec.a, key: k}}]}",
            "{hub: [spec.a.o]}",
        ),
        (
            "{hub: {r: {name: string}}, spoke: {r: {name: string, namespace: string}}, rules: [{reference: {hubPath: spec.r, spokePath: spec.r}}]}",
            "{spoke: [spec.r.namespace]}",
        ),
        (
            "{hub: {a: string}, spoke: {a: string, old: string}, rules: [{fill: {paths: [spec.a], existsOn: Hub, from: spec.old}}]}",
            "{}",
        ),
    ] {
        assert_eq!(json!(analysed(description, "null").spokes[0].hidden), yaml(hidden), "{description}");
        let codes = [Code::UnlistedHiddenField, Code::NothingHidden];
        assert_eq!(found(&analysed(description, hidden), &codes), [""; 0], "{description}");
    }
}

#[test]
fn a_list_that_differs_from_what_is_hidden_is_a_warning_even_when_strict() {
    let description = "{hub: {a: {b: string, c: string}, l: [{x: string}], kept: string}, spoke: {kept: string}, config: {strict: true}}";
    for (hidden, expected) in [
        ("{}", vec!["UnlistedHiddenField spec.a", "UnlistedHiddenField spec.l"]),
        ("{hub: [spec]}", vec![]),
        ("{hub: [spec.a.b, spec.l]}", vec!["UnlistedHiddenField spec.a.c"]),
        (
            "{hub: [spec.a, spec.l, spec.kept, spec.gone, 'a[0]'], spoke: [spec.a]}",
            vec!["NothingHidden spec.kept", "NothingHidden spec.gone", "NothingHidden a[0]", "NothingHidden spec.a"],
        ),
        ("{hub: [spec.a, 'spec.l[].x']}", vec!["UnlistedHiddenField spec.l", "NothingHidden spec.l[].x"]),
    ] {
        let analysis = analysed(description, hidden);
        assert_eq!(found(&analysis, &[Code::UnlistedHiddenField, Code::NothingHidden]), expected, "{hidden}");
        assert!(analysis.plan.is_some());
    }
}

fn accepting(accept: &str) -> Analysis {
    let short = "{$type: string, $maxLength: 3}";
    let description = format!(
        "{{hub: {{a: {short}, b: {short}, c: string}}, spoke: {{a: string, b: string}}, config: {{strict: true, accept: {accept}}}}}"
    );
    Pair::of(&yaml(&description)).analyze()
}

#[test]
fn accept_takes_single_warnings_and_never_an_error() {
    let codes = [Code::RejectedValue, Code::UncoveredField, Code::NothingAccepted];
    let analysis = accepting("[{code: RejectedValue, path: 'spec[\"a\"]', reason: r}]");
    assert_eq!(found(&analysis, &codes), ["RejectedValue spec.b", "UncoveredField spec.c"]);
    assert_eq!(analysis.accepted.len(), 1);

    let analysis = accepting(
        "[{code: RejectedValue, paths: [spec.a, spec.b, spec], reason: r}, {code: UncoveredField, path: spec.c, reason: r},
          {code: RejectedValue, reason: r}, {code: Rejected, reason: r},
          {code: RejectedResult, paths: [spec.c, spec.gone], reason: r}]",
    );
    let unused = ["0/paths/2", "1", "2", "3", "4/paths/1"].map(|at| format!("NothingAccepted /accept/{at}"));
    assert_eq!(found(&analysis, &codes)[1..], unused);
    assert_eq!(analysis.errors().map(|error| error.code).collect::<Vec<_>>(), [Code::UncoveredField]);
    assert!(analysis.findings.iter().any(|it| it.severity == Severity::Warning && it.remedy.contains("RejectedValue")));
}

#[test]
fn accepting_lossy_storage_does_not_hide_it_from_a_migration() {
    let rules = "[{delete: {path: spec.a, existsOn: Hub}, acknowledgeLossy: true}]";
    let mut pair = Pair::of(&yaml(&format!(
        "{{hub: {{a: string}}, spoke: {{}}, rules: {rules}, config: {{accept: [{{code: LossyStorage, reason: r}}]}}}}"
    )));
    pair.schemas.storage_version = "v1".into();
    let analysis = pair.analyze();
    assert!(analysis.findings.is_empty() && analysis.lossy_storage().is_some());
}

fn rules(list: &str) -> Rules {
    serde_json::from_value(json!({"hubVersion": "v2", "spokes": [{"version": "v1", "rules": yaml(list)}]})).unwrap()
}

#[test]
fn only_what_an_earlier_engine_would_misread_raises_the_language_version() {
    let nested = |rule: &str| {
        format!(
            "[{{switch: {{cases: [{{rules: [{{forEach: {{hubItemsPath: a, spokeItemsPath: a, rules: [{rule}]}}}}]}}]}}}}]"
        )
    };
    for (version, rule) in [
        (1, "{duration: {hubPath: a, spokePath: b, unit: Seconds}}"),
        (2, "{duration: {hubPath: a, spokePath: b, unit: Hours}}"),
        (2, "{quantity: {hubPath: a, spokePath: b, onFraction: Round}}"),
        (1, "{reference: {hubPath: a, spokePath: b, versions: {apps: v1}}}"),
        (2, "{reference: {hubPath: a, spokePath: b, versions: {'*': v1}}}"),
        (1, "{fill: {paths: [metadata.labels.a], existsOn: Hub, value: a, createParents: true}}"),
        (2, "{fill: {paths: [metadata.labels.a], existsOn: Hub, value: a}}"),
        (2, "{fromLabel: {spokePath: a, key: k, serialization: Presence}}"),
        (2, "{renames: {a: b}}"),
        (2, "{omitEmpty: {existsOn: Hub}}"),
    ] {
        assert_eq!(
            [format!("[{rule}]"), nested(rule)].map(|list| rules(&list).language_version()),
            [version; 2],
            "{rule}"
        );
    }
}

#[test]
fn the_short_form_is_stored_as_the_long_one_and_a_literal_is_left_alone() {
    let list = |named: &str| {
        let constant = format!("{{{named} constant: {{path: a, existsOn: Hub, value: {{rules: [{{fill: 1}}]}}}}}}");
        format!(
            "[{{branchMap: {{hubPath: a, spokePath: a, branches: [{{hubBranch: b, spokeBranch: b, rules: [{constant}]}}]}}}}]"
        )
    };
    let stored: Value = json!(rules(&list("")));
    assert_eq!(stored, json!(rules(&list("strategy: Constant,"))));
    assert_eq!(stored.to_string().matches("strategy").count(), 2);
}
