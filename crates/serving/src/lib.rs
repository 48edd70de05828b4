//! What the operator and the webhook server both need in order to run as a pod: flags, logs, cluster credentials,
//! TLS, listeners, probes, metrics and an orderly exit. It knows nothing about conversion.

pub mod flags;

mod allocator;
mod budget;
mod connections;
mod credentials;
mod exchange;
mod listener;
mod logs;
mod metrics;
mod probes;
mod process;
mod repoll;
mod runtime;
mod shutdown;
mod tls;

pub use budget::{Budget, Refusal, Reservation};
pub use credentials::{ConnectError, connect};
pub use flags::CommonFlags;
pub use listener::{BindAddress, BindError, Handler, Listener, raise_open_file_limit};
pub use logs::{Chain, LogFlags};
pub use metrics::{metrics_registry, metrics_routes};
pub use probes::{Readiness, probe_routes};
pub use runtime::runtime;
pub use shutdown::Shutdown;
pub use tls::{CertificateError, ServingCertificate};
