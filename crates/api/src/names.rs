//! Names, labels and annotations that users and other programs rely on.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

/// The field manager of every write, and the value of [`MANAGED_BY_LABEL`].
pub const FIELD_MANAGER: &str = "declarative-conversion-operator";

/// That of a standalone server.
pub const STANDALONE_MANAGER: &str = "conversion-standalone";

/// Holds a server while something depends on it.
pub const SERVER_FINALIZER: &str = "conversion.terasky.com/protect-in-use";
/// On a server, `"true"` lets it go although something depends on it.
pub const ALLOW_FORCE_DELETE: &str = "conversion.terasky.com/allow-force-delete";
/// On a config, `"true"` lets it go although its target still needs conversion.
pub const ALLOW_UNSAFE_DELETE: &str = "conversion.terasky.com/allow-unsafe-delete";
/// On a config, `"true"` has the operator leave its target's `spec.conversion` to others.
pub const RELEASE: &str = "conversion.terasky.com/release";
/// On a Composition, the Composition or CompositionRevision that it replaces.
pub const COUNTERPART_OF: &str = "conversion.terasky.com/counterpart-of";
/// On a config, `"true"` clears the condition `UnconvertedWrites`.
pub const UNCONVERTED_WRITES_CHECKED: &str = "conversion.terasky.com/unconverted-writes-checked";
/// On the policy that refuses writes until a target is wired, and on its binding: `<CRD|XRD>/<name>`.
pub const WAITS_FOR_ANNOTATION: &str = "conversion.terasky.com/waits-for";

/// On a target: its own rules, as a config's `spec` in JSON without the target.
pub const RULES_ANNOTATION: &str = "conversion.terasky.com/rules";
/// On a CRD, `<namespace>/<name>` has that standalone server wire it, whatever it is wired to.
pub const HAND_OVER_ANNOTATION: &str = "conversion.terasky.com/hand-over-to";
/// On a config, `"true"` says that the operator has made it from [`RULES_ANNOTATION`].
pub const PACKAGED_LABEL: &str = "conversion.terasky.com/packaged";

/// On a target: the config that wired it.
pub const MANAGED_BY_ANNOTATION: &str = "conversion.terasky.com/managed-by";
/// On a target: the revision that it was wired to.
pub const PLAN_HASH_ANNOTATION: &str = "conversion.terasky.com/plan-hash";
/// On a target: the webhook that it used before ours.
pub const REPLACED_WEBHOOK_ANNOTATION: &str = "conversion.terasky.com/replaced-webhook";
/// Every annotation that the operator writes on a target.
pub const TARGET_ANNOTATIONS: [&str; 3] = [MANAGED_BY_ANNOTATION, PLAN_HASH_ANNOTATION, REPLACED_WEBHOOK_ANNOTATION];

/// On configs and revisions: the [`label_value`] of the target's name.
pub const TARGET_LABEL: &str = "conversion.terasky.com/target";
/// On configs: the [`label_value`] of the assigned server's name.
pub const SERVER_LABEL: &str = "conversion.terasky.com/server";
/// On a hook's Job, pods and ConfigMap: the [`label_value`] of its migration's name.
pub const MIGRATION_LABEL: &str = "conversion.terasky.com/migration";
/// Beside [`MIGRATION_LABEL`]: `pre` or `post`.
pub const HOOK_LABEL: &str = "conversion.terasky.com/hook";
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";

/// Followed by a target's name, the path at which a replica answers the admission webhook of `preservation: Guarded`.
pub const GUARD_PATH_PREFIX: &str = "/guard/";

pub const CONVERSION_PORT: u16 = 9443;
pub const METRICS_PORT: u16 = 8443;

pub(crate) const SERVICE_SUFFIX: &str = "-webhook-server";
pub(crate) const MAX_LABEL_LENGTH: usize = 63;

/// The name of a server's Service, Deployment, HPA, PDB and ServiceAccount.
pub fn service(server: &str) -> String {
    format!("{server}{SERVICE_SUFFIX}")
}

/// Whether a Service has the name that a server's would have.
pub fn is_fleet_service(name: &str) -> bool {
    name.ends_with(SERVICE_SUFFIX)
}

/// The Service for the metrics port, when that cannot share the main one. No longer than [`service`].
pub fn metrics_service(server: &str) -> String {
    format!("{server}-server-metrics")
}

/// A server's cert-manager Certificate.
pub fn certificate(server: &str) -> String {
    format!("{server}{SERVICE_SUFFIX}-cert")
}

/// The Secret that a server's issuer fills.
pub fn issued_secret(server: &str) -> String {
    format!("{server}{SERVICE_SUFFIX}-tls")
}

/// The operator's copy of the issued Secret, which the pods mount.
pub fn serving_secret(server: &str) -> String {
    format!("{server}{SERVICE_SUFFIX}-serving")
}

/// The Secret, in the operator's namespace, of a server's built-in root.
pub fn root_secret(server: &str) -> String {
    format!("{server}{SERVICE_SUFFIX}-ca")
}

/// The labels that select a server's pods. A Deployment's selector is immutable, so these never change.
pub fn identity_labels(server: &str) -> BTreeMap<String, String> {
    [
        ("app.kubernetes.io/name", "declarative-conversion-webhook-server"),
        (INSTANCE_LABEL, server),
        (MANAGED_BY_LABEL, FIELD_MANAGER),
    ]
    .into_iter()
    .map(|(key, value)| (key.to_owned(), value.to_owned()))
    .collect()
}

/// `name` itself if it is a valid label value, otherwise a prefix of it and a hash.
pub fn label_value(name: &str) -> String {
    if is_label_value(name) {
        return name.to_owned();
    }
    let prefix: String = name.chars().filter(|c| is_label_char(*c)).take(MAX_LABEL_LENGTH - 11).collect();
    let value = format!("{prefix}-{}", &sha256_hex(name.as_bytes())[..10]);
    value.trim_start_matches(['-', '_', '.']).to_owned()
}

pub(crate) fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_LABEL_LENGTH
        && text.chars().all(is_label_char)
        && !text.starts_with(['-', '_', '.'])
        && !text.ends_with(['-', '_', '.'])
}

fn is_label_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// SHA-256 in lowercase hex.
pub fn sha256_hex(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_valid_and_distinct_label_value() {
        assert_eq!(label_value("kilns.pottery.test"), "kilns.pottery.test");
        let long = "k".repeat(70);
        let values = [format!("{long}a"), format!("{long}b"), "-é /".into(), "é".into()].map(|name| label_value(&name));
        assert!(values.iter().all(|value| is_label_value(value) && !value.is_empty()), "{values:?}");
        assert_ne!(values[0], values[1]);
        assert_eq!(values[0].len(), 63);
    }
}
