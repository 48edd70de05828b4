//! Takes the operator and all that it made out of a cluster. The operator is stopped first, so that it puts nothing
//! back, and so that a release whose operator never ran can be removed too. Every step is safe to repeat.

use anyhow::{Result, bail, ensure};
use clap::Args;
use conversion_api::names::SERVER_FINALIZER;
use conversion_api::watch::{fetch_server, is_absent};
use conversion_api::{ConversionRevision, ConversionWebhookServer};
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DeleteParams, ListParams};
use kube::core::PartialObjectMeta;
use kube::{Api, Client};

use super::argo::{self, Sequel};
use super::{Steps, dependents};
use crate::admission::{self, AdmissionFlags};
use crate::conditions::enumerate;
use crate::leadership;
use crate::writes::{RequestError, Subject, has_finalizer};

#[derive(Args, Debug)]
pub struct Uninstall {
    /// The operator's Deployment.
    #[arg(long, value_name = "NAME")]
    deployment: String,
    /// The one ConversionWebhookServer to delete. Any other stops the uninstall.
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// The Helm release, for the advice that a refusal gives.
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// The Job that runs this. If Argo CD made it, nothing is removed unless the Application's deletion cascades.
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
}

impl Uninstall {
    pub(super) async fn run(
        &self,
        client: &Client,
        admission: &AdmissionFlags,
        namespace: &str,
        steps: &Steps,
    ) -> Result<()> {
        let sequel = match &self.job {
            Some(job) => {
                steps
                    .take("looking for who uninstalls", async || Ok(argo::sequel(client, namespace, job).await?))
                    .await?
            }
            None => Sequel::Deleted,
        };
        if sequel == Sequel::Kept {
            tracing::info!("nothing is removed, because the Application is deleted without its resources");
            return Ok(());
        }
        self.refuse_if_needed(client, namespace, steps, "Nothing was removed.").await?;
        if sequel == Sequel::Unknown {
            tracing::warn!(
                "nothing is removed, because no Application in this cluster shows whether its deletion cascades; \
                 if it does, run this command afterwards without --job"
            );
            return Ok(());
        }
        steps.take("stopping the operator", async || self.stop_operator(client, namespace).await).await?;
        // It may have wired a new config in the meantime.
        let stopped = "The operator has been stopped, and the servers still run. Roll back first, to start it again.";
        self.refuse_if_needed(client, namespace, steps, stopped).await?;

        // Before the server, whose deletion admission would now have nobody to ask about.
        steps.take("removing admission", async || admission::remove(client, admission, namespace).await).await?;
        if let Some(server) = &self.server {
            steps.take("deleting the server", async || delete_server(client, server).await).await?;
        }
        steps.take("deleting the revisions", async || delete_revisions(client).await).await?;
        steps.take("deleting the Lease", async || Ok(leadership::delete_lease(client, namespace).await?)).await
    }

    async fn refuse_if_needed(&self, client: &Client, namespace: &str, steps: &Steps, state: &str) -> Result<()> {
        let find = async || dependents::find(client, self.server.as_deref()).await;
        let dependents = steps.take("looking for configs and other servers", find).await?;
        ensure!(
            dependents.is_empty(),
            "refusing to uninstall, because these still need the operator:\n  {}\n{state}\n\
             Delete the configs, then the servers, and uninstall again. A target without a config is unwired by \
             applying a config for it and deleting that.{}",
            enumerate(&dependents, "\n  "),
            self.release.as_ref().map(|release| how_to_keep(release, namespace)).unwrap_or_default(),
        );
        Ok(())
    }

    /// In the foreground, so that the Deployment is gone only when its pods are.
    async fn stop_operator(&self, client: &Client, namespace: &str) -> Result<()> {
        let (api, name) = (Api::<Deployment>::namespaced(client.clone(), namespace), &self.deployment);
        let live = api.get_opt(name).await.map_err(RequestError::during(format!("get Deployment {name}")))?;
        let Some(live) = live else { return Ok(()) };
        if live.metadata.deletion_timestamp.is_none() {
            let deleted = api.delete_opt(name, &DeleteParams::foreground()).await;
            deleted.map_err(RequestError::during(format!("delete Deployment {name}")))?;
        }
        bail!("Deployment {namespace}/{name} still has pods")
    }
}

/// Helm marks a release as uninstalling before it runs the hook, and will not upgrade it from there. Helm 4
/// prints the log as one quoted string, so the command has no double quote and is not the last line.
fn how_to_keep(release: &str, namespace: &str) -> String {
    let helm = format!("helm --namespace {namespace}");
    format!(
        "\nTo keep the release instead, make Helm count it as deployed again:\n  \
         {helm} rollback {release} $({helm} get all {release} --template '{{{{.Release.Version}}}}')\n\
         That changes no value of the release."
    )
}

/// In the foreground, so that the server is gone only when all that it owns is.
async fn delete_server(client: &Client, name: &str) -> Result<()> {
    let Some(server) = fetch_server(client, name).await? else { return Ok(()) };
    if has_finalizer(&server.metadata, SERVER_FINALIZER) {
        let resource = ApiResource::erase::<ConversionWebhookServer>(&());
        Subject::new(client, resource, &server.metadata).release(SERVER_FINALIZER).await?;
    }
    if server.metadata.deletion_timestamp.is_none() {
        let api = Api::<PartialObjectMeta<ConversionWebhookServer>>::all(client.clone());
        let deleted = api.delete_opt(name, &DeleteParams::foreground()).await;
        deleted.map_err(RequestError::during(format!("delete ConversionWebhookServer {name}")))?;
    }
    bail!("ConversionWebhookServer {name} still has pods or other objects")
}

async fn delete_revisions(client: &Client) -> Result<()> {
    let api = Api::<ConversionRevision>::all(client.clone());
    match api.delete_collection(&DeleteParams::default(), &ListParams::default()).await {
        Err(error) if !is_absent(&error) => Err(RequestError::during("delete the ConversionRevisions")(error).into()),
        _ => Ok(()),
    }
}
