//! Requests that are repeated until their outcome is known, with every failed attempt in the journal.

use std::{cell::Cell, fs, time::Duration};

use anyhow::{Result, bail, ensure};
use conversion_testbed::{Apiserver, Cluster};
use http::Method;
use kube::core::Request;
use serde_json::Value;
use tokio::time::sleep;

use super::{
    journal::{Failure, Journal},
    kind::{Version, api_version},
};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_mins(4);

pub struct Client<'j> {
    cluster: &'j Cluster,
    pub namespace: String,
    /// The index of the apiserver that got the last request. They take turns.
    apiserver: Cell<usize>,
    journal: &'j Journal,
}

impl<'j> Client<'j> {
    pub async fn new(cluster: &'j Cluster, namespace: &str, journal: &'j Journal) -> Result<Self> {
        cluster.create_namespace(namespace).await?;
        Ok(Self { cluster, namespace: namespace.to_owned(), apiserver: Cell::new(0), journal })
    }

    pub fn parcels(&self, version: Version) -> Request {
        Request::new(format!("/apis/{}/namespaces/{}/parcels", api_version(version), self.namespace))
    }

    /// The reply, or `None` for a write that was stored by an attempt that failed.
    ///
    /// Each object has one writer, and each write can succeed only once: an update names the resourceVersion that it
    /// replaces. So a repeat either succeeds or is refused because an earlier attempt did, and the model never
    /// has to guess from the fields that it is there to check.
    pub async fn send(&self, request: http::Request<Vec<u8>>) -> Result<Option<Value>> {
        let what = format!("{} {}", request.method(), request.uri());
        let already_done = match *request.method() {
            Method::GET => None,
            Method::DELETE => Some(404),
            _ => Some(409),
        };
        self.journal.entries().writes += u64::from(already_done.is_some());
        let (deadline, mut has_failed) = (self.journal.now() + PATIENCE, false);
        loop {
            let started = self.journal.now();
            self.journal.entries().requests += 1;
            let apiservers = self.cluster.apiservers();
            let apiserver = (self.apiserver.get() + 1) % apiservers.len();
            self.apiserver.set(apiserver);
            let (code, message) = match apiservers[apiserver].strict_client.request(request.clone()).await {
                Ok(reply) => return Ok(Some(reply)),
                Err(kube::Error::Api(status)) => (Some(status.code), status.message),
                Err(error) => (None, format!("{:#}", anyhow::Error::new(error))),
            };
            if has_failed && code.is_some() && code == already_done {
                self.journal.entries().stored_unanswered += 1;
                return Ok(None);
            }
            let span = started..self.journal.now();
            self.journal.entries().failures.push(Failure {
                span,
                request: what.clone(),
                apiserver: Some(apiserver),
                code,
                message: message.clone(),
            });
            if matches!(code, Some(400..=428)) {
                bail!("{what} was refused: {message}");
            }
            ensure!(self.journal.now() < deadline, "{what} keeps failing: {message}");
            has_failed = true;
            sleep(RETRY_PAUSE).await;
        }
    }

    pub async fn read(&self, request: http::Request<Vec<u8>>) -> Result<Value> {
        Ok(self.send(request).await?.unwrap_or_default())
    }

    /// Notes that a write since `started` cost an object its managers. Only the apiserver's log says why.
    pub fn note_erasure(&self, name: &str, started: Duration) -> Result<()> {
        let log_of =
            |apiserver: &Apiserver| fs::read_to_string(self.cluster.log_dir().join(format!("{}.log", apiserver.name)));
        let logs = self.cluster.apiservers().iter().map(log_of).collect::<Result<Vec<_>, _>>()?;
        // Each line starts with its time.
        let logged = logs
            .iter()
            .filter_map(|log| log.lines().rfind(|line| line.contains("failed to update managedFields")))
            .max();
        self.journal.entries().erasures.push(Failure {
            span: started..self.journal.now(),
            request: format!("a write of {name} erased managedFields"),
            apiserver: Some(self.apiserver.get()),
            code: Some(500),
            message: logged.unwrap_or("the apiserver logged no reason").to_owned(),
        });
        Ok(())
    }
}
