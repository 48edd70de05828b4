//! `convctl patch-preview`: the object that the operator applies to wire a target.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use conversion_api::{Route, ServiceRef, Wiring, names};
use serde_json::json;

use crate::Verdict;
use crate::input::Inputs;
use crate::output::{self, ObjectFormat};

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    inputs: Inputs,
    /// The name of the webhook server's Service
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    service_name: String,
    /// The namespace of that Service
    #[arg(long, value_name = "NAMESPACE", value_parser = NonEmptyStringValueParser::new())]
    service_namespace: String,
    /// The CA certificates themselves, as PEM or base64
    #[arg(long, value_name = "TEXT", value_parser = NonEmptyStringValueParser::new(), allow_hyphen_values = true)]
    ca_bundle: String,
    /// The webhook's path [default: /convert/<target>]
    #[arg(long)]
    path: Option<String>,
    /// The Service's port
    #[arg(long, default_value_t = 443, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// The value of the plan-hash annotation
    #[arg(long, value_name = "HASH", default_value = "", hide_default_value = true)]
    plan_hash: String,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (file, target) = flags.inputs.load_with_optional_target()?;
    let checked = file.check(target.as_ref().map(|file| &file.target), false)?;
    if !checked.is_valid() {
        return Err(checked.refusal());
    }
    let (config, ca_bundle) = (checked.config()?, decode(&flags.ca_bundle));
    if !String::from_utf8_lossy(&ca_bundle).contains("-----BEGIN CERTIFICATE-----") {
        output::warn("--ca-bundle holds no certificate; pass the text itself, as in \"$(cat ca.crt)\"");
    }
    let (name, namespace) = (flags.service_name.clone(), flags.service_namespace.clone());
    let wiring = Wiring {
        service: ServiceRef { name, namespace, port: flags.port.into() },
        route: Route::Newest,
        ca_bundle,
        review_versions: config.review_versions(),
    };
    let mut conversion = wiring.to_conversion(&config.target.name);
    if let Some(path) = flags.path.as_deref().filter(|path| !path.is_empty()) {
        conversion["webhook"]["clientConfig"]["service"]["path"] = path.into();
    }
    let newest = || file.kind.resources().pop().map(|resource| resource.api_version);
    let annotations =
        json!({names::MANAGED_BY_ANNOTATION: config.name(), names::PLAN_HASH_ANNOTATION: flags.plan_hash});
    output::print(&ObjectFormat::Yaml.render(&json!({
        "apiVersion": target.as_ref().map(|file| file.target.api_version.clone()).or_else(newest),
        "kind": file.kind.kind(),
        "metadata": {"name": config.target.name, "annotations": annotations},
        "spec": {"conversion": conversion},
    }))?)?;
    Ok(Verdict::Passed)
}

fn decode(bundle: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(bundle.replace(char::is_whitespace, "")).unwrap_or_else(|_| bundle.into())
}
