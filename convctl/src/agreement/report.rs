//! How far the rules agree with a reference. Its serialised form is the JSON report.

use std::fmt::{self, Write};

use anyhow::{Result, bail};
use conversion_engine::Path;
use serde::Serialize;
use serde_json::Value;

use super::spelling::{Mismatch, MismatchKind};
use crate::compare::quote;
use crate::output::{count, examples, line, table};
use crate::versions::Version;
use crate::yaml;

const MAX_SPELLING_ROWS: usize = 20;

/// The numbers count conversions: one object to one version.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Agreement {
    pub compared: usize,
    pub equal: usize,
    /// With those that are equal.
    pub equal_but_for_spelling: usize,
    /// By the reference. They are not compared.
    pub refused: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commonest_refusal: Option<String>,
    /// How live objects were chosen, if not all were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampled: Option<String>,
    pub disagreements: Vec<Disagreement>,
    pub lost_by_reference: Vec<Loss>,
}

#[derive(Debug, Serialize)]
pub struct Disagreement {
    pub from: String,
    pub to: String,
    /// Of `to`. It is `.` if the rules refuse the object.
    pub field: String,
    pub kind: MismatchKind,
    pub count: usize,
    /// What each makes of `object`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rules: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<Value>,
    pub object: Value,
    #[serde(skip)]
    pub(super) size: usize,
    /// The annotation that the reference takes the field from, and the first objects that have it there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub annotation: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<String>,
}

/// A field of `from` that the rules bring back from `to`, and the reference does not.
#[derive(Debug, Serialize)]
pub struct Loss {
    pub from: String,
    pub to: String,
    pub field: String,
    pub count: usize,
}

impl Disagreement {
    pub(super) fn new(
        [from, to]: [&Version; 2],
        path: &Path,
        mismatch: &Mismatch,
        object: &Value,
        size: usize,
    ) -> Self {
        Self {
            from: from.name.clone(),
            to: to.name.clone(),
            field: path.to_string(),
            kind: mismatch.kind,
            count: 0,
            rules: mismatch.ours.clone(),
            reference: mismatch.theirs.clone(),
            object: object.clone(),
            size,
            annotation: None,
            holders: Vec::new(),
        }
    }

    pub(super) fn show(&mut self, mismatch: &Mismatch, object: &Value, size: usize) {
        (self.rules, self.reference) = (mismatch.ours.clone(), mismatch.theirs.clone());
        (self.object, self.size) = (object.clone(), size);
    }
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { field, from, to, .. } = self;
        let [ours, theirs] = [&self.rules, &self.reference].map(|value| quote(value.as_ref()));
        write!(f, "{field} ({from} -> {to}), in {}: ", count(self.count, "object"))?;
        if self.kind == MismatchKind::Order {
            f.write_str("the order differs; ")?;
        }
        write!(f, "the rules give {ours}, and the reference {theirs}")?;
        let Some(key) = &self.annotation else { return Ok(()) };
        write!(
            f,
            "; it is held only in the annotation {key} of {}, so carry it over before you switch",
            examples(&self.holders)
        )
    }
}

impl Agreement {
    pub fn ensure_compared(&self) -> Result<()> {
        match &self.commonest_refusal {
            _ if self.compared > 0 => Ok(()),
            Some(why) => bail!(
                "nothing was compared: the reference refused all {}, as with: {why}",
                count(self.refused, "object")
            ),
            None => bail!("nothing was compared: there is no object to convert"),
        }
    }

    /// Those that are more than a matter of spelling.
    pub fn of_substance(&self) -> impl Iterator<Item = &Disagreement> {
        self.disagreements.iter().filter(|it| it.kind != MismatchKind::Spelling)
    }

    /// Each of [`Self::of_substance`], with its object.
    pub fn listing(&self) -> Result<String> {
        let mut text = String::new();
        for disagreement in self.of_substance() {
            writeln!(text, "  {}", line(&disagreement.to_string()))?;
            yaml::to_text(&disagreement.object)?.lines().try_for_each(|it| writeln!(text, "      {}", line(it)))?;
        }
        Ok(text)
    }

    pub fn table(&self) -> Result<String> {
        let mut text = String::new();
        if self.of_substance().next().is_some() {
            writeln!(text, "DISAGREEMENTS\n{}", self.listing()?)?;
        }
        let spelt = self.disagreements.iter().filter(|it| it.kind == MismatchKind::Spelling);
        if spelt.clone().next().is_some() {
            let row = |it: &Disagreement| {
                let [ours, theirs] = [&it.rules, &it.reference].map(|value| quote(value.as_ref()));
                [it.field.clone(), it.from.clone(), it.to.clone(), it.count.to_string(), ours, theirs]
            };
            writeln!(
                text,
                "SPELLING: a client with Go types mostly cannot tell these apart; --ignore-spelling accepts them"
            )?;
            writeln!(
                text,
                "{}",
                table(
                    ["FIELD", "FROM", "TO", "OBJECTS", "RULES", "REFERENCE"],
                    spelt.clone().take(MAX_SPELLING_ROWS).map(row)
                )
            )?;
            if let rest @ 1.. = spelt.skip(MAX_SPELLING_ROWS).count() {
                writeln!(text, "And {rest} more, which -o json lists.\n")?;
            }
        }
        if !self.lost_by_reference.is_empty() {
            let row = |it: &Loss| [it.field.clone(), it.from.clone(), it.to.clone(), it.count.to_string()];
            writeln!(text, "LOST BY THE REFERENCE on a round trip, and kept by the rules")?;
            writeln!(
                text,
                "{}",
                table(["FIELD", "FROM", "THROUGH", "OBJECTS"], self.lost_by_reference.iter().map(row))
            )?;
        }
        if let Some(why) = &self.commonest_refusal {
            writeln!(text, "The reference's commonest refusal: {why}\n")?;
        }
        Ok(format!("{text}{self}\n"))
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared, equal, equal_but_for_spelling: alike, refused, .. } = self;
        write!(f, "SUMMARY: {} compared: {equal} equal, ", count(*compared, "conversion"))?;
        write!(
            f,
            "{} equal but for spelling, {} different; {refused} refused by the reference",
            alike - equal,
            compared - alike
        )?;
        self.sampled.iter().try_for_each(|sampled| write!(f, "; {sampled}"))
    }
}
