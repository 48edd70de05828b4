//! Copies of Compositions for a new version. What a function's input means is not known here, so a copy's steps are
//! left as they are, under a comment on each field of theirs that differs in that version.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, bail, ensure};
use conversion_api::names::COUNTERPART_OF;
use conversion_engine::schema::Schema;
use conversion_engine::{Path, analyze_wired};
use serde_json::{Value, json};

use super::Flags;
use crate::lifecycle::Observed;
use crate::lifecycle::crossplane::{Composition, Crossplane, Labels, Unmatched, name_for_version};
use crate::output::line;
use crate::yaml;

/// The annotations of the tool that applied the original would have it prune or adopt the copy.
const APPLIERS: [&str; 4] =
    ["kubectl.kubernetes.io/", "meta.helm.sh/", "argocd.argoproj.io/tracking-id", COUNTERPART_OF];

pub fn copies(xrd: &Observed, crossplane: &Crossplane, flags: &Flags) -> Result<String> {
    let (counterparts, to) = (flags.counterparts(crossplane), flags.to.as_str());
    let mut wanted = counterparts.unmatched();
    // Those that nothing uses today would be missed by the next object.
    let unused = crossplane.composing(xrd.storage()).into_iter().filter(|_| crossplane.enforced.is_none());
    wanted.extend(unused.filter_map(|name| counterparts.of(name).err()));
    if let Some(held) = wanted.iter().find(|it| matches!(it, Unmatched::EnforcedRevision(_))) {
        bail!(held.explain(to));
    }
    let mut documents = Vec::new();
    for unmatched in &wanted {
        let (source, name, labels) = match unmatched {
            Unmatched::Missing(old) | Unmatched::Enforced(old) => {
                let Some(source) = crossplane.composition(old) else { continue };
                let is_enforced = matches!(unmatched, Unmatched::Enforced(_));
                let mut labels = source.labels.clone();
                labels.insert(flags.label_key.clone(), to.to_owned());
                (source, if is_enforced { old.clone() } else { name_for_version(source, to) }, labels)
            }
            Unmatched::Revision(old) => {
                let Some((of, source)) = crossplane.revision(old) else { continue };
                // With any more labels, the selector of a new object could pick this copy of an old revision.
                let held =
                    crossplane.members.iter().map(|it| &it.shared_pins).filter(|it| it.revision.as_ref() == Some(old));
                let mut labels: Labels = held.flat_map(|pins| pins.revision_selector.clone()).collect();
                labels.entry(flags.label_key.clone()).and_modify(|version| to.clone_into(version));
                (source, format!("{}-r{}", name_for_version(of, to), source.number()), labels)
            }
            _ => continue,
        };
        let mut document = format!("# A copy of {} for {to}.\n", source.name);
        if matches!(unmatched, Unmatched::Revision(_)) {
            document += "# It is a Composition of its own. Its objects get no later revision of the other, and a new object\n\
                         # with no selector and no default Composition may be given it.\n";
        }
        for remark in remarks(xrd, source, to) {
            writeln!(document, "# Change: {}.", line(&remark))?;
        }
        documents.push(document + &yaml::to_text(&copy(xrd, source, &name, &labels, flags))?);
    }
    ensure!(!documents.is_empty(), "no Composition lacks a copy for {to}; run this with --dry-run instead of --draft");
    Ok(documents.join("---\n"))
}

fn copy(xrd: &Observed, source: &Composition, name: &str, labels: &Labels, flags: &Flags) -> Value {
    let mut annotations = source.object["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !APPLIERS.iter().any(|prefix| key.starts_with(prefix)));
    annotations.extend((name != source.name).then(|| (COUNTERPART_OF.to_owned(), json!(source.name))));
    let mut spec = source.object["spec"].as_object().cloned().unwrap_or_default();
    spec.remove("revision");
    spec.insert(
        "compositeTypeRef".to_owned(),
        json!({"apiVersion": format!("{}/{}", xrd.group(), flags.to), "kind": xrd.kinds().next()}),
    );
    let metadata = json!({"name": name, "labels": labels, "annotations": annotations});
    json!({"apiVersion": "apiextensions.crossplane.io/v1", "kind": "Composition", "metadata": metadata, "spec": spec})
}

/// Each field that the Composition's text has, and that the new version lacks or a rule converts.
fn remarks(xrd: &Observed, source: &Composition, to: &str) -> BTreeSet<String> {
    let (schemas, from) = (&xrd.target.schemas, source.version.as_str());
    let mut changes: Vec<(String, String)> = Vec::new();
    if let Some((_, rules)) = xrd.rules() {
        for (spoke, report) in rules.spokes.iter().zip(analyze_wired(rules, schemas).spokes) {
            for rule in report.rules {
                let sides = [(rules.counterpart(spoke), &rule.hub_paths), (&spoke.version, &rule.spoke_paths)];
                let Some(at) = sides.iter().position(|(version, _)| *version == from) else { continue };
                let (other, paths) = sides[1 - at];
                let becomes = if paths.is_empty() { "nothing".to_owned() } else { paths.join(", ") };
                let remark = format!("becomes {becomes} in {other}, by {}", rule.strategy.as_str());
                changes.extend(sides[at].1.iter().map(|path| (path.clone(), remark.clone())).filter(|_| other == to));
            }
        }
    }
    let mut lacking = Vec::new();
    if let [Some(old), Some(new)] = [from, to].map(|it| schemas.version(it).map(|it| Schema::parse_root(&it.schema))) {
        find_lacking(&old, &new, &Path::default(), &mut lacking);
    }
    lacking.retain(|path| changes.iter().all(|(known, _)| known != path));
    changes.extend(lacking.into_iter().map(|path| (path, format!("is not in {to}"))));
    changes.push((format!("{}/{from}", xrd.group()), "is the old version".to_owned()));
    let mut steps = source.object["spec"].clone();
    steps["compositeTypeRef"].take();
    let text = steps.to_string();
    let is_named = |path: &str| {
        text.match_indices(path).any(|(at, _)| !text[at + path.len()..].starts_with(char::is_alphanumeric))
    };
    changes.into_iter().filter(|(path, _)| is_named(path)).map(|(path, remark)| format!("{path} {remark}")).collect()
}

fn find_lacking(old: &Schema, new: &Schema, at: &Path, found: &mut Vec<String>) {
    for (key, field) in &old.properties {
        match new.field(key) {
            Some(kept) => find_lacking(field, kept, &at.child(key), found),
            None => found.push(at.child(key).to_string()),
        }
    }
}
