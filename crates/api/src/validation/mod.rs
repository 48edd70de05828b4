//! One check per kind, shared by admission, the reconcilers and `convctl`. Each returns every problem that it finds.

mod config;
mod server;

use std::fmt;

pub use config::{ConfigVerdict, validate_config, validate_wired_config};
pub use server::{Lifetime, ServerPolicy, is_image_reference, validate_server};

/// Something wrong with one field, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub field: String,
    pub message: String,
}

impl Problem {
    fn new(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Whether `text` can be the name of a namespace.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= crate::names::MAX_LABEL_LENGTH && is_dns_part(text)
}

/// Whether `text` can be the name of a CRD or a Secret. Only such a name is safe in a request's path.
pub fn is_object_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

fn is_dns_part(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}
