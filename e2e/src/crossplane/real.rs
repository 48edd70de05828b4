//! A real `crossplane` binary beside the control plane.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use conversion_testbed::{Authority, Process, documents};
use serde_json::json;

use super::function::{self, Function};
use crate::Bed;

pub struct Running {
    _process: Process,
    _function: Function,
}

pub async fn start(bed: &Bed, binary: &Path, crds: &Path) -> Result<Running> {
    for file in fs::read_dir(crds).with_context(|| format!("cannot read CROSSPLANE_CRDS, {}", crds.display()))? {
        for crd in documents(&fs::read_to_string(file?.path())?)? {
            bed.apply(&crd).await?;
        }
    }
    let (authority, directory) = (Authority::new("crossplane")?, bed.scratch_dir().join("crossplane"));
    let client = authority.issue(&["crossplane"])?;
    fs::create_dir_all(&directory)?;
    for (name, pem) in [("ca.crt", authority.certificate()), ("tls.crt", client.certificate), ("tls.key", client.key)] {
        fs::write(directory.join(name), pem)?;
    }

    // The package manager would make this revision, and a Deployment for it.
    let function = Function::start(bed.free_address()?, &authority).await?;
    let revision = json!({
        "apiVersion": "pkg.crossplane.io/v1",
        "kind": "FunctionRevision",
        "metadata": {"name": function::NAME, "labels": {"pkg.crossplane.io/package": function::NAME}},
        "spec": {"desiredState": "Active", "image": "function.invalid/emit:v1", "revision": 1},
    });
    let status =
        json!({"status": {"endpoint": format!("dns:///{}", function.address), "capabilities": ["composition"]}});
    bed.apply(&revision).await?.patch_status(&status).await?;

    let process = bed.spawn("crossplane", binary, |command| {
        command.args(["core", "start", "--enable-usages=false", "--metrics-port=0", "--health-probe-port=0"]);
        command.env("KUBECONFIG", bed.kubeconfig()).env("ENABLE_WEBHOOKS", "false");
        command.envs(["TLS_CLIENT_CERTS_DIR", "CACHE_DIR"].map(|name| (name, &directory)));
    })?;
    Ok(Running { _process: process, _function: function })
}
