//! Checks conversion rules against the schemas of a CRD, and converts objects between its versions.
//!
//! A [`Converter`] is all of a conversion webhook but for HTTP:
//!
//! ```
//! use conversion_engine::language::FieldRename;
//! use conversion_engine::{Converter, Rules, Spoke};
//! use serde_json::{Value, json};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let version = |name: &str, field: &str| {
//!     let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
//!     let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
//!     json!({"name": name, "served": true, "storage": name == "v2", "schema": schema})
//! };
//! let crd = json!({"spec": {"versions": [version("v1", "keepDays"), version("v2", "retentionDays")]}});
//!
//! let rename = FieldRename::builder().hub_path("spec.retentionDays").spoke_path("spec.keepDays").build();
//! let v1 = Spoke { version: "v1".into(), rules: vec![rename.into()], ..Spoke::default() };
//! let converter = Converter::new(&crd, &Rules { hub_version: "v2".into(), spokes: vec![v1], ..Rules::default() })?;
//!
//! let answer = converter.answer(br#"{"request": {"uid": "1", "desiredAPIVersion": "example.com/v2", "objects": [
//!     {"apiVersion": "example.com/v1", "kind": "Backup", "metadata": {"name": "nightly"}, "spec": {"keepDays": 7}}
//! ]}}"#)?;
//! let reply: Value = serde_json::from_slice(&answer.body)?;
//! assert_eq!(reply["response"]["convertedObjects"][0]["spec"], json!({"retentionDays": 7}));
//! # Ok(())
//! # }
//! ```
//!
//! For more control, [`analyze`] turns [`Rules`] and [`Schemas`] into findings and, if none is an error, a [`Plan`]. A
//! plan converts single objects, whole or partial, and [`Review`] speaks the protocol.
//!
//! The crate does no I/O. The same input gives the same bytes, also where serde_json's `preserve_order` or
//! `arbitrary_precision` is on. Call it on a thread with [`STACK_BYTES`] of stack.

#![warn(missing_docs)]

// Each module uses only those above it. `tests/engine/layers.rs` reads this order, so blank lines keep rustfmt from sorting it.
mod path;

mod kind;

mod error;

mod budget;

mod json;

mod side;

mod finding;

mod document;

mod values;

pub mod schema;

mod expression;

pub mod language;

mod plan;

mod preservation;

mod compile;

mod convert;

pub use budget::Allowance;
pub use compile::{
    Analysis, Destination, Lossless, RuleReport, SpokeReport, analyze, analyze_wired, check_structure, plan_for_live,
};
pub use convert::{Answer, ConvertError, ConvertErrorKind, Converter, ReplyTooLarge, Review, ReviewError, SetupError};
pub use document::RawJson;
pub use error::{RuleUse, UnconvertibleValue};
pub use expression::{BrokenValidation, Validations};
pub use finding::{Code, Finding, Severity, closest_match, pointer_segment};
pub use json::same_value;
pub use language::{
    Acceptance, Hidden, ListKeys, Preservation, Rule, RuleSet, Rules, Spoke, Strategy, UnmappedFieldPolicy,
};
pub use path::{Path, PathError};
pub use plan::{DropCause, Dropped, Outcome, Plan, Trace};
pub use preservation::{PRESERVED_PREFIX, carry_over};
pub use schema::{Schemas, VersionSchema};
pub use side::Side;
pub use values::duration::duration_seconds;
pub use values::pattern::go_pattern;
pub use values::quantity::quantity_value;

/// The stack that the limits on nesting are made for, in a debug build too. It is that of a main thread on Linux. Rust's
/// other threads, and tokio's, get 2 MiB unless they are asked for more.
pub const STACK_BYTES: usize = 8 << 20;
