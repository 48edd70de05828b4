//! Says which fields a spoke and its counterpart hide from each other.

use conversion_engine::{Analysis, Rules, Side};

use crate::output::{count, examples};

/// The hidden fields of one side of one spoke.
pub struct HiddenFields<'a> {
    pub of: &'a str,
    pub at: &'a str,
    pub paths: &'a [String],
    /// The config lists them.
    pub is_declared: bool,
}

impl<'a> HiddenFields<'a> {
    /// Only the sides that have any.
    pub fn all(rules: &'a Rules, analysis: &'a Analysis) -> Vec<Self> {
        let mut all = Vec::new();
        for (spoke, report) in rules.spokes.iter().zip(&analysis.spokes) {
            let (hub, own, is_declared) = (rules.counterpart(spoke), spoke.version.as_str(), spoke.hidden.is_some());
            for (side, of, at) in [(Side::Hub, hub, own), (Side::Spoke, own, hub)] {
                all.push(Self { of, at, paths: report.hidden.on(side), is_declared });
            }
        }
        all.retain(|fields| !fields.paths.is_empty());
        all
    }

    /// A line for each side whose hidden fields the config does not list.
    pub fn undeclared(rules: &'a Rules, analysis: &'a Analysis) -> Vec<String> {
        let line = |Self { of, at, paths, .. }: Self| {
            let (number, named) = (count(paths.len(), "field"), examples(paths));
            format!("{at} does not show {number} of {of}: {named}; if that is meant, say so in the spoke's `hidden`")
        };
        Self::all(rules, analysis).into_iter().filter(|fields| !fields.is_declared).map(line).collect()
    }
}
