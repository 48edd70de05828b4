//! The one write to the XRD, and the wait until Crossplane has taken it up.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::moves::{replacement, version_label};
use super::report::Report;
use super::{Flags, POLL};
use crate::cluster::{Cluster, Collection};
use crate::lifecycle::crossplane::Crossplane;
use crate::lifecycle::{Commands, Observed};

/// Returns the XRD as it is afterwards.
pub async fn switch(
    cluster: &Cluster,
    mut xrd: Observed,
    crossplane: &Crossplane,
    flags: &Flags,
    report: &mut Report<'_>,
) -> Result<Observed> {
    let mut operations = Vec::new();
    if xrd.storage() != flags.to {
        operations =
            Commands { access: &flags.access, target: &xrd.target, manifest: None }.storage_operations(&flags.to);
    }
    let new_default = flags.counterparts(crossplane).default().ok().flatten().map(|composition| &composition.name);
    if let Some((old, new)) = crossplane.default.as_ref().zip(new_default).filter(|(old, new)| old != new) {
        operations.extend(replacement("/spec/defaultCompositionRef/name", old, new));
        report.default_composition = Some(new.clone());
    }
    let selector = &xrd.definition["spec"]["defaultCompositionRevisionSelector"]["matchLabels"];
    if let Some(old) = selector[&flags.label_key].as_str().filter(|old| *old != flags.to) {
        operations.extend(replacement(
            &version_label("/spec/defaultCompositionRevisionSelector", flags),
            old,
            &flags.to,
        ));
    }
    if flags.dry_run {
        return Ok(xrd);
    }
    if !operations.is_empty() {
        // The checks were of this generation. Crossplane's writes to the status do not change it.
        operations
            .insert(0, json!({"op": "test", "path": "/metadata/generation", "value": xrd.target.metadata.generation}));
        let xrds = Collection::of(xrd.target.resource().context("the XRD has an unknown apiVersion")?);
        let patched = cluster.patch(&xrds, &xrd.target.name, &flags.field_manager, &operations).await;
        patched.context("nothing was changed, and it is safe to run this again")?;
        flags.tell(format_args!("{} is referenceable", flags.to));
    }
    let deadline = Instant::now() + flags.timeout;
    loop {
        xrd = Observed::read(cluster, &xrd.target.reference()).await?;
        if is_taken_up(&xrd, &flags.to) {
            return Ok(xrd);
        }
        if Instant::now() >= deadline {
            let to = &flags.to;
            report.refusals.push(format!(
                "Crossplane has not taken up {to}, so no object was moved; check that it runs, and run this again"
            ));
            return Ok(xrd);
        }
        sleep(POLL / 4).await;
    }
}

/// Until then, the controllers of the old version would refuse the new Compositions.
fn is_taken_up(xrd: &Observed, to: &str) -> bool {
    let (controllers, api_version) =
        (&xrd.definition["status"]["controllers"], Value::from(format!("{}/{to}", xrd.group())));
    let mut expected = ["compositeResourceType", "compositeResourceClaimType"].into_iter().zip(xrd.kinds());
    xrd.storage() == to
        && xrd.are_crds_current()
        && expected.all(|(key, _)| controllers[key]["apiVersion"] == api_version)
}
