//! Keeps in annotations whatever the way back would not reproduce.
//!
//! It is one mechanism around a leg, and knows no strategy. Having converted an object, a [`crossing`] converts the
//! result back and records how that differs from the original: a [`delta`]. Each leaf of the delta is [`address`]ed so
//! that it survives edits, and becomes an [`entry`] in the [`stash`]. On the way back the entries that still apply are
//! put in, unless the [`judge`] finds that they would change what the client wrote.
//!
//! The [`tour`] takes an object through every version that it keeps data of. A [`stamp`] says what the entries relied
//! on, and its [`outline`] which list items they belong to. A [`witness`] serves server-side apply, and the [`guard`]
//! admission.

mod address;
mod checksum;
mod claim;
mod columns;
mod crossing;
mod delta;
mod diff;
mod dropped;
mod emptied;
mod entry;
mod fingerprint;
mod guard;
mod heirs;
mod judge;
mod likeness;
mod outline;
mod owners;
mod ownership;
mod referent;
mod reliance;
mod restore;
mod stamp;
mod stash;
mod tour;
mod witness;

pub(crate) use checksum::Checksum;
pub use dropped::{DropCause, Dropped};
pub(crate) use entry::Segment;
pub(crate) use fingerprint::{KnownDefaults, digest};
pub use guard::carry_over;
pub(crate) use reliance::Reliance;
pub use stash::PRESERVED_PREFIX;
pub(crate) use stash::{mark_incomplete, take_ours};
pub(crate) use tour::{Layout, Tour};
