//! What can hold a version, in the order in which it is safe to clear.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    Conversion,
    Storage,
    EnforcedComposition,
    DefaultComposition,
    Synced,
    StoredVersions,
    Compositions,
    Emitted,
    Deprecated,
    OwnerReferences,
    Served,
    FieldManagers,
    Hub,
    KeptData,
    Spokes,
}

impl Topic {
    pub fn name(self) -> &'static str {
        self.words().0
    }

    /// What must be true before its step is taken.
    pub fn gate(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Conversion => ("conversion", "`convctl test` passes"),
            Self::Storage => ("storage", "the config is Ready, and `convctl test --live` passes"),
            Self::EnforcedComposition => ("enforcedComposition", "its copy has been reviewed"),
            Self::DefaultComposition => ("defaultComposition", "the default Composition has a counterpart"),
            Self::Synced => ("synced", "every Composition in use has a counterpart"),
            Self::StoredVersions => ("storedVersions", "there is a backup"),
            Self::Compositions => ("compositions", "no composite uses them, and there is no going back"),
            Self::Emitted => ("emitted", "the new version is served"),
            Self::Deprecated => ("deprecated", "clients have another version to move to"),
            Self::OwnerReferences => ("ownerReferences", "the controllers that set them use the new version"),
            Self::Served => ("served", "no client reads or writes the version"),
            Self::FieldManagers => ("fieldManagers", "the version is not served"),
            Self::Hub => ("hub", "the new hub is stored"),
            Self::KeptData => ("keptData", "the config is Ready"),
            Self::Spokes => ("spokes", "no object is stored or managed at the version"),
        }
    }
}
