//! What every version must show after each step. It uses neither the engine nor the annotations.

pub(crate) mod cases;
pub(crate) mod edit;
pub(crate) mod restore;
pub(crate) mod twin;
pub(crate) mod view;
