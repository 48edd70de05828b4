//! Scalars that change type or unit.

use std::mem::swap;

use bigdecimal::{BigDecimal, One, Zero};
use bon::Builder;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Number;

use super::{Parameters, PathEdit, edit_location};
use crate::json::{self, is_default, plain_enum};
use crate::language::Rule;
use crate::side::Side;
use crate::values::scalar::Fraction;

/// Converts between string, integer, number and boolean.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct TypeCoerce {
    /// The field, if it is at the same path in both versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: Option<String>,
    /// The field in the hub version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hub_path: Option<String>,
    /// The field in the spoke version, if it moves too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spoke_path: Option<String>,
    /// What becomes of a fraction on the way to an integer.
    #[serde(default)]
    #[builder(default)]
    pub on_fractional_integer: Fraction,
}

impl Parameters for TypeCoerce {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit_location([&mut self.path, &mut self.hub_path, &mut self.spoke_path], edit);
    }
}

/// Converts between units.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct NumericScale {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// The hub's value is the spoke's times this.
    pub factor: Number,
    /// Turns the factor round: the spoke's value is the hub's times it.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub inverted: bool,
    /// What to do about a result with a fraction, where the destination is an integer. Left out, it is rounded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_fraction: Option<Fraction>,
}

impl NumericScale {
    /// One over the factor, if JSON can spell that exactly.
    fn reciprocal(&self) -> Option<Number> {
        let factor = Some(json::decimal(&self.factor)).filter(|factor| !factor.is_zero())?;
        let reciprocal = json::number(&(BigDecimal::one() / &factor)).ok()?.as_number()?.clone();
        (json::decimal(&reciprocal) * factor).is_one().then_some(reciprocal)
    }
}

impl Parameters for NumericScale {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        match self.reciprocal().filter(|_| !self.inverted) {
            Some(reciprocal) => self.factor = reciprocal,
            None => self.inverted = !self.inverted,
        }
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn language_version(&self) -> i32 {
        if self.on_fraction.is_some() { 2 } else { 1 }
    }
}

/// One version has a Kubernetes quantity; the other has a whole number of some unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Quantity {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// What the integer counts. Left out, it is thousandths.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub unit: QuantityUnit,
    /// What becomes of a part of that unit.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub on_fraction: Fraction,
}

/// What the integer of a Quantity rule counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum QuantityUnit {
    /// As in millicores.
    #[default]
    Thousandths,
    /// As in whole cores. The text has decimal suffixes, such as `k`.
    Ones,
    /// The text has binary suffixes, such as `Ki`, as for all the units below.
    Bytes,
    /// 1024 bytes.
    Ki,
    /// 1024 Ki.
    Mi,
    /// 1024 Mi.
    Gi,
    /// 1024 Gi.
    Ti,
}

impl Parameters for Quantity {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn language_version(&self) -> i32 {
        if !is_default(&self.unit) || !is_default(&self.on_fraction) { 2 } else { 1 }
    }
}

/// One version has a Go duration; the other has a whole number of some unit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, Builder)]
#[serde(rename_all = "camelCase")]
#[builder(on(String, into))]
#[non_exhaustive]
pub struct Duration {
    /// The field in the hub version.
    pub hub_path: String,
    /// The field in the spoke version.
    pub spoke_path: String,
    /// What the integer counts. Left out, it is seconds.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub unit: DurationUnit,
    /// What becomes of a part of that unit.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub on_fractional_seconds: Fraction,
    /// Brings the number within the integer field's minimum, maximum and format.
    #[serde(default, skip_serializing_if = "is_default")]
    #[builder(default)]
    pub clamp: bool,
}

/// What the integer of a Duration rule counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
#[non_exhaustive]
pub enum DurationUnit {
    /// As Go's `time.Duration` does.
    Nanoseconds,
    /// Thousandths of a second.
    Milliseconds,
    /// Seconds.
    #[default]
    Seconds,
    /// 60 seconds.
    Minutes,
    /// 60 minutes.
    Hours,
    /// 24 hours.
    Days,
}

impl Parameters for Duration {
    fn mirrored(mut self) -> Option<Rule> {
        swap(&mut self.hub_path, &mut self.spoke_path);
        Some(self.into())
    }

    fn edit_paths(&mut self, edit: &mut PathEdit<'_>) {
        edit(Side::Hub, &mut self.hub_path);
        edit(Side::Spoke, &mut self.spoke_path);
    }

    fn language_version(&self) -> i32 {
        if is_default(&self.unit) { 1 } else { 2 }
    }
}
