//! A seeded, shrinking, model-based test of the laws of preservation.
//!
//! A seed gives a [`History`]: a [`World`] of versions and rules, then clients' writes and changes to the world. A
//! [`Run`] makes each write twice: to a [`StandIn`] for the apiserver, which calls the engine, and to a [`Twin`] that
//! has one version and needs no engine. After each step every version must show the twin's object, but for the
//! [`Case`]s in which no webhook could.

mod clients;
mod counts;
mod history;
mod kind;
mod model;
mod play;
mod run;
mod search;
mod shrink;
mod stand_in;
mod view_check;
mod world;

pub use counts::Counts;
pub use history::{Client, History, SEEDS_PER_WORLD, Step, Write};
pub use kind::{Kind, Kinds};
pub use model::{cases::Case, edit::Action, twin::Twin};
pub use play::{play, tell};
pub use run::{Breach, Exchange, Run};
pub use search::{explain, search};
pub use shrink::shrink;
pub use stand_in::{Manager, Request, StandIn, Verb, managers_of};
pub use world::{Change, VERSIONS, Version, World};
