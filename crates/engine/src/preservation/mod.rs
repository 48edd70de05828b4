//! Keeps in annotations whatever the way back would not reproduce. It knows no strategy.
//!
//! Say that v2 has `spec.colour` and v1 does not. A [`hop`] converts the object to v1, converts the result back, and
//! finds the colour missing: that difference is a [`delta`]. Each leaf of the delta gets an [`address`] that survives
//! edits, and is written as one [`entry`] of the object's [`kept_data`]. On the way back to v2 the entries are put in
//! again, except those that would undo what the client wrote ([`choose`]).
//!
//! The [`route`] takes an object through every version that it keeps data of. A [`stamp`] says which rules the entries
//! were made under, and its [`outline`] which list items they belong to. A [`witness`] serves server-side apply, and
//! [`update`] serves admission.

mod address;
mod aside;
mod basis;
mod choose;
mod claim;
mod columns;
mod delta;
mod diff;
mod emptied;
mod entry;
mod fingerprint;
mod heirs;
mod hop;
mod kept_data;
mod likeness;
mod outline;
mod owners;
mod referent;
mod restore;
mod route;
mod stamp;
mod update;
mod witness;

pub use kept_data::PRESERVED_PREFIX;
pub(crate) use kept_data::{mark_incomplete, take_ours};
pub(crate) use route::{Layout, PreservingRoute};
pub use update::carry_over;
pub(crate) use update::set_status;
