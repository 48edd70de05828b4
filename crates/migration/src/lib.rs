//! Rewrites every object of a CRD or XRD in its storage version, so that older versions can be removed, and
//! rewrites the data that it keeps in annotations for the present versions and rules.
//!
//! [`check`] says whether that is safe, and [`migrate`] does it. Both the operator and `convctl` call them.

mod crd;
mod dependents;
mod error;
mod failure;
mod kept;
mod listing;
mod loss;
mod managers;
mod owner_references;
mod rights;
mod run;
mod survey;
mod write;

use std::time::Duration;

use conversion_api::migration::{DEFAULT_CONCURRENCY, DEFAULT_OBJECTS_PER_SECOND, DEFAULT_SETTLE_SECONDS};

pub use crd::{Crd, crds};
pub use dependents::{Dependent, DependentKinds, Dependents, Hindrance, Owners, Unsearched, find_dependents};
pub use error::Error;
pub use failure::Failure;
pub use rights::Rule;
pub use run::{Event, Report, migrate};
pub use survey::{Survey, check};
pub use write::Outcome;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// Only the objects of this namespace. A cluster-scoped kind ignores it.
    pub namespace: Option<String>,
    /// Has the apiserver try each write, and store nothing.
    pub dry_run: bool,
    pub concurrency: usize,
    pub objects_per_second: u32,
    /// The name that writes are made under. It never stays in an object's `managedFields`.
    pub field_manager: String,
    /// Whether to trim `status.storedVersions` once every object has been rewritten.
    pub prune_stored_versions: bool,
    /// How long an apiserver may go on storing, or serving, a version after the CRD has said otherwise.
    pub settle: Duration,
    /// Versions that must not be the storage version.
    pub retire: Vec<String>,
    /// The kinds in which to rewrite the `ownerReferences` that name one of `retire` or, without any, an unstored version.
    pub owner_references: Option<DependentKinds>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: None,
            dry_run: false,
            concurrency: DEFAULT_CONCURRENCY.into(),
            objects_per_second: DEFAULT_OBJECTS_PER_SECOND.into(),
            field_manager: write::OWN_MANAGERS[0].to_owned(),
            prune_stored_versions: false,
            settle: Duration::from_secs(DEFAULT_SETTLE_SECONDS.into()),
            retire: Vec::new(),
            owner_references: None,
        }
    }
}
