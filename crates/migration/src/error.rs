//! Why a migration is refused, or stops before its end.

use conversion_api::watch::FetchError;
use conversion_api::{Reason, TargetRef};

use crate::{Failure, Rule};

/// No message holds a value of a migrated object.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} does not exist")]
    TargetNotFound(TargetRef),
    #[error("{crd} {problem}")]
    TargetNotReady { crd: String, problem: String },
    #[error("{version} is still the storage version of {crd}; make another version the stored one")]
    StillStorageVersion { crd: String, version: String },
    #[error("{crd} {problem}; wait until its config is Ready")]
    ConversionNotReady { crd: String, problem: String },
    #[error("rewriting the objects of {crd} would lose data: {problem}")]
    LossyStorage { crd: String, problem: String },
    #[error("storedVersions of {0} cannot be trimmed after rewriting only one namespace; leave the namespace out")]
    PartialPrune(String),
    #[error("these rights are missing: {}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))]
    MissingRights(Vec<Rule>),
    #[error(
        "{0} was replaced or changed in a way that may have moved its storage version; the migration must start again"
    )]
    TargetChanged(String),
    #[error("cannot {action}: {}", .failure.summary)]
    Objects { action: String, failure: Failure },
    #[error("cannot {action}: {cause}")]
    Request { action: String, cause: Box<kube::Error> },
    #[error(transparent)]
    Fetch(#[from] FetchError),
}

impl Error {
    /// A word from a closed set, for conditions and JSON.
    #[deprecated = "use condition_reason"]
    pub fn reason(&self) -> &'static str {
        self.condition_reason().as_str()
    }

    /// [`Self::reason`], to match on.
    pub fn condition_reason(&self) -> Reason {
        match self {
            Self::TargetNotFound(_) => Reason::TargetNotFound,
            Self::TargetNotReady { .. } => Reason::TargetNotReady,
            Self::StillStorageVersion { .. } => Reason::StillStorageVersion,
            Self::ConversionNotReady { .. } => Reason::ConversionNotReady,
            Self::LossyStorage { .. } => Reason::LossyStorage,
            Self::PartialPrune(_) => Reason::PartialPrune,
            Self::MissingRights(_) => Reason::MissingRights,
            Self::TargetChanged(_) => Reason::TargetChanged,
            Self::Objects { .. } | Self::Request { .. } | Self::Fetch(_) => Reason::RequestFailed,
        }
    }

    /// For `map_err` on a request that is not about a migrated object. `action` completes "cannot ...".
    pub(crate) fn during(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |cause| Self::Request { action: action.into(), cause: Box::new(cause) }
    }
}
