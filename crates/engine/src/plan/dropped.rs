//! Counts the kept values that a conversion gave up for another reason than a client's edit.

/// Why a kept value was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DropCause {
    /// Its annotation cannot be read.
    Corrupt,
    /// Its annotation was copied from another object.
    OtherObject,
    /// The schema no longer has its field, or gives that another type.
    Schema,
    /// Its version has left the target, and no other has its field.
    RetiredVersion,
    /// Its list item has changed, or can no longer be told from another.
    UnknownItem,
    /// New rules give its field another value.
    Rules,
    /// An edit clashed with so many kept values that this one was left untried.
    Limit,
}

impl DropCause {
    /// Every cause.
    pub const ALL: [Self; 7] = [
        Self::Corrupt,
        Self::OtherObject,
        Self::Schema,
        Self::RetiredVersion,
        Self::UnknownItem,
        Self::Rules,
        Self::Limit,
    ];

    /// The cause as a metric's label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Corrupt => "corrupt",
            Self::OtherObject => "other_object",
            Self::Schema => "schema",
            Self::RetiredVersion => "retired_version",
            Self::UnknownItem => "unknown_item",
            Self::Rules => "rules",
            Self::Limit => "limit",
        }
    }
}

/// How many kept values were given up, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped([u32; DropCause::ALL.len()]);

impl Dropped {
    /// How many were given up for this cause.
    pub fn of(&self, cause: DropCause) -> u32 {
        self.0[cause as usize]
    }

    /// How many were given up for any cause.
    pub fn total(&self) -> u32 {
        self.0.iter().sum()
    }

    pub(crate) fn add(&mut self, cause: DropCause, count: usize) {
        self.0[cause as usize] += u32::try_from(count).unwrap_or(u32::from(u16::MAX));
    }
}
