//! The small languages that values are written in. Nothing here knows about rules.

pub(crate) mod duration;
pub(crate) mod formats;
pub(crate) mod names;
pub(crate) mod pattern;
pub(crate) mod quantity;
pub(crate) mod scalar;
pub(crate) mod template;
pub(crate) mod url;
