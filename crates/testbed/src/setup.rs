//! What the control planes of both beds share: keys, kubeconfigs, and the flags that name them.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::{Value, json};

use crate::{Authority, sandbox::Sandbox};

pub(crate) const APISERVER_FLAGS: &[&str] = &[
    "--tls-cert-file=apiserver.crt",
    "--tls-private-key-file=apiserver.key",
    "--client-ca-file=ca.crt",
    "--authorization-mode=RBAC",
    "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
    "--service-account-issuer=https://kubernetes.default.svc",
    "--service-account-key-file=tokens.pub",
    "--service-account-signing-key-file=tokens.key",
];
pub(crate) const CONTROLLER_MANAGER_FLAGS: &[&str] = &[
    "--kubeconfig=kubeconfig",
    "--secure-port=0",
    "--leader-elect=false",
    "--root-ca-file=ca.crt",
    "--kube-api-qps=200",
    "--kube-api-burst=300",
];

/// Writes the keys of an apiserver that is reached at `address` and by these `aliases`. Returns an administrator's
/// kubeconfig, which the daemons use too.
pub(crate) fn write_credentials(sandbox: &Sandbox, address: SocketAddr, aliases: &[&str]) -> Result<PathBuf> {
    let authority = Authority::new("test bed")?;
    let serving = authority.issue(&[&[address.ip().to_string().as_str()], aliases].concat())?;
    let (admin, token_key) = (authority.issue_administrator()?, rcgen::KeyPair::generate()?);
    for (name, content) in [
        ("ca.crt", &authority.certificate()),
        ("apiserver.crt", &serving.certificate),
        ("apiserver.key", &serving.key),
        ("admin.crt", &admin.certificate),
        ("admin.key", &admin.key),
        ("tokens.key", &token_key.serialize_pem()),
        ("tokens.pub", &token_key.public_key_pem()),
    ] {
        sandbox.write(name, content)?;
    }
    let user = json!({
        "client-certificate-data": BASE64_STANDARD.encode(admin.certificate),
        "client-key-data": BASE64_STANDARD.encode(admin.key),
    });
    sandbox.write("kubeconfig", kubeconfig(sandbox, address, &user, "default"))
}

pub(crate) fn kubeconfig(sandbox: &Sandbox, apiserver: SocketAddr, user: &Value, namespace: &str) -> String {
    let cluster =
        json!({"server": format!("https://{apiserver}"), "certificate-authority": sandbox.dir.join("ca.crt")});
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "testbed",
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed", "namespace": namespace}}],
        "clusters": [{"name": "testbed", "cluster": cluster}],
        "users": [{"name": "testbed", "user": user}],
    })
    .to_string()
}

/// Ignores the caller's proxy.
pub(crate) async fn client_config(kubeconfig: &Path) -> Result<Config> {
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config)
}

/// Fails until the apiserver is ready.
pub(crate) async fn probe_apiserver(client: &Client) -> Result<()> {
    client.request_text(http::Request::get("/readyz").body(Vec::new())?).await?;
    Ok(())
}
