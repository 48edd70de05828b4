//! The harness of the end-to-end tests in `tests/e2e`, which run the built binaries against a real control plane.
//!
//! A cluster takes some seconds to start, so most tests share one and keep apart by naming what they create after
//! themselves. A test picks its isolation by calling [`shared`], [`alone`], [`admitting`], [`retiring`] or [`fresh`].

mod awx;
mod bed;
mod crossplane;
mod migrations;
mod outcomes;
mod shell;
mod stand_in;
mod widgets;

pub use awx::{Awx, AwxState};
pub use bed::{
    Bed, DEFAULT_SERVER, TERASKY, admitting, alone, block_on, fresh, product, retiring, server_manifest, shared,
};
pub use conversion_testbed::*;
pub use crossplane::{Crossplane, XWidgets, xrd_api};
pub use migrations::forbid_updates;
pub use outcomes::{sample, wait_for_reason};
pub use shell::{Ran, Shell};
pub use stand_in::StandIn;
pub use widgets::{Widgets, rename};
