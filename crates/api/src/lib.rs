//! The `terasky.com/v1alpha1` resources, and everything about them that the operator, the webhook servers and
//! `convctl` must work out alike. Only [`watch`] and [`events`] talk to a cluster.

pub mod assignment;
pub mod config;
mod crds;
pub mod events;
pub mod migration;
pub mod names;
pub mod packaged;
mod reason;
pub mod revision;
pub mod server;
pub mod status;
pub mod target;
pub mod validation;
pub mod watch;
pub mod wiring;
pub mod xrd;

pub use config::{CRDConversionConfig, Config, XRDConversionConfig};
pub use crds::{config_crd, crds};
pub use migration::StorageMigration;
pub use reason::Reason;
pub use revision::{ConversionRevision, Revision, RevisionId};
pub use server::ConversionWebhookServer;
pub use target::{Target, TargetKind, TargetRef};
pub use wiring::{Route, ServiceRef, Wiring};
