//! Why a request failed, and what to do about it.

use std::error::Error;
use std::fmt::{self, Display};
use std::time::Duration;

use conversion_migration::{Hindrance, Unsearched};
use serde::Serialize;

use crate::output::count;

const GATEWAY_TIMEOUT: u16 = 504;

/// A request, in the terms of RBAC.
pub(super) struct Right {
    pub verb: &'static str,
    pub resource: String,
    pub namespace: Option<String>,
}

impl Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        self.namespace.as_ref().map_or(Ok(()), |namespace| write!(f, " in the namespace {namespace}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct RequestError {
    pub message: String,
    pub remedy: String,
    /// The HTTP status, if there was an answer.
    #[serde(skip)]
    code: Option<u16>,
}

impl RequestError {
    pub(super) fn of(right: &Right, error: &kube::Error, address: &str) -> Self {
        let code = if let kube::Error::Api(status) = error { Some(status.code) } else { None };
        let (cause, remedy) = match error {
            kube::Error::Api(status) => match status.code {
                401 => ("the cluster refuses the credentials".to_owned(), "log in again".to_owned()),
                403 => {
                    let role = if right.namespace.is_some() { "Role" } else { "ClusterRole" };
                    let user = status.message.split_once("User ").and_then(|(_, rest)| rest.split_once(" cannot "));
                    let cause = user.map_or(status.message.clone(), |(user, _)| format!("the user {user} may not"));
                    (cause, format!("ask for a {role} that allows `{}` on `{}`", right.verb, right.resource))
                }
                404 => ("the cluster has no such thing".to_owned(), "check the context".to_owned()),
                410 => ("the list took too long".to_owned(), "run the command again".to_owned()),
                _ if status.message.contains("conversion webhook") => {
                    (status.message.clone(), "see `convctl status`".to_owned())
                }
                _ => (status.message.clone(), "try again, and check the cluster's health if it lasts".to_owned()),
            },
            kube::Error::Auth(_) => (innermost(error), "log in again, or mend the kubeconfig's user".to_owned()),
            kube::Error::SerdeError(_) => {
                (format!("{address} answers with something else"), "check the context".to_owned())
            }
            _ => (
                format!("no connection to {address}: {}", innermost(error)),
                "check the network, and the cluster's entry in the kubeconfig".to_owned(),
            ),
        };
        Self { message: format!("cannot {right}: {cause}"), remedy, code }
    }

    pub(super) fn timed_out(right: &Right, timeout: Duration) -> Self {
        let remedy = "check the network and the cluster's health, or raise --request-timeout".to_owned();
        Self { message: format!("cannot {right}: no answer in {timeout:?}"), remedy, code: Some(GATEWAY_TIMEOUT) }
    }

    pub fn unreadable(what: impl Display, error: impl Display) -> Self {
        let remedy = "use the convctl of the operator's release".to_owned();
        Self { message: format!("cannot read {what}: {error}"), remedy, code: None }
    }

    pub fn too_deep(plural: &str) -> Self {
        let message = format!("one of the {plural} is nested over 128 levels deep");
        Self { message, remedy: "flatten it".to_owned(), code: None }
    }

    /// What a search for `ownerReferences` left out. The kinds that may not be listed make one failure.
    pub fn of_unsearched(unsearched: &[Unsearched]) -> Vec<Self> {
        let (forbidden, failed): (Vec<_>, Vec<_>) =
            unsearched.iter().partition(|it| it.hindrance == Hindrance::Forbidden);
        let failed = failed.into_iter().map(|Unsearched { name, failure, .. }| Self {
            message: format!("cannot search {name} for ownerReferences: {}", failure.summary),
            remedy: "mend that API, and run this again".to_owned(),
            code: None,
        });
        let names: Vec<&str> = forbidden.iter().map(|it| it.name.as_str()).collect();
        let forbidden = (!names.is_empty()).then(|| Self {
            message: format!("cannot search {} for ownerReferences: {}", count(names.len(), "kind"), names.join(", ")),
            remedy: "ask for a ClusterRole that allows `list` on those that may have such an owner".to_owned(),
            code: Some(403),
        });
        failed.chain(forbidden).collect()
    }

    /// Whether a conversion webhook failed the request, or nothing answered it in time.
    pub fn is_webhooks(&self) -> bool {
        self.message.contains("conversion webhook") || self.code == Some(GATEWAY_TIMEOUT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    /// Turns "the object, or its whole kind, does not exist" into `None`.
    pub fn absent_as_none<T>(answer: Result<T, Self>) -> Result<Option<T>, Self> {
        match answer {
            Err(Self { code: Some(404), .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

/// The layers of an HTTP client each repeat their cause, and only the last says anything.
pub fn innermost(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |outer| (*outer).source()).last().unwrap_or(error).to_string()
}

impl Display for RequestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.remedy)
    }
}

impl Error for RequestError {}
