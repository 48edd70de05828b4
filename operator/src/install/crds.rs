//! Applies our CRDs over whatever version of them is there, unless that would cost a stored object a field.

use anyhow::{Result, ensure};
use conversion_engine::schema::Schema;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::core::GroupVersionKind;
use kube::runtime::wait::{Condition, conditions::is_crd_established};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::{Steps, listing};
use crate::conditions::enumerate;
use crate::writes::RequestError;

/// Helm 4 applies `crds/` under this name, unforced. Under another, what is applied here would fail a later install.
const FIELD_MANAGER: &str = "helm";

pub(super) async fn apply(client: &Client, steps: &Steps) -> Result<()> {
    let crds = conversion_api::crds();
    let mut losses = Vec::new();
    for crd in &crds {
        let what = format!("checking the stored {}", crd.spec.names.plural);
        losses.extend(steps.take(&what, async || fields_to_lose(client, crd).await).await?);
    }
    ensure!(
        losses.is_empty(),
        "the CRDs were left as they are, because this release does not know these fields and would drop them:\n  {}\n\
         Remove them, or install a release that has them.",
        enumerate(&losses, "\n  "),
    );

    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for crd in &crds {
        let name = crd.name_any();
        let established = async || {
            let live = api.patch(&name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(crd)).await;
            let live = live.map_err(RequestError::during(format!("apply CustomResourceDefinition {name}")))?;
            ensure!(is_crd_established().matches_object(Some(&live)), "{name} is not established");
            Ok(())
        };
        steps.take(&format!("applying {name}"), established).await?;
    }
    Ok(())
}

/// Only specs count: the operator writes each status afresh.
async fn fields_to_lose(client: &Client, crd: &CustomResourceDefinition) -> Result<Vec<String>> {
    let (names, version) = (&crd.spec.names, &crd.spec.versions[0]);
    let schema = Schema::parse(&json!(version.schema)["openAPIV3Schema"]["properties"]["spec"]);
    let kind = GroupVersionKind::gvk(&crd.spec.group, &version.name, &names.kind);
    let losses = |object: DynamicObject| {
        let (stored, mut kept) = (&object.data["spec"], object.data["spec"].clone());
        schema.prune(&mut kept);
        missing(stored, &kept, &format!("{} {}: spec", names.kind, object.name_any()))
    };
    Ok(listing::collect(client, &[ApiResource::from_gvk_with_plural(&kind, &names.plural)], losses).await?)
}

/// The paths of the values in `stored` that `kept` lacks.
fn missing(stored: &Value, kept: &Value, path: &str) -> Vec<String> {
    match stored {
        _ if stored == kept => Vec::new(),
        _ if kept.is_null() => vec![path.to_owned()],
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| missing(field, &kept[key], &format!("{path}.{key}"))).collect()
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items.flat_map(|(index, item)| missing(item, &kept[index], &format!("{path}[{index}]"))).collect()
        }
        _ => Vec::new(),
    }
}
