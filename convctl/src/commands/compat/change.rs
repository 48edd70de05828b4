//! One change between the revisions, its class, and the flag that accepts it.

use std::fmt;

use anyhow::{Result, anyhow};
use clap::ValueEnum;
use conversion_engine::Path;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::State;
use crate::diagnostic::choose_from;
use crate::findings::{FileFinding, Level};
use crate::input::{ConfigFile, TargetFile};
use crate::yaml::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
pub enum Class {
    ServedVersionRemoved,
    HubChanged,
    SchemaTightened,
    RuleRemoved,
    CoverageLost,
    LosslessToLossy,
    ValueChanged,
    PreservedDataLost,
    InvalidConfig,
    NotCompared,
    StrategyChanged,
    MappingChanged,
    SchemaLoosened,
    StorageChanged,
    CoverageGained,
    NewVersion,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gravity {
    Breaking,
    Review,
    Safe,
}

impl Class {
    fn gravity(self) -> Gravity {
        match self {
            Self::ServedVersionRemoved
            | Self::HubChanged
            | Self::SchemaTightened
            | Self::RuleRemoved
            | Self::CoverageLost
            | Self::LosslessToLossy
            | Self::ValueChanged
            | Self::PreservedDataLost => Gravity::Breaking,
            Self::InvalidConfig
            | Self::NotCompared
            | Self::StrategyChanged
            | Self::MappingChanged
            | Self::SchemaLoosened
            | Self::StorageChanged => Gravity::Review,
            Self::CoverageGained | Self::NewVersion => Gravity::Safe,
        }
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub target: String,
    pub class: Class,
    pub gravity: Gravity,
    pub allowed: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub path: Option<Path>,
    pub message: String,
    #[serde(flatten)]
    pub location: Location,
    /// A smallest object that shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<Value>,
}

#[expect(clippy::ref_option, reason = "serde passes a reference")]
fn as_text<S: Serializer>(path: &Option<Path>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(ToString::to_string).serialize(serializer)
}

impl Change {
    /// `version` is empty for a change to the whole target.
    pub(super) fn new(file: &TargetFile, class: Class, version: &str, location: Location, message: String) -> Self {
        let (target, version, gravity) = (file.target.name.clone(), version.to_owned(), class.gravity());
        Self { target, class, gravity, allowed: false, version, path: None, message, location, object: None }
    }

    pub(super) fn at(self, path: Option<Path>) -> Self {
        Self { path: path.filter(|path| !path.is_empty()), ..self }
    }

    pub(super) fn of_invalid(config: &ConfigFile, state: &State<'_>) -> Self {
        let message = "the config has errors, so its conversions were not compared; run `convctl lint`".to_owned();
        Self::new(state.file, Class::InvalidConfig, "", config.document.location(""), message)
    }

    fn subject(&self) -> String {
        let parts = [self.version.clone(), self.path.as_ref().map(ToString::to_string).unwrap_or_default()];
        let subject = parts.join(" ").trim().to_owned();
        if subject.is_empty() { subject } else { subject + ": " }
    }

    pub(super) fn finding(&self) -> FileFinding {
        let level = match self.gravity {
            Gravity::Breaking if !self.allowed => Level::Error,
            Gravity::Review if !self.allowed => Level::Warning,
            _ => Level::Notice,
        };
        let example = self.object.as_ref().map(|object| format!("; as with {object}")).unwrap_or_default();
        let allowed = if self.allowed { " (allowed)" } else { "" };
        let message = format!("{} {}{}{example}{allowed}", self.target, self.subject(), self.message);
        FileFinding::new(self.location.clone(), level, &format!("{:?}", self.class), message)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gravity = if self.allowed { "allowed".to_owned() } else { format!("{:?}", self.gravity).to_lowercase() };
        let Location { file, line, .. } = &self.location;
        write!(f, "{gravity:8}  {:?}  {}{} ({file}:{line})", self.class, self.subject(), self.message)
    }
}

#[derive(Clone, Debug)]
pub struct Allowance {
    class: Class,
    path: Option<Path>,
}

impl Allowance {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, path) = text.split_once([':', '=']).map_or((text, None), |(name, path)| (name, Some(path)));
        let names: Vec<String> = Class::value_variants().iter().map(|class| format!("{class:?}")).collect();
        let position = names.iter().position(|it| it.eq_ignore_ascii_case(name));
        let position = position.ok_or_else(|| anyhow!(choose_from(name, names.iter().map(String::as_str))))?;
        let path = path
            .map(Path::parse)
            .transpose()
            .map_err(|error| anyhow!("{error}; write it like {name}:spec.ports[].name"))?;
        Ok(Self { class: Class::value_variants()[position], path })
    }

    pub fn covers(&self, change: &Change) -> bool {
        let is_under = |path: &Path| change.path.as_ref().is_some_and(|own| own.starts_with(path));
        self.class == change.class && self.path.as_ref().is_none_or(is_under)
    }
}
