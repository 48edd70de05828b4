//! What pods present and what their clients trust, kept in one Secret so that the two never disagree.
//!
//! An issuer may change root and leaf at once. The new root first joins the bundle; the new leaf is presented only when
//! every client has that root; and the old root leaves a day later, long after the last pod has reloaded.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use serde::{Deserialize, Serialize};

use super::credential::{ROOTS, entry};
use super::{Certificate, Credential};

/// The time for every apiserver to learn of a bundle that one of them has stored.
const SETTLE: SignedDuration = SignedDuration::from_secs(5);
const RETENTION: SignedDuration = SignedDuration::from_hours(24);

/// The Secret's entry for the [`RootTimes`]. A later layout would take another key.
const TIMES: &str = "rotation.v1.json";

#[derive(Clone, PartialEq, Eq)]
pub struct Serving {
    pub presented: Credential,
    roots: Vec<Certificate>,
    times: RootTimes,
}

/// Unix times by root fingerprint. Losing it only restarts the waits.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
struct RootTimes {
    /// Since when every client has had the root that is next.
    trusted: BTreeMap<String, i64>,
    /// Since when a root has been neither presented nor next.
    replaced: BTreeMap<String, i64>,
}

impl Serving {
    pub fn new(presented: Credential) -> Self {
        Self { roots: vec![presented.root.clone()], presented, times: RootTimes::default() }
    }

    pub fn from_secret(secret: &Secret) -> Option<Self> {
        Some(Self {
            presented: Credential::from_secret(Some(secret)).ok()?,
            roots: Certificate::read_all(entry(secret, ROOTS)),
            times: serde_json::from_slice(entry(secret, TIMES)).unwrap_or_default(),
        })
    }

    pub fn to_data(&self) -> BTreeMap<String, ByteString> {
        let mut data = self.presented.to_data();
        data.insert(ROOTS.to_owned(), ByteString(self.bundle()));
        data.insert(TIMES.to_owned(), ByteString(serde_json::to_vec(&self.times).expect("the times are plain JSON")));
        data
    }

    /// What every client's `caBundle` should be.
    pub fn bundle(&self) -> Vec<u8> {
        self.roots.iter().map(Certificate::to_pem).collect::<String>().into_bytes()
    }

    /// Moves as far towards presenting `issued` as is safe. `issued` has passed [`Credential::check`], or is `None`;
    /// `all_trust` says whether every client has a root. Returns when time alone will call for another step.
    pub fn advance(
        &mut self,
        issued: Option<&Credential>,
        all_trust: impl Fn(&Certificate) -> bool,
        host: &str,
        now: Timestamp,
    ) -> Timestamp {
        let since = |times: &BTreeMap<String, i64>, root: &Certificate| {
            let recorded = times.get(&root.fingerprint()).and_then(|second| Timestamp::from_second(*second).ok());
            recorded.filter(|time| *time <= now).unwrap_or(now)
        };
        let previous = std::mem::take(&mut self.times);
        let mut deadlines = Vec::new();
        let next = issued.map(|issued| issued.root.clone());
        for root in [Some(self.presented.root.clone()), next.clone()].into_iter().flatten() {
            if !self.roots.contains(&root) {
                self.roots.push(root);
            }
        }

        if let Some(issued) = issued {
            let trusted_since = all_trust(&issued.root).then(|| since(&previous.trusted, &issued.root));
            let nothing_to_lose = issued.root == self.presented.root
                || issued.leaf == self.presented.leaf
                || self.presented.check(host, now).is_err();
            if nothing_to_lose || trusted_since.is_some_and(|since| since + SETTLE <= now) {
                self.presented = issued.clone();
            } else if let Some(since) = trusted_since {
                self.times.trusted.insert(issued.root.fingerprint(), since.as_second());
                deadlines.push(since + SETTLE);
            }
        }

        self.roots.retain(|root| {
            if *root == self.presented.root || Some(root) == next.as_ref() {
                return true;
            }
            let replaced = since(&previous.replaced, root);
            let leaves = root.not_after.min(replaced + RETENTION);
            if now < leaves {
                self.times.replaced.insert(root.fingerprint(), replaced.as_second());
                deadlines.push(leaves);
            }
            now < leaves
        });
        deadlines.push(self.presented.expiry());
        deadlines.into_iter().filter(|deadline| *deadline > now).min().unwrap_or(Timestamp::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::super::authority::tests::{HOST, NOW, leaf_of, root};
    use super::*;

    /// One pass of an operator that remembers nothing but the Secret.
    fn step(serving: &mut Serving, issued: Option<&Credential>, trusted: bool, now: Timestamp) -> Timestamp {
        let deadline = serving.advance(issued, |_| trusted, HOST, now);
        *serving = Serving::from_secret(&Secret { data: Some(serving.to_data()), ..Secret::default() }).unwrap();
        deadline
    }

    #[test]
    fn a_new_leaf_of_the_same_root_is_presented_at_once_and_leaves_the_bundle_alone() {
        let signer = root();
        let (mut serving, renewed) = (Serving::new(leaf_of(&signer)), leaf_of(&signer));
        let bundle = serving.bundle();
        step(&mut serving, Some(&renewed), false, NOW);
        assert!(serving.presented == renewed && serving.bundle() == bundle);
    }

    #[test]
    fn a_new_root_is_trusted_before_it_is_presented_and_the_old_one_stays_a_day() {
        let (old, new) = (leaf_of(&root()), leaf_of(&root()));
        let mut serving = Serving::new(old.clone());
        step(&mut serving, Some(&new), false, NOW);
        step(&mut serving, Some(&new), false, NOW + RETENTION * 2);
        assert!(serving.presented == old && serving.roots == [old.root.clone(), new.root.clone()]);

        let settled = step(&mut serving, Some(&new), true, NOW + RETENTION * 2);
        assert!(serving.presented == old);
        let retired = step(&mut serving, Some(&new), true, settled);
        assert!(serving.presented == new && old.root.is_in(&serving.bundle()));
        assert_eq!(retired, settled + RETENTION);

        step(&mut serving, Some(&new), true, retired);
        assert_eq!(serving.roots, [new.root]);
    }

    #[test]
    fn a_client_that_loses_the_new_root_restarts_the_wait() {
        let (old, new) = (leaf_of(&root()), leaf_of(&root()));
        let mut serving = Serving::new(old.clone());
        let settled = step(&mut serving, Some(&new), true, NOW);
        step(&mut serving, Some(&new), false, settled);
        step(&mut serving, Some(&new), true, settled);
        assert!(serving.presented == old);
    }

    #[test]
    fn the_last_good_pair_stays_while_the_issuer_fails_and_an_expired_one_waits_for_nobody() {
        let (old, new) = (leaf_of(&root()), leaf_of(&root()));
        let mut serving = Serving::new(old.clone());
        let expiry = step(&mut serving, None, true, NOW);
        assert!(serving.presented == old && expiry == old.leaf.not_after);
        step(&mut serving, Some(&new), false, expiry);
        assert!(serving.presented == new);
    }
}
