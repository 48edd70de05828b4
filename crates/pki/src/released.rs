//! The Secrets that released operators wrote, as `cargo xtask record` saved them in `fixtures/`, still open whole.
//! Time is counted from each leaf's own start, so none of this expires.

use std::fs;
use std::path::Path;

use conversion_api::validation::Lifetime;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;

use super::authority::{LeafRequest, ensure_leaf, ensure_root};
use super::{Certificate, Credential, Serving};

const HOST: &str = "default-webhook-server.conversion-system.svc";
const DAY: SignedDuration = SignedDuration::from_hours(24);

struct Release {
    root: Credential,
    leaf: Credential,
    serving: Secret,
    /// Within an hour or two of its writing.
    then: Timestamp,
}

fn releases() -> Vec<Release> {
    let read = |directory: &Path| {
        let lines = fs::read_to_string(directory.join("secrets.jsonl")).unwrap();
        let secrets: Vec<Secret> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let [root, leaf] = [0, 1].map(|index| Credential::from_secret(secrets.get(index)).unwrap());
        Release { then: leaf.leaf.not_before + SignedDuration::from_hours(2), root, leaf, serving: secrets[2].clone() }
    };
    let directories = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")).unwrap();
    let releases: Vec<_> = directories.map(|entry| read(&entry.unwrap().path())).collect();
    assert!(!releases.is_empty());
    releases
}

#[test]
fn a_released_root_and_leaf_are_kept_and_the_root_signs_the_next_leaf() {
    for Release { root, leaf, then, .. } in releases() {
        assert!(ensure_root(Some(root.clone()), "default root", then).unwrap().credential == root);
        let request = LeafRequest { dns_names: leaf.leaf.dns_names.clone(), lifetime: Lifetime::default() };
        let leaf_at = |now| ensure_leaf(Some(leaf.clone()), &root, &request, now).unwrap().credential;
        assert!(leaf_at(then) == leaf);

        let renewed = leaf_at(leaf.expiry());
        assert!(renewed.leaf.is_signed_by(&root.leaf));
        assert_eq!(renewed.check(HOST, leaf.expiry()), Ok(()));
    }
}

#[test]
fn a_released_change_of_root_goes_on_where_it_was() {
    for Release { root, leaf, serving: secret, then } in releases() {
        let mut serving = Serving::from_secret(&secret).unwrap();
        serving.advance(Some(&leaf), |_| true, HOST, then);
        assert_eq!(Some(serving.to_data()), secret.data);
        assert_eq!(Certificate::read_all(&serving.bundle()).len(), 2);

        // The old root leaves a day after that release replaced it, which was before `then`.
        serving.advance(Some(&leaf), |_| true, HOST, then + DAY - SignedDuration::from_mins(30));
        assert_eq!(Certificate::read_all(&serving.bundle()), [root.leaf]);
    }
}
