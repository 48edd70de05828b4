//! Rules and schemas in; findings, verdicts and a plan out.

mod accept;
mod claims;
mod conditions;
mod constraints;
mod coverage;
mod draft;
mod facts;
mod field_map;
mod fields;
mod hidden;
mod limits;
mod list_keys;
mod lowering;
mod nesting;
mod partial;
mod passing;
mod reliance;
mod report;
mod routes;
mod strategies;
mod structure;
mod verdicts;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

pub(crate) use claims::Use;
pub(crate) use coverage::Depth;
pub use field_map::Destination;
pub(crate) use fields::Field;
use limits::MAX_SCHEMA_DEPTH;
pub(crate) use limits::{MAX_KEYS, is_deeper_than};
pub(crate) use lowering::Lowering;
pub use report::{Analysis, Lossless, RuleReport, SpokeReport};
use routes::{kept_in_storage, lossless_from_hub, lossy_storage, preserved_elsewhere};
use serde_json::json;
pub use structure::check_structure;

use crate::budget::{self, Allowance};
use crate::finding::{Code, Finding, Level, Note, Place, Severity, suggest};
use crate::json::Standard;
use crate::language::Rules;
use crate::path::Path;
use crate::plan::{Plan, Preserving, Version, digest};
use crate::schema::{ClaimKinds, KnownDefaults, Reserved, Schema, Schemas};
use crate::side::Pair;

/// Checks rules against schemas, reporting every problem that it finds.
pub fn analyze(rules: &Rules, schemas: &Schemas) -> Analysis {
    let ((analysis, plan), shortage) = budget::within(&mut { Allowance::CONFIG }, || compile(rules, schemas));
    if shortage.is_none() {
        return with_plan_if_valid(analysis, plan);
    }
    // What was found after the work ran out may be wrong. The limits of one spoke say more, where one was passed.
    let limits = analysis.findings.into_iter().filter(|finding| finding.code == Code::LimitExceeded);
    Analysis::fatal(limits.chain([over_budget(Level::Error)]).collect())
}

/// [`analyze`] for rules that are in use already. They go on working despite the errors that an earlier release did
/// not look for, so those are warnings: the budget for a config, a call that fails, and a reserved field.
pub fn analyze_wired(rules: &Rules, schemas: &Schemas) -> Analysis {
    let mut allowance = Allowance::UNLIMITED;
    let ((mut analysis, plan), _) = budget::within(&mut allowance, || compile(rules, schemas));
    for finding in analysis.findings.iter_mut().filter(|it| matches!(it.code, Code::FailingCall | Code::ReservedField))
    {
        finding.severity = Severity::Warning;
    }
    let is_over = Allowance::UNLIMITED.work - allowance.work > Allowance::CONFIG.work;
    analysis.findings.extend(is_over.then(|| over_budget(Level::Warning)));
    with_plan_if_valid(analysis, plan)
}

fn over_budget(level: Level) -> Finding {
    let message = format!("compiling the config takes over {} units of work", Allowance::CONFIG.work);
    let remedy = "use fewer or smaller patterns, templates and expressions, and include rule sets in fewer places";
    Note::new(level, Code::OverBudget, message, remedy).at(&Place::default(), false)
}

fn with_plan_if_valid(mut analysis: Analysis, plan: Option<Plan>) -> Analysis {
    analysis.plan = plan.filter(|_| analysis.errors().next().is_none());
    analysis
}

/// The plan for rules that were checked against other schemas than the live ones.
///
/// It is compiled against the live schemas if they allow, and otherwise against the checked ones. Either way a
/// newly declared field that has no place in the destination is preserved or, on the way to storage, refused.
/// `None` if the rules fit neither.
pub fn plan_for_live(rules: &Rules, checked: &Schemas, live: &Schemas) -> Option<Plan> {
    analyze_wired(rules, &live.marked_against(checked)).plan.or_else(|| {
        // A later release may find flaws that the one which checked the rules did not.
        analyze_wired(&Rules { strict: false, ..rules.clone() }, checked).plan?;
        let mut plan = compile(rules, &checked.extended_by(live)).1?;
        note_removed_fields(&mut plan, checked, live);
        Some(plan)
    })
}

