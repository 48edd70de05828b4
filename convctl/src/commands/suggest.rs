//! `convctl suggest`: rules for the differences that a config's own rules leave open.

use anyhow::Result;
use clap::Args;
use conversion_engine::{Analysis, Code, Rules, analyze};
use serde_json::{Value, json};

use crate::Verdict;
use crate::inference::yaml::{Printer, scalar};
use crate::inference::{self, Definition, Proposal};
use crate::input::{Inputs, TargetFile};
use crate::output::{self, ObjectFormat};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    inputs: Inputs,
    /// How to print the rules
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

type Suggestions<'r> = Vec<(&'r str, Vec<Proposal>)>;

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (config, file) = flags.inputs.load()?;
    let checked = config.check(Some(&file.target), false)?;
    let (rules, analysis) = checked.analysed()?;
    let suggestions = suggest(rules, analysis, &file);
    output::print(&match flags.output {
        ObjectFormat::Yaml => to_yaml(&suggestions),
        ObjectFormat::Json => output::json(&to_json(&suggestions))?,
    })?;
    Ok(Verdict::Passed)
}

fn suggest<'r>(rules: &'r Rules, analysis: &Analysis, file: &TargetFile) -> Suggestions<'r> {
    let definition = Definition::of(file);
    let (mut suggestions, mut extended) = (Vec::new(), rules.clone());
    for ((spoke, report), extended) in rules.spokes.iter().zip(&analysis.spokes).zip(&mut extended.spokes) {
        let proposals =
            inference::infer(&definition, [rules.counterpart(spoke), &spoke.version], &inference::taken(report)).rules;
        extended.rules.extend(proposals.iter().map(Proposal::rule));
        suggestions.push((spoke.version.as_str(), proposals));
    }

    // A JSONPatch lists no paths, so only analysis can tell that it already deals with a field.
    let mut clashes = analyze(&extended, &file.target.schemas).findings;
    clashes.retain(|finding| matches!(finding.code, Code::ConflictingRules | Code::OverlappingRules));
    for (spoke, (version, proposals)) in rules.spokes.iter().zip(&mut suggestions) {
        let is_clear = |index: usize| {
            !clashes.iter().any(|clash| clash.spoke.as_deref() == Some(version) && clash.rule == Some(index))
        };
        let numbered = (spoke.rules.len()..).zip(std::mem::take(proposals));
        *proposals = numbered.filter_map(|(index, proposal)| is_clear(index).then_some(proposal)).collect();
    }
    suggestions.retain(|(_, proposals)| !proposals.is_empty());
    suggestions
}

fn to_json(suggestions: &Suggestions<'_>) -> Value {
    let spoke = |(version, proposals): &(&str, Vec<Proposal>)| {
        let (rules, guesses): (Vec<_>, Vec<_>) = proposals.iter().partition(|proposal| proposal.is_written());
        // Programs read `strategy`, so JSON has the long form.
        let long = |proposals: Vec<&Proposal>| proposals.into_iter().map(Proposal::long_form).collect::<Value>();
        let mut spoke = json!({"version": version, "rules": long(rules)});
        if !guesses.is_empty() {
            spoke["guesses"] = long(guesses);
        }
        spoke
    };
    json!({"spokes": (!suggestions.is_empty()).then(|| suggestions.iter().map(spoke).collect::<Value>())})
}

fn to_yaml(suggestions: &Suggestions<'_>) -> String {
    let mut yaml = Printer::default();
    if suggestions.is_empty() {
        yaml.comment(0, 0, "There is no rule to suggest.");
    } else {
        yaml.comment(
            0,
            0,
            "Inferred from the schemas alone. Add the rules to your config. Each GUESS is commented out.",
        );
        yaml.line(0, "spokes:");
    }
    for (version, proposals) in suggestions {
        yaml.line(2, &format!("- version: {}", scalar(version)));
        yaml.rules(4, proposals);
    }
    yaml.into_text()
}
