//! Crossplane, real or a stand-in, and an XRD for it.

mod api;
mod function;
mod real;
mod stand_in;

use std::env;
use std::path::Path;

use anyhow::{Result, bail};
pub use api::xrd_api;
use conversion_testbed::{Object, eventually};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Bed, TERASKY, Widgets};

const GROUP: &str = "apiextensions.crossplane.io";
const XRD: &str = "CompositeResourceDefinition";

/// Dropping it stops it.
pub struct Crossplane {
    _real: Option<real::Running>,
    _stand_in: JoinSet<()>,
}

impl Crossplane {
    /// Installs and starts the real one if `CROSSPLANE_BINARY` and `CROSSPLANE_CRDS` name it, and else the stand-in.
    pub async fn start(bed: &Bed) -> Result<Self> {
        let mut tasks = JoinSet::new();
        let real = match ["CROSSPLANE_BINARY", "CROSSPLANE_CRDS"].map(env::var_os) {
            [Some(binary), Some(crds)] => Some(real::start(bed, Path::new(&binary), Path::new(&crds)).await?),
            [None, None] => {
                for crd in [xrd_api(&["v1", "v2"])].into_iter().chain(api::composition_apis()) {
                    bed.apply(&crd).await?;
                }
                tasks.spawn(stand_in::run(bed.client()));
                None
            }
            _ => bail!("set both CROSSPLANE_BINARY and CROSSPLANE_CRDS, or neither"),
        };
        Ok(Self { _real: real, _stand_in: tasks })
    }
}

/// One test's own XRD, with the schemas and rules of [`Widgets`]. Its composite is `XWidget`.
pub struct XWidgets<'b> {
    bed: &'b Bed,
    /// A `v1` XRD offers this kind as its claim.
    pub claims: Widgets<'b>,
    pub target: String,
    pub xrd: Value,
    pub config: Value,
}

impl<'b> XWidgets<'b> {
    /// Only builds the manifests. `api_version` is `v1` or `v2`.
    pub fn new(bed: &'b Bed, name: &str, api_version: &str) -> Self {
        let claims = Widgets::new(bed, name);
        let target = format!("x{}", claims.target);
        let version = |version: &Value| json!({"name": version["name"], "served": true, "referenceable": version["storage"], "schema": version["schema"]});
        let versions: Vec<_> = claims.crd["spec"]["versions"].as_array().into_iter().flatten().map(version).collect();
        let mut xrd = json!({
            "apiVersion": format!("{GROUP}/{api_version}"),
            "kind": XRD,
            "metadata": {"name": target},
            "spec": {"group": claims.group, "names": {"kind": "XWidget", "plural": "xwidgets"}, "versions": versions},
        });
        if api_version == "v1" {
            xrd["spec"]["claimNames"] = claims.crd["spec"]["names"].clone();
        }
        let config = json!({
            "apiVersion": TERASKY,
            "kind": "XRDConversionConfig",
            "metadata": {"name": name},
            "spec": {"targetXRD": {"name": target}, "hubVersion": "v2", "spokes": claims.config["spec"]["spokes"]},
        });
        Self { bed, claims, target, xrd, config }
    }

    pub fn live_xrd(&self) -> Object {
        self.bed.object(self.xrd["apiVersion"].as_str().unwrap_or_default(), XRD, &self.target)
    }

    /// Does once what Crossplane does on every change: overwrites the CRDs from the XRD, and marks it established.
    pub async fn generate_crds(&self) -> Result<()> {
        let xrd = self.live_xrd().get().await?;
        eventually("the XRD's CRDs", async || stand_in::define(&self.bed.client(), &xrd).await).await
    }

    /// A Composition that emits `resource`, and nothing else.
    pub fn composition(&self, name: &str, version: &str, labels: &Value, resource: &Value) -> Value {
        let step = json!({"step": "emit", "functionRef": {"name": function::NAME}, "input": resource});
        let composes = json!({"apiVersion": self.claims.api_version(version), "kind": "XWidget"});
        json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "Composition",
            "metadata": {"name": name, "labels": labels},
            "spec": {"compositeTypeRef": composes, "mode": "Pipeline", "pipeline": [step]},
        })
    }
}
