//! Tells whether Argo CD runs the uninstall Job, and whether it is going to delete anything afterwards.
//!
//! It runs pre-delete hooks for `argocd app delete --cascade=false` too, which is meant to leave everything running. Only
//! the Application's finalizers differ: see `finalizeApplicationDeletion` in its `controller/appcontroller.go`.

use conversion_api::names::INSTANCE_LABEL;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::{ApiResource, DynamicObject};
use kube::core::{GroupVersionKind, PartialObjectMeta};
use kube::{Api, Client};

use super::listing;
use crate::writes::RequestError;

const TRACKING_ANNOTATION: &str = "argocd.argoproj.io/tracking-id";
/// It may be followed by `/foreground` or `/background`.
const CASCADE_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// What becomes of the chart's objects once the Job has succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sequel {
    Deleted,
    Kept,
    /// The Application cannot be found, as when Argo CD runs in another cluster.
    Unknown,
}

/// It goes by the Job's own marks. The Deployment keeps Argo CD's after Helm has taken it over.
pub(super) async fn sequel(client: &Client, namespace: &str, job: &str) -> Result<Sequel, RequestError> {
    let live = Api::<PartialObjectMeta<Job>>::namespaced(client.clone(), namespace).get_opt(job).await;
    let live = live.map_err(RequestError::during(format!("get Job {job}")))?;
    let Some(instance) = live.as_ref().and_then(|job| instance_of(&job.metadata)) else { return Ok(Sequel::Deleted) };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("argoproj.io", "v1alpha1", "Application"));
    let cascades = |application: PartialObjectMeta<DynamicObject>| {
        let ObjectMeta { namespace, name, deletion_timestamp, finalizers, .. } = application.metadata;
        // Outside Argo CD's own namespace, an instance is called `<namespace>_<name>`.
        let (namespace, name) = namespace.zip(name).filter(|_| deletion_timestamp.is_some())?;
        (instance == name || instance == format!("{namespace}_{name}"))
            .then(|| finalizers.iter().flatten().any(|finalizer| finalizer.starts_with(CASCADE_FINALIZER)))
    };
    Ok(match listing::collect(client, &[resource], cascades).await?.as_slice() {
        [true] => Sequel::Deleted,
        [false] => Sequel::Kept,
        _ => Sequel::Unknown,
    })
}

/// Argo CD's name for the Application, if it made this object. It tracks by an annotation, or by a label that the chart
/// sets too.
fn instance_of(object: &ObjectMeta) -> Option<&str> {
    if let Some(id) = object.annotations.as_ref().and_then(|all| all.get(TRACKING_ANNOTATION)) {
        return id.split(':').next();
    }
    let mut managers = object.managed_fields.iter().flatten().filter_map(|entry| entry.manager.as_deref());
    let label = object.labels.as_ref().and_then(|all| all.get(INSTANCE_LABEL));
    managers.any(|manager| manager.starts_with("argocd")).then(|| label.map_or("", String::as_str))
}
