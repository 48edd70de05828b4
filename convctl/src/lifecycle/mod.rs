//! The one model of a version's life, of which `retire`, `plan`, `versions`, `retarget` and `crossplane status` are
//! views.
//!
//! `observe` reads a target from a cluster or from files, with the `usage` of its versions and what `crossplane` has for
//! it. `checks` judges each of the `topics` that can hold a version, and `steps` words the commands that clear them.

mod checks;
pub mod crossplane;
mod kept;
mod observe;
mod steps;
mod topics;
mod usage;
mod version_rows;

pub use checks::{Check, Retirement, State};
pub use observe::Observed;
pub use steps::{Commands, Step};
pub use topics::Topic;
pub use usage::FieldManager;
pub use version_rows::VersionRow;
