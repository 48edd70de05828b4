//! Certificates: reading them, issuing them, and changing roots without a gap in trust. It does no I/O. The operator and a
//! standalone server both use it.

pub mod authority;
mod credential;
#[cfg(test)]
mod released;
mod trust;

pub use credential::{Certificate, Credential, CredentialError};
pub use trust::Serving;
