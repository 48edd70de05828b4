//! The reasons that conditions and Events can have.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

macro_rules! reasons {
    ($($name:ident,)*) => {
        /// Why a condition of a config, a server or a migration is as it is. `docs/guides/troubleshooting.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Reason {
            $($name,)*
        }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name),)*
                }
            }
        }
    };
}

reasons! {
    AnotherMigration,
    Applied,
    ApplyFailed,
    CABundleInjected,
    CertificateNotReady,
    CertificateReady,
    ClearingManagers,
    ConfigsStillAssigned,
    ConversionNotReady,
    DeploymentAvailable,
    DeploymentNotAvailable,
    Draining,
    Established,
    FailedClosed,
    HookRunning,
    HookUnavailable,
    Invalid,
    InvalidHook,
    InvalidSpec,
    LossyStorage,
    MissingRights,
    MultipleDefaults,
    MultipleServedVersions,
    MultipleStoredVersions,
    NameClash,
    NoPackage,
    NoReadyEndpoints,
    NotApplied,
    NotEstablished,
    NotMigrated,
    NotSelected,
    NotWired,
    ObjectsFailed,
    OwnedByPackage,
    PartialPrune,
    PolicyUnavailable,
    PostApplyInvalid,
    PostHookFailed,
    PreHookFailed,
    Propagated,
    Propagating,
    ReadFailed,
    Ready,
    Reconciled,
    Released,
    ReplacedWebhook,
    RequestFailed,
    ResumingWrites,
    Retired,
    RevertFailed,
    Rewriting,
    RolledOut,
    RollingOut,
    RolloutStuck,
    SchemaDrift,
    ServerNotReady,
    ServerReady,
    ServiceMissing,
    ServiceReady,
    Settling,
    StillServed,
    StillStorageVersion,
    Succeeded,
    TargetChanged,
    TargetConflict,
    TargetNotFound,
    TargetNotReady,
    TeraSkyImage,
    Validated,
    ValidationFailed,
    WiringRestored,
    WrittenBeforeWiring,
}

impl Reason {
    /// `None` for a reason that another release, or another operator, has written.
    pub fn of(condition: &Condition) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == condition.reason)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_explains_every_reason() {
        let manual = [
            include_str!("../../../docs/guides/troubleshooting.md"),
            include_str!("../../../docs/reference/migration.md"),
        ]
        .concat();
        let missing: Vec<_> = Reason::ALL.iter().filter(|reason| !manual.contains(&format!("`{reason}`"))).collect();
        assert!(missing.is_empty(), "{missing:?}");
    }
}
