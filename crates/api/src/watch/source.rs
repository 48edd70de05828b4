//! The events of a watcher that outlasts errors, and the coming and going of its API.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::core::{ApiResource, Selector};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use super::is_absent;

/// Even its metadata can be as large as a CRD, of which `kubectl apply` keeps a copy in an annotation.
const PAGE_SIZE: u32 = 50;
const ABSENT_API_POLL: Duration = Duration::from_secs(5);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(8);

/// By kind, over all watches of this process.
static FAILURES: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

/// How many lists and watches have failed so far, for each kind that is watched.
pub fn failures() -> BTreeMap<String, u64> {
    FAILURES.lock().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Adds to [`failures`]. A watch begins by adding none, so that its first failure shows as a rise.
pub fn count_failures(kind: &str, failures: u64) {
    *FAILURES.lock().unwrap_or_else(PoisonError::into_inner).entry(kind.to_owned()).or_default() += failures;
}

pub(super) struct Source<K> {
    client: Client,
    versions: Vec<ApiResource>,
    config: watcher::Config,
    current: usize,
    events: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    retry: Duration,
    absent: bool,
}

impl<K> Source<K>
where
    K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
{
    pub fn new(client: &Client, versions: Vec<ApiResource>, selector: &Selector) -> Self {
        count_failures(&versions[0].kind, 0);
        let mut config = watcher::Config::default().page_size(PAGE_SIZE);
        if !selector.selects_all() {
            config = config.labels_from(selector);
        }
        Self { client: client.clone(), versions, config, current: 0, events: None, retry: FIRST_RETRY, absent: false }
    }

    pub fn into_stream(self) -> BoxStream<'static, Event<K>> {
        let step = |mut source: Self| async move { Some((stream::iter(source.next().await), source)) }.boxed();
        stream::unfold(self, step).flatten().boxed()
    }

    async fn next(&mut self) -> Vec<Event<K>> {
        if self.absent && self.current == 0 && self.events.is_none() {
            tokio::time::sleep(ABSENT_API_POLL).await;
        }
        let resource = &self.versions[self.current];
        let start = || watcher::watcher(Api::all_with(self.client.clone(), resource), self.config.clone()).boxed();
        match self.events.get_or_insert_with(start).next().await {
            Some(Ok(Event::Init)) => return vec![Event::Init],
            Some(Ok(event)) => {
                (self.retry, self.absent) = (FIRST_RETRY, false);
                return vec![event];
            }
            Some(Err(watcher::Error::InitialListFailed(error))) if is_absent(&error) => return self.try_next_version(),
            // Only a listing can tell which version is served now, and what became of the objects.
            Some(Err(watcher::Error::WatchStartFailed(error))) if is_absent(&error) => {
                (self.events, self.current) = (None, 0);
            }
            Some(Err(watcher::Error::WatchError(status))) if status.code == 410 => {}
            Some(Err(error)) => {
                tracing::warn!(kind = resource.kind, %error, "a watch failed and will be retried");
                count_failures(&resource.kind, 1);
            }
            None => self.events = None,
        }
        tokio::time::sleep(self.retry).await;
        self.retry = LONGEST_RETRY.min(self.retry * 2);
        Vec::new()
    }

    fn try_next_version(&mut self) -> Vec<Event<K>> {
        self.events = None;
        self.current = (self.current + 1) % self.versions.len();
        if self.current != 0 || std::mem::replace(&mut self.absent, true) {
            return Vec::new();
        }
        tracing::info!(kind = self.versions[0].kind, "this API is not installed; watching starts when it is");
        vec![Event::Init, Event::InitDone]
    }
}