/// The apiserver prunes what a rule writes to a field that the live schema has lost, so that must be kept too.
fn note_removed_fields(plan: &mut Plan, checked: &Schemas, live: &Schemas) {
    let Some(preserving) = &mut plan.preserving else { return };
    for version in &mut plan.versions {
        if let Some((checked, live)) = checked.version(&version.name).zip(live.version(&version.name)) {
            let [checked, live] = [checked, live].map(|version| Schema::parse_root(&version.schema));
            checked.find_lacking(&live, &Path::default(), &mut version.removed);
        }
    }
    if plan.versions.iter().any(|version| !version.removed.is_empty()) {
        // Mending the schema must not bring back the stamp that these entries were made under.
        preserving.stamps.iter_mut().for_each(|stamp| *stamp = digest(stamp));
    }
}

/// The plan is whatever could be compiled, errors notwithstanding.
fn compile(rules: &Rules, schemas: &Schemas) -> (Analysis, Option<Plan>) {
    let rules = &rules.in_standard_spelling();
    let mut findings = structure::all_findings(rules);
    findings.extend(check_schemas(rules, schemas));
    let mut accepted = accept::set_aside(rules, &mut findings);
    if findings.iter().any(Finding::is_error) {
        return (Analysis::fatal(findings), None);
    }
    let keyed = list_keys::marked(rules, schemas, &mut findings);
    let (mut spokes, versions) = lower(rules, &keyed, &mut findings);
    let mut plan = versions.map(|versions| Plan {
        versions,
        storage: schemas.storage_version.clone(),
        preserving: None,
        claim_kinds: None,
    });
    if let Some(plan) = &mut plan {
        findings.extend(lossy_storage(plan, rules.preservation.is_on()));
        findings.extend(kept_in_storage(plan));
        findings.extend(preserved_elsewhere(plan, rules.strict));
        for report in &mut spokes {
            report.lossless = lossless_from_hub(plan, &report.version);
        }
        if rules.preservation.is_on() {
            let own: Vec<_> = plan.versions.iter().map(|version| &version.schema).collect();
            let views = own.iter().map(|schema| schema.with_foreign_defaults(&own)).collect();
            passing::let_shared_fields_pass(plan, &keyed, |widened| lower(rules, widened, &mut Vec::new()).1);
            plan.preserving = Some(Preserving {
                declared: schemas.versions.iter().map(|version| version.name.clone()).collect(),
                stamps: stamps(rules, schemas),
                is_guarded: rules.preservation == crate::language::Preservation::Guarded,
                views,
                defaults: KnownDefaults::of(plan.versions.iter().map(|version| &*version.schema)),
            });
        } else {
            // Only preservation looks at them again, and they are most of a plan's memory.
            for version in &mut plan.versions {
                version.schema = Arc::clone(Schema::anything());
            }
        }
        if let Some(kinds) = ClaimKinds::of(schemas) {
            let named_paths = |spoke: &SpokeReport| {
                let paths = spoke.rules.iter().flat_map(|rule| rule.hub_paths.iter().chain(&rule.spoke_paths));
                paths.filter_map(|path| Path::parse(path).ok()).collect()
            };
            plan.follow_references(kinds, spokes.iter().map(named_paths));
        }
    }
    let mut seen = HashSet::new();
    findings.retain(|finding| seen.insert(finding.clone()));
    accepted.extend(accept::set_aside(rules, &mut findings));
    findings.extend(accept::find_unused(rules, schemas, &accepted, &findings));
    (Analysis { findings, accepted, spokes, plan: None }, plan)
}

