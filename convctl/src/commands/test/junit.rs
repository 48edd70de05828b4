//! The report for a CI system: one test case for each path.

use std::slice;
use std::time::Duration;

use super::report::{Issue, Outcome, PathReport, Report, SampleReport};
use crate::agreement::Agreement;
use crate::cluster::{Fleet, Member};

struct Suite {
    name: String,
    tests: usize,
    failures: usize,
    errors: usize,
    micros: u128,
    cases: String,
}

pub fn render(report: &Report) -> String {
    let name = format!("{} conversion test: {}", report.meta.resource_kind, report.meta.resource);
    document(&name, &[Suite::of(report, None)])
}

pub fn render_fleet(fleet: &Fleet<Report>) -> String {
    let suite = |Member { label, error, report }: &Member<Report>| match report {
        Some(report) => Suite::of(report, Some(label)),
        None => Suite::untested(label, error.as_deref().unwrap_or_default()),
    };
    document("convctl fleet", &fleet.clusters.iter().map(suite).collect::<Vec<_>>())
}

/// One case for each field on which the two disagree, or one that passes.
pub fn render_agreement(target: &str, agreement: &Agreement) -> String {
    let case = |name: &str, body: &str| {
        let (name, time) = (escape(name), seconds(0));
        format!("    <testcase name=\"{name}\" classname=\"convctl.against\" time=\"{time}\">{body}</testcase>\n")
    };
    let failed = agreement.disagreements.iter().map(|it| {
        let failure =
            format!(r#"<failure message="disagreement">{}</failure>"#, escape(&format!("{it}: {}", it.object)));
        case(&format!("{}: {}→{}", it.field, it.from, it.to), &failure)
    });
    let failures = agreement.disagreements.len();
    let cases = if failures == 0 { case(&agreement.to_string(), "") } else { failed.collect() };
    let suite = Suite { name: target.to_owned(), tests: failures.max(1), failures, errors: 0, micros: 0, cases };
    document(&format!("{target} against a reference"), &[suite])
}

fn document(name: &str, suites: &[Suite]) -> String {
    let attributes = |name: &str, suites: &[Suite]| {
        let sum = |counter: fn(&Suite) -> usize| suites.iter().map(counter).sum::<usize>();
        let (tests, failures, errors) = (sum(|it| it.tests), sum(|it| it.failures), sum(|it| it.errors));
        let time = seconds(suites.iter().map(|suite| suite.micros).sum());
        format!(r#"name="{}" tests="{tests}" failures="{failures}" errors="{errors}" time="{time}""#, escape(name))
    };
    let element = |suite: &Suite| {
        format!("  <testsuite {}>\n{}  </testsuite>\n", attributes(&suite.name, slice::from_ref(suite)), suite.cases)
    };
    let (root, body) = (attributes(name, suites), suites.iter().map(element).collect::<String>());
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {root}>\n{body}</testsuites>\n")
}

impl Suite {
    fn of(Report { meta, summary, samples, warnings, notices, .. }: &Report, cluster: Option<&str>) -> Self {
        let prefix = |separator: char| cluster.map(|label| format!("{label}{separator}")).unwrap_or_default();
        let class = escape(&format!("{}{}.{}", prefix('.'), meta.config, meta.hub_version));
        let cases = samples.iter().flat_map(|sample| sample.paths.iter().map(|path| case(sample, path, &class)));
        let warnings = [&Vec::from_iter(meta.sampled.map(|it| it.to_string())), &warnings[..], notices].concat();
        let notes =
            (!warnings.is_empty()).then(|| format!("    <system-out>{}</system-out>\n", escape(&warnings.join("; "))));
        Self {
            name: format!("{}{}/{}", prefix('/'), meta.resource_kind, meta.resource),
            tests: summary.paths_tested,
            failures: summary.unacknowledged_loss,
            errors: summary.errors,
            micros: meta.duration_ms * 1000,
            cases: cases.chain(notes).collect(),
        }
    }

    fn untested(cluster: &str, error: &str) -> Self {
        let (name, error, time) = (escape(cluster), escape(error), seconds(0));
        let cases = format!(
            r#"    <testcase name="{name}" classname="convctl.fleet" time="{time}">
      <error message="cluster error">{error}</error>
    </testcase>
"#
        );
        Self { name: cluster.to_owned(), tests: 1, failures: 0, errors: 1, micros: 0, cases }
    }
}

fn case(sample: &SampleReport, path: &PathReport, class: &str) -> String {
    let name = escape(&format!("{}: {}→{}", sample.file, path.from, path.to));
    let mut notes: Vec<&Issue> =
        [&sample.warnings, &path.warnings, &sample.notices, &path.notices].into_iter().flatten().collect();
    let mut children = match path.result {
        Outcome::Fail => element("failure", r#" message="unacknowledged loss""#, &path.issues),
        Outcome::Error => element("error", r#" message="conversion error""#, &path.issues),
        Outcome::Pass | Outcome::Loss => {
            notes.splice(..0, &path.issues);
            String::new()
        }
    };
    if !notes.is_empty() {
        children += &element("system-out", "", notes);
    }
    let end = if children.is_empty() { "" } else { "\n    " };
    let time = seconds(path.timing_micros);
    format!("    <testcase name=\"{name}\" classname=\"{class}\" time=\"{time}\">{children}{end}</testcase>\n")
}

fn element<'i>(name: &str, attributes: &str, issues: impl IntoIterator<Item = &'i Issue>) -> String {
    let line = |issue: &Issue| match &issue.object {
        Some(object) => escape(&format!("{issue}: {object}")),
        None => escape(&issue.to_string()),
    };
    format!("\n      <{name}{attributes}>{}</{name}>", issues.into_iter().map(line).collect::<Vec<_>>().join("\n"))
}

fn seconds(micros: u128) -> String {
    format!("{:.6}", Duration::from_micros(micros.try_into().unwrap_or(u64::MAX)).as_secs_f64())
}

/// XML 1.0 cannot hold most control characters, even as references.
fn escape(text: &str) -> String {
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
