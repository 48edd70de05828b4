//! What this replica can convert. Requests read an immutable snapshot, and the loader replaces one entry at a time.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use arc_swap::{ArcSwap, Guard};
use conversion_api::{ConversionRevision, RevisionId, Route};
use conversion_engine::{Finding, Plan, schema::Schema};
use jiff::Timestamp;
use tokio::time::Instant;

use crate::{metrics::TargetMetrics, thread_share::ThreadShare};

type Entries = BTreeMap<Arc<str>, Arc<Entry>>;

#[derive(Debug, Default)]
pub struct Registry {
    entries: ArcSwap<Entries>,
    /// Counts requests for targets without an entry, whose names are a client's text and so cannot be labels.
    pub unknown: TargetMetrics,
    /// Shared by those requests.
    pub unknown_share: Arc<ThreadShare>,
    /// How long it took to turn ready, and with how many targets.
    pub first_sync: OnceLock<(Duration, usize)>,
}

impl Registry {
    pub fn get(&self, target: &str) -> Option<Arc<Entry>> {
        self.entries.load().get(target).cloned()
    }

    /// By the target's name, in order.
    pub fn snapshot(&self) -> Guard<Arc<Entries>> {
        self.entries.load()
    }

    pub fn set(&self, target: &str, entry: Option<Entry>) {
        let entry = entry.map(Arc::new);
        self.entries.rcu(|entries| {
            let mut entries = Entries::clone(entries);
            match &entry {
                Some(entry) => entries.insert(target.into(), Arc::clone(entry)),
                None => entries.remove(target),
            };
            entries
        });
    }
}

/// One target.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The kind and name of the config that owns the target, if this replica sees one.
    pub config: Option<String>,
    pub revisions: BTreeMap<RevisionId, Held>,
    /// The revision that a path without one gets.
    pub newest: Option<Newest>,
    /// Why the latest attempt to load failed.
    pub failure: Option<LoadError>,
    /// The latest analysis of the config's rules.
    pub analysed: Option<Analysed>,
    /// Whether the target pointed at this server when it was last read.
    pub is_wired_here: bool,
    /// The route that it named.
    pub wired: Option<Route>,
    /// Of a standalone server: what its paths have had in place of a revision, newest first, each with the revision.
    pub stamps: Vec<(RevisionId, RevisionId)>,
    /// Of a standalone server whose path has no stamp: each version's, by which it notices that it is behind.
    pub schemas: Arc<[(String, Schema)]>,
    pub metrics: Arc<TargetMetrics>,
    pub share: Arc<ThreadShare>,
}

impl Entry {
    pub fn plan(&self, route: &Route) -> Option<&Arc<Plan>> {
        let id = match route {
            Route::Revision(id) => self.stamps.iter().find(|(stamp, _)| stamp == id).map_or(id, |(_, id)| id),
            Route::Newest => &self.newest.as_ref()?.id,
            Route::Closed => return None,
        };
        self.revisions.get(id).map(|held| &held.plan)
    }
}

/// A revision, compiled.
#[derive(Clone, Debug)]
pub struct Held {
    pub plan: Arc<Plan>,
    /// The hash of the live schemas that the plan was last fitted to.
    pub fitted_to: String,
    /// Kept for when those schemas change. Compressed, it takes a small part of what the parsed schemas would.
    pub stored: Arc<ConversionRevision>,
    /// When it was first seen to be neither wired nor the newest.
    pub released_at: Option<Instant>,
}

#[derive(Clone, Debug)]
pub struct Analysed {
    /// The hash of the schemas, and the config's UID and generation. While they stay, so does the outcome.
    pub of: (String, Option<String>, Option<i64>),
    /// Errors first, then by spoke and rule.
    pub findings: Arc<[Finding]>,
    pub outcome: Result<RevisionId, LoadError>,
}

#[derive(Clone, Debug)]
pub struct Newest {
    pub id: RevisionId,
    pub compiled_at: Timestamp,
    /// Of the target and the config. `None` for a stored revision, which outlives them.
    pub generations: Option<(i64, i64)>,
}

#[derive(Clone, Debug)]
pub struct LoadError {
    pub reason: LoadFailure,
    pub message: String,
    pub at: Timestamp,
}

/// The `reason` label of a failed load.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoadFailure {
    XrdNotFound,
    CrdNotFound,
    InvalidRules,
    AnalyzeFailed,
    ValidationErrors,
    RevisionUnavailable,
}

impl LoadFailure {
    pub const LABELS: [&str; 6] =
        ["XRDNotFound", "CRDNotFound", "InvalidRules", "AnalyzeFailed", "ValidationErrors", "RevisionUnavailable"];

    pub fn because(self, message: impl Into<String>) -> LoadError {
        LoadError { reason: self, message: message.into(), at: Timestamp::now() }
    }
}
