//! One module for each command: its flags, and a `run` that does it.

pub mod analyze;
pub mod compat;
pub mod completion;
pub mod convert;
pub mod crossplane;
pub mod diff;
pub mod generate;
pub mod init;
pub mod learn;
pub mod lint;
pub mod migrate_storage;
pub mod package;
pub mod patch_preview;
pub mod plan;
pub mod rehub;
pub mod retarget;
pub mod retire;
pub mod status;
pub mod suggest;
pub mod test;
pub mod validate;
pub mod versions;
