//! What analysis found, as a config's status lists it.

use conversion_api::status::{RuleResult, SpokeStatus};
use conversion_api::validation::ConfigVerdict;
use conversion_engine::{Finding, Severity, SpokeReport};

use crate::conditions::shorten;

/// A large schema can give thousands of findings, and a status must fit in etcd beside its spec.
const MAX_LISTED_FINDINGS: usize = 50;
const MAX_LISTED_FIELDS: usize = 200;
const MAX_FINDING_BYTES: usize = 1024;

/// Those that belong to no spoke.
pub fn general_warnings(verdict: &ConfigVerdict) -> Vec<String> {
    let is_reported = |version: &String| {
        verdict.analysis.iter().flat_map(|analysis| &analysis.spokes).any(|spoke| spoke.version == *version)
    };
    let general = verdict.findings().iter().filter(|finding| !finding.spoke.as_ref().is_some_and(is_reported));
    verdict.cautions.iter().map(ToString::to_string).chain(lines(general, Severity::Warning)).collect()
}

pub fn spoke_status(spoke: &SpokeReport, findings: &[Finding]) -> SpokeStatus {
    let of_spoke = || findings.iter().filter(|finding| finding.spoke.as_ref() == Some(&spoke.version));
    let first_fields = |fields: &[String]| fields.iter().take(MAX_LISTED_FIELDS).cloned().collect();
    let rule_results = spoke.rules.iter().map(|rule| {
        // Only the findings that the spoke lists, so that many rules cannot multiply the limit.
        let of_rule = |severity| {
            let listed = of_spoke().filter(|finding| finding.severity == severity).take(MAX_LISTED_FINDINGS);
            lines(listed.filter(|finding| finding.rule == Some(rule.index)), severity)
        };
        RuleResult {
            index: rule.index.try_into().unwrap_or(i32::MAX),
            strategy: rule.strategy,
            hub_paths: first_fields(&rule.hub_paths),
            spoke_paths: first_fields(&rule.spoke_paths),
            lossless: rule.lossless,
            errors: of_rule(Severity::Error),
            warnings: of_rule(Severity::Warning),
        }
    });
    SpokeStatus {
        version: spoke.version.clone(),
        lossless: spoke.lossless,
        fields_uncovered_hub: first_fields(&spoke.uncovered_hub),
        fields_uncovered_spoke: first_fields(&spoke.uncovered_spoke),
        rule_results: rule_results.collect(),
        errors: lines(of_spoke(), Severity::Error),
        warnings: lines(of_spoke(), Severity::Warning),
    }
}

fn lines<'a>(findings: impl Iterator<Item = &'a Finding>, severity: Severity) -> Vec<String> {
    let mut findings = findings.filter(|finding| finding.severity == severity);
    let listed =
        findings.by_ref().take(MAX_LISTED_FINDINGS).map(|finding| shorten(finding.to_string(), MAX_FINDING_BYTES));
    let mut lines: Vec<_> = listed.collect();
    lines.extend(Some(findings.count()).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more")));
    lines
}
