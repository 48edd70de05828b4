//! Deletes what admission leaves in a cluster. A running operator would put it back.

use anyhow::Result;
use conversion_api::names::{FIELD_MANAGER, MANAGED_BY_LABEL};
use conversion_api::watch::is_absent;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};

use super::registration::{self, Registration};
use super::{AdmissionFlags, certificate, preservation, unwired};
use crate::writes::{RequestError, has_our_label};

/// The operator's two registrations, every preservation guard and policy, and the Secrets that it made for itself.
pub async fn remove(client: &Client, flags: &AdmissionFlags, namespace: &str) -> Result<()> {
    for registration in registration::read_all(client, &flags.registration).await? {
        registration.remove(client).await?;
    }

    let ours = ListParams::default().labels(&format!("{MANAGED_BY_LABEL}={FIELD_MANAGER}"));
    let ([_, guards], [policies, bindings]) = (registration::resources(), unwired::resources());
    for (resource, prefix) in
        [(guards, preservation::NAME_PREFIX), (bindings, unwired::NAME_PREFIX), (policies, unwired::NAME_PREFIX)]
    {
        let listed = match Api::<DynamicObject>::all_with(client.clone(), &resource).list(&ours).await {
            Err(error) if is_absent(&error) => continue,
            listed => listed.map_err(RequestError::during(format!("list {}", resource.plural)))?,
        };
        for name in listed.iter().map(ResourceExt::name_any).filter(|name| name.starts_with(prefix)) {
            Registration::read(client, resource.clone(), &name).await?.remove(client).await?;
        }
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
