//! The two ends of a conversion. A direction is named by the side that it starts from.

use std::ops::{Index, IndexMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::plain_enum;

/// One of the two versions that a rule joins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum Side {
    /// The version that the rules are written against.
    Hub,
    /// The version that the rules belong to.
    Spoke,
}

impl Side {
    /// The hub, then the spoke.
    pub const BOTH: [Self; 2] = [Self::Hub, Self::Spoke];

    /// The opposite side.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Hub => Self::Spoke,
            Self::Spoke => Self::Hub,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Hub => "hub",
            Self::Spoke => "spoke",
        }
    }

    /// The side that a mirrored strategy's const parameter selects.
    pub(crate) const fn hub_if(on_hub: bool) -> Self {
        if on_hub { Self::Hub } else { Self::Spoke }
    }
}

/// One value for each side.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Pair<T> {
    pub hub: T,
    pub spoke: T,
}

impl<T> Pair<T> {
    pub fn new(hub: T, spoke: T) -> Self {
        Self { hub, spoke }
    }

    pub fn from_fn(mut make: impl FnMut(Side) -> T) -> Self {
        Self { hub: make(Side::Hub), spoke: make(Side::Spoke) }
    }

    /// `this` on `side`, and `other` opposite.
    pub fn oriented(side: Side, this: T, other: T) -> Self {
        match side {
            Side::Hub => Self::new(this, other),
            Side::Spoke => Self::new(other, this),
        }
    }

    pub fn into_sides(self) -> [(Side, T); 2] {
        [(Side::Hub, self.hub), (Side::Spoke, self.spoke)]
    }
}

impl<T> Pair<Option<T>> {
    pub fn both(self) -> Option<Pair<T>> {
        Some(Pair::new(self.hub?, self.spoke?))
    }
}

impl<T> Index<Side> for Pair<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Hub => &self.hub,
            Side::Spoke => &self.spoke,
        }
    }
}

impl<T> IndexMut<Side> for Pair<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Hub => &mut self.hub,
            Side::Spoke => &mut self.spoke,
        }
    }
}
