//! `convctl rehub`: the same conversions, written around another hub.
//!
//! The links between the new hub and the old one are turned round. The old hub's other spokes are then written against
//! its counterpart where their rules compose, and stay against it where they do not.

mod sets;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use conversion_engine::{Hidden, Rule, Rules, Spoke, analyze};
use serde::Serialize;
use serde_json::Value;
use sets::MirroredSets;

use crate::Verdict;
use crate::compose::bypass;
use crate::diagnostic::choose_from;
use crate::input::Inputs;
use crate::output::{self, ObjectFormat};

/// What the cluster adds to an exported config, and would hold against a changed copy.
const SERVER_METADATA: [&str; 5] = ["creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"];

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    inputs: Inputs,
    /// The spoke that becomes the hub
    #[arg(long, value_name = "VERSION")]
    to: String,
    /// Write no spoke against this version, so that it can be removed. --to may then be the present hub
    #[arg(long, value_name = "VERSION")]
    without: Option<String>,
    /// Print the result even if it has errors
    #[arg(long)]
    allow_invalid: bool,
    /// How to print the config
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (config, file) = flags.inputs.load()?;
    let checked = config.check(Some(&file.target), false)?;
    let ((rules, _), schemas) = (checked.analysed()?, &file.target.schemas);
    let stays = flags.without.is_some() && flags.to == rules.hub_version;
    let mut draft =
        if stays { rules.clone() } else { bypass(&rehub(rules, &flags.to)?, schemas, &rules.hub_version).0 };
    if let Some(version) = &flags.without {
        let spokes = draft.spokes.iter().map(|spoke| spoke.version.as_str());
        ensure!(
            spokes.clone().any(|it| it == version),
            "--without: `{version}` is not a spoke; {}",
            choose_from(version, spokes)
        );
        let left;
        (draft, left) = bypass(&draft, schemas, version);
        ensure!(
            left.is_empty(),
            "the rules of {} do not compose with those of {version}; write them anew, and compare with `convctl test --live`",
            left.join(", ")
        );
    }

    let errors: Vec<String> = analyze(&draft, &file.target.schemas).errors().map(ToString::to_string).collect();
    if !errors.is_empty() && !flags.allow_invalid {
        bail!(
            "with {} as the hub, the config has {}; pass --allow-invalid to print it anyway\n{}",
            flags.to,
            output::count(errors.len(), "error"),
            errors.join("\n")
        );
    }
    errors.iter().for_each(output::warn);
    output::print(&flags.output.render(&with_rules(config.document.value.clone(), &draft)?)?)?;
    Ok(Verdict::Passed)
}

fn rehub(rules: &Rules, hub: &str) -> Result<Rules> {
    let find = |version: &str| rules.spokes.iter().find(|spoke| spoke.version == version);
    ensure!(hub != rules.hub_version, "{hub} is the hub already");
    let promoted = find(hub).with_context(|| {
        format!("`{hub}` is not a spoke; {}", choose_from(hub, rules.spokes.iter().map(|spoke| spoke.version.as_str())))
    })?;
    let turned: Vec<&Spoke> = std::iter::successors(Some(promoted), |spoke| find(rules.counterpart(spoke))).collect();
    let kept: Vec<&Spoke> = rules.spokes.iter().filter(|spoke| !turned.contains(spoke)).collect();
    let against = |version: &str| (version != hub).then(|| version.to_owned());

    let sets = MirroredSets::new(rules, &turned, &kept);
    let mut spokes = Vec::new();
    for link in turned.iter().rev() {
        let version = rules.counterpart(link).to_owned();
        let hidden = link.hidden.clone().map(|Hidden { hub, spoke }| Hidden { hub: spoke, spoke: hub });
        spokes.push(Spoke { version, against: against(&link.version), hidden, rules: sets.mirror(&link.rules)? });
    }
    spokes.extend(kept.into_iter().map(|spoke| Spoke { against: against(rules.counterpart(spoke)), ..spoke.clone() }));
    Ok(Rules { hub_version: hub.to_owned(), spokes, rule_sets: sets.rule_sets()?, ..rules.clone() })
}

/// Leaves the rest of the config as its author wrote it.
fn with_rules(mut config: Value, rules: &Rules) -> Result<Value> {
    let spec = &mut config["spec"];
    spec["hubVersion"] = rules.hub_version.as_str().into();
    spec["spokes"] = rules.spokes.iter().map(|spoke| in_short_form(spoke, &spoke.rules)).collect::<Result<_>>()?;
    if !rules.rule_sets.is_empty() {
        spec["ruleSets"] = rules.rule_sets.iter().map(|set| in_short_form(set, &set.rules)).collect::<Result<_>>()?;
    }
    if let Some(metadata) = config["metadata"].as_object_mut() {
        metadata.retain(|key, _| !SERVER_METADATA.contains(&key.as_str()));
    }
    if let Some(config) = config.as_object_mut() {
        config.remove("status");
    }
    Ok(config)
}

/// A spoke or a rule set, without the defaults that serialising its rules spells out.
fn in_short_form(holder: &impl Serialize, rules: &[Rule]) -> Result<Value> {
    let mut holder = serde_json::to_value(holder)?;
    if !rules.is_empty() {
        holder["rules"] = rules.iter().map(Rule::short_form).collect();
    }
    Ok(holder)
}

fn mirror(rules: &[Rule], rename_set: &dyn Fn(&str) -> String) -> Result<Vec<Rule>> {
    let mirror = |(index, rule): (usize, &Rule)| {
        rule.mirrored(rename_set).with_context(|| {
            format!(
                "rule {index} ({}) would convert differently under the new hub. If it keeps a field in an annotation \
                 or a label, set `restoreOnReverse` or `stashOnReverse` first. If it is malformed, `convctl validate` \
                 says how. Otherwise write it anew for that hub",
                rule.strategy.as_str()
            )
        })
    };
    rules.iter().enumerate().map(mirror).collect()
}
