//! Says which fields a spoke and its counterpart hide from each other.

use conversion_engine::{Analysis, Rules, Side};

use crate::findings::{FileFinding, Level};
use crate::input::Checked;
use crate::output::{count, examples};

/// The hidden fields of one side of one spoke.
pub struct HiddenFields<'a> {
    pub of: &'a str,
    pub at: &'a str,
    pub paths: &'a [String],
    /// The config lists them.
    pub is_declared: bool,
    pub spoke: usize,
}

impl<'a> HiddenFields<'a> {
    /// Only the sides that have any.
    pub fn all(rules: &'a Rules, analysis: &'a Analysis) -> Vec<Self> {
        let mut all = Vec::new();
        for (index, (spoke, report)) in rules.spokes.iter().zip(&analysis.spokes).enumerate() {
            let (hub, own, is_declared) = (rules.counterpart(spoke), spoke.version.as_str(), spoke.hidden.is_some());
            for (side, of, at) in [(Side::Hub, hub, own), (Side::Spoke, own, hub)] {
                all.push(Self { of, at, paths: report.hidden.on(side), is_declared, spoke: index });
            }
        }
        all.retain(|fields| !fields.paths.is_empty());
        all
    }

    /// A line for each side whose hidden fields the config does not list.
    pub fn undeclared(rules: &'a Rules, analysis: &'a Analysis) -> Vec<String> {
        Self::all(rules, analysis).iter().filter(|fields| !fields.is_declared).map(Self::advice).collect()
    }

    /// The same, as notices at their spokes.
    pub fn findings(checked: &'a Checked<'_>) -> Vec<FileFinding> {
        let all = checked.if_analysed().map(|(rules, analysis)| Self::all(rules, analysis)).unwrap_or_default();
        let finding = |fields: &Self| {
            let location = checked.document().location(&format!("/spec/spokes/{}", fields.spoke));
            FileFinding::new(location, Level::Notice, "UndeclaredHiddenFields", fields.advice())
        };
        all.iter().filter(|fields| !fields.is_declared).map(finding).collect()
    }

    fn advice(&self) -> String {
        let (Self { of, at, .. }, number, named) = (self, count(self.paths.len(), "field"), examples(self.paths));
        format!("{at} does not show {number} of {of}: {named}; if that is meant, say so in the spoke's `hidden`")
    }
}