/// Lowers every spoke. There are no versions if the target lacks one of them.
fn lower(rules: &Rules, schemas: &Schemas, findings: &mut Vec<Finding>) -> (Vec<SpokeReport>, Option<Vec<Version>>) {
    let version = |name: &str| {
        let schema = Arc::new(Schema::parse_root(&schemas.version(name)?.schema));
        Some(Version { name: name.to_owned(), schema, link: None, passing: Vec::new(), removed: Vec::new() })
    };
    let names = || [&rules.hub_version].into_iter().chain(rules.spokes.iter().map(|spoke| &spoke.version));
    let mut versions: Vec<Option<Version>> = names().map(|name| version(name)).collect();
    let mut usable = HashMap::new();
    for version in versions.iter().flatten() {
        version.schema.find_unusable_patterns(&Path::default(), &mut usable, &mut |path| {
            let message =
                format!("the pattern of {path} in {} cannot be run, so any text passes it here", version.name);
            let note = Note::warning(Code::UnusablePattern, message, "correct it, or repeat less in it");
            findings.push(note.about(path).at(&Place::default(), false));
        });
    }
    let mut spokes = Vec::new();
    for (index, spoke) in rules.spokes.iter().enumerate() {
        let place = Place::of_spoke(index, &spoke.version);
        let against = names().position(|name| name == rules.counterpart(spoke)).unwrap_or_default();
        let Some(ends) = Pair::new(versions[against].as_ref(), versions[index + 1].as_ref()).both() else {
            if versions[index + 1].is_none() {
                findings
                    .push(unknown_version(&spoke.version, rules, schemas).at(&place.below("version"), rules.strict));
            }
            spokes.push(SpokeReport::unknown(&spoke.version));
            continue;
        };
        let (report, found, directions) = Lowering::lower_spoke(rules, spoke, &place, ends);
        findings.extend(found);
        spokes.push(report);
        if let Some(version) = &mut versions[index + 1] {
            version.link = Some((against, directions));
        }
    }
    (spokes, versions.into_iter().collect())
}

fn check_schemas(rules: &Rules, schemas: &Schemas) -> Vec<Finding> {
    let mut found = Vec::new();
    let mut report = |pointer: &str, note: Note| found.push(note.at(&Place::default().below(pointer), rules.strict));
    if schemas.version(&rules.hub_version).is_none() {
        report("hubVersion", unknown_version(&rules.hub_version, rules, schemas));
    }
    if let Some(note) = constraints::compare_names(schemas) {
        report("", note);
    }
    for version in &schemas.versions {
        let name = &version.name;
        if is_deeper_than(&version.schema, MAX_SCHEMA_DEPTH) {
            let message = format!("the schema of {name} is nested more than {MAX_SCHEMA_DEPTH} levels of JSON deep");
            report("", Note::error(Code::LimitExceeded, message, "flatten it"));
        }
        let fields = version.schema["properties"]["spec"]["properties"].as_object().into_iter().flatten();
        for (key, _) in fields.filter(|(_, field)| field[Reserved::KEYWORD] == json!(Reserved::Contested)) {
            let message = format!(
                "spec.{key} differs between the XRD's versions, and is Crossplane's own in either the composite or the claim"
            );
            report(
                "",
                Note::strict(
                    Code::UncoveredField,
                    message + ", so the other loses data",
                    "declare it alike in every version",
                ),
            );
        }
        let has_rules = rules.has_version(name);
        let role = if *name == schemas.storage_version { "the storage version" } else { "served" };
        if !has_rules && (version.served || *name == schemas.storage_version) {
            let message = format!("{name} is {role} but is neither the hub nor a spoke, so converting it will fail");
            let note = if *name == schemas.storage_version {
                Note::error(Code::VersionWithoutRules, message, "add it as a spoke")
            } else {
                Note::strict(Code::VersionWithoutRules, message, "add it as a spoke, or stop serving it")
            };
            report("spokes", note);
        }
    }
    found
}

fn unknown_version(name: &str, rules: &Rules, schemas: &Schemas) -> Note {
    let is_free = |known: &&str| rules.hub_version != *known && rules.spokes.iter().all(|it| it.version != *known);
    let free: Vec<&str> = schemas.versions.iter().map(|version| version.name.as_str()).filter(is_free).collect();
    let remedy = if !free.is_empty() {
        suggest(name, free)
    } else if rules.hub_version == name {
        "make one of the spokes the hub, or add the version to the target".to_owned()
    } else {
        "remove the spoke, or add the version to the target".to_owned()
    };
    Note::error(Code::UnknownVersion, format!("the target has no version `{name}`"), remedy)
}

fn stamps(rules: &Rules, schemas: &Schemas) -> Vec<String> {
    let schemas = schemas.clone().without_descriptions();
    let schema = |name: &str| schemas.version(name).map(|version| Standard(&version.schema));
    let inputs = rules
        .spokes
        .iter()
        .map(|spoke| (&spoke.rules, &rules.rule_sets, schema(rules.counterpart(spoke)), schema(&spoke.version)));
    inputs.map(|inputs| digest(&serde_json::to_string(&inputs).expect("rules and schemas always serialise"))).collect()
}
