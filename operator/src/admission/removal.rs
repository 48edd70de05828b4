//! Deletes what admission leaves in a cluster. A running operator would put it back.

use anyhow::Result;
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_LABEL};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};

use super::registration::{self, Registration};
use super::{AdmissionFlags, certificate, preservation};
use crate::writes::{RequestError, has_our_label};

/// The operator's two registrations, every preservation guard, and the Secrets that the operator made for itself.
pub async fn remove(client: &Client, flags: &AdmissionFlags, namespace: &str) -> Result<()> {
    for registration in registration::read_all(client, &flags.registration).await? {
        registration.remove(client).await?;
    }

    let ours = ListParams::default().labels(&format!("{MANAGED_BY_LABEL}={FIELD_MANAGER}"));
    let listed = Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&ours).await;
    let listed = listed.map_err(RequestError::during("list MutatingWebhookConfigurations"))?;
    for guard in listed.iter().map(ResourceExt::name_any).filter(|name| name.starts_with(preservation::NAME_PREFIX)) {
        let [_, mutating] = registration::resources();
        Registration::read(client, mutating, &guard).await?.remove(client).await?;
    }

    let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
    for name in [certificate::serving_name(flags), certificate::root_name(flags)] {
        let failed = || RequestError::during(format!("delete Secret {namespace}/{name}"));
        let live = secrets.get_opt(&name).await.map_err(failed())?;
        if live.is_some_and(|live| has_our_label(&live.metadata)) {
            secrets.delete_opt(&name, &DeleteParams::default()).await.map_err(failed())?;
        }
    }
    Ok(())
}
