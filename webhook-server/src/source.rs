//! Where a replica's rules come from.

use std::sync::Arc;

use conversion_api::Route;
use conversion_serving::ServingCertificate;
use kube::Client;
use tokio::task::JoinHandle;

use crate::{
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

    /// Reads the cluster again if a request shows that this replica may be behind. Returns the route to answer by.
    pub async fn resolve(&self, registry: &Registry, target: &str, route: Route, body: Vec<u8>) -> (Route, Vec<u8>) {
        let is_loaded =
            || route == Route::Closed || registry.get(target).is_some_and(|entry| entry.plan(&route).is_some());
        match self {
            Self::Standalone(standalone) => return standalone.resolve(target, route, body).await,
            // Boxed, or every request's future would be as large as this rare one.
            Self::Fleet(loader) if !is_loaded() => Box::pin(loader.look_up(target, route.revision())).await,
            Self::Fleet(_) => {}
        }
        (route, body)
    }
}
