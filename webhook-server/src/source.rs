//! Where a replica's rules come from.

use std::sync::Arc;

use conversion_serving::ServingCertificate;
use kube::Client;
use tokio::task::JoinHandle;

use crate::{
    effort::Stop,
    job::Call,
    loader::{Loader, Scope},
    registry::Registry,
    standalone::{Settings, Standalone},
};

pub enum Mode {
    Fleet(Scope),
    Standalone(Settings),
}

pub enum Source {
    Fleet(Arc<Loader>),
    Standalone(Arc<Standalone>),
}

impl Mode {
    pub fn server(&self) -> &str {
        match self {
            Self::Fleet(scope) => &scope.server,
            Self::Standalone(settings) => &settings.service.name,
        }
    }

    pub fn mounts_certificate(&self) -> bool {
        !matches!(self, Self::Standalone(Settings { is_read_only: false, .. }))
    }

    /// Starts to follow the cluster. The task ends only by a panic.
    pub fn start(
        self,
        client: Client,
        registry: Arc<Registry>,
        certificate: ServingCertificate,
    ) -> (Source, JoinHandle<()>) {
        match self {
            Self::Fleet(scope) => {
                let (loader, task) = Loader::start(client, scope, registry);
                (Source::Fleet(loader), task)
            }
            Self::Standalone(settings) => {
                let (standalone, task) = Standalone::start(client, settings, registry, certificate);
                (Source::Standalone(standalone), task)
            }
        }
    }
}

impl Source {
    pub async fn synced(&self) {
        match self {
            Self::Fleet(loader) => loader.synced().await,
            Self::Standalone(standalone) => standalone.synced().await,
        }
    }

    /// Gives a call its entry and the route to answer by. Reads the cluster again if this replica may be behind.
    pub async fn resolve(&self, call: &mut Call, body: Vec<u8>) -> Result<Vec<u8>, Stop> {
        call.reload_entry();
        match self {
            Self::Standalone(standalone) => return standalone.resolve(call, body).await,
            Self::Fleet(loader) if !call.is_loaded() => {
                // Boxed, or every request's future would be as large as this rare one.
                Box::pin(loader.look_up(&call.target, call.route.revision())).await;
                call.reload_entry();
            }
            Self::Fleet(_) => {}
        }
        Ok(body)
    }
}
