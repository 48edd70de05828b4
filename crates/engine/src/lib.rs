//! Checks conversion rules against schemas, and converts objects.
//!
//! [`analyze`] turns [`Rules`] and [`Schemas`] into findings and, if none is an error, a [`Plan`]. A plan
//! converts objects: purely, deterministically, and without minding that an object is partial.
//!
//! This crate does no I/O and knows nothing of a cluster.

mod analysis;
mod budget;
mod document;
mod finding;
mod language;
mod path;
mod plan;
mod preservation;
pub mod schema;
mod side;
mod strategies;
mod values;

pub use analysis::{
    Analysis, Lossless, RuleReport, SpokeReport, analyze, analyze_wired, check_structure, plan_for_live,
};
pub use budget::Allowance;
pub use document::RawJson;
pub use finding::{Code, Finding, Severity, closest_match};
pub use language::{ListKeys, Preservation, Rule, RuleSet, Rules, Spoke, Strategy, UnmappedFieldPolicy};
pub use path::{Path, PathError};
pub use plan::{ConvertError, Outcome, Plan, RuleFault, Trace};
pub use preservation::{DropCause, Dropped, PRESERVED_PREFIX, carry_over};
pub use schema::{Schemas, VersionSchema};
pub use side::Side;
pub use values::pattern::go_pattern;
pub use values::same_value;
