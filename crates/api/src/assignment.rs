//! Which server serves a config, and which config owns a target. The operator and every replica work these out
//! separately, so they depend on nothing but their arguments.

use std::collections::BTreeMap;

use kube::core::{Selector, SelectorExt};
use sha2::{Digest, Sha256};

use crate::{Config, ConversionWebhookServer};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unassigned {
    #[error("spec.webhookServerRef names ConversionWebhookServer {0}, which does not exist; create it or name another")]
    NoSuchServer(String),
    #[error("no ConversionWebhookServer is the default; set spec.default on one, or spec.webhookServerRef here")]
    NoDefault,
    #[error("several ConversionWebhookServers are the default ({}); clear spec.default on all but one", .0.join(", "))]
    SeveralDefaults(Vec<String>),
}

/// The server of a config: the one that it names, else its share of the pool, else the default. `servers` are all
/// that exist, terminating ones included, in any order.
pub fn assign<'a>(
    config: &Config,
    servers: impl IntoIterator<Item = &'a ConversionWebhookServer>,
) -> Result<&'a ConversionWebhookServer, Unassigned> {
    let mut servers: Vec<_> = servers.into_iter().collect();
    servers.sort_by_key(|server| server.name());
    if let Some(name) = config.server_ref() {
        let named = servers.into_iter().find(|server| server.name() == name);
        return named.ok_or_else(|| Unassigned::NoSuchServer(name.to_owned()));
    }
    let bids = servers.iter().filter_map(|server| {
        let weight = server.pool_weight().filter(|_| selects(server, config))?;
        Some((*server, bid(server.name(), weight, &config.target.name)))
    });
    if let Some((winner, _)) = bids.max_by(|(_, a), (_, b)| a.total_cmp(b)) {
        return Ok(winner);
    }
    servers.retain(|server| server.is_default());
    match servers.as_slice() {
        [] => Err(Unassigned::NoDefault),
        [only] => Ok(only),
        several => Err(Unassigned::SeveralDefaults(several.iter().map(|server| server.name().to_owned()).collect())),
    }
}

/// Weighted rendezvous hashing. Changing this function would move targets between servers on upgrade.
fn bid(server: &str, weight: i32, target: &str) -> f64 {
    let hash = Sha256::digest(format!("{server}/{target}"));
    let uniform = (f64::from(u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]])) + 0.5) / 2f64.powi(32);
    f64::from(weight) / -uniform.ln()
}

/// Whether the server's `cacheSelector` matches the config, with the look-up labels that it would have there.
pub fn selects(server: &ConversionWebhookServer, config: &Config) -> bool {
    let Some(selector) = server.spec.cache_selector.clone() else { return true };
    let mut labels: BTreeMap<_, _> = config.metadata.labels.clone().unwrap_or_default();
    let lookup = config.lookup_labels(Some(server.name()));
    labels.extend(lookup.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));
    Selector::try_from(selector).is_ok_and(|selector| selector.matches(&labels))
}

/// The other servers that claim `default`, if `server` does.
pub fn rival_defaults<'a>(
    server: &ConversionWebhookServer,
    servers: impl IntoIterator<Item = &'a ConversionWebhookServer>,
) -> Vec<&'a str> {
    let is_rival = |other: &&ConversionWebhookServer| other.is_default() && other.name() != server.name();
    let mut rivals: Vec<_> = servers.into_iter().filter(is_rival).map(ConversionWebhookServer::name).collect();
    rivals.retain(|_| server.is_default());
    rivals.sort_unstable();
    rivals
}

/// Of the configs that name one target, the one whose rules count: one that is not being deleted, then a user's own,
/// then the one that the target is `managed_by`, then the oldest, then the first by name.
pub fn owner<'a>(claimants: impl IntoIterator<Item = &'a Config>, managed_by: Option<&str>) -> Option<&'a Config> {
    claimants.into_iter().min_by_key(|config| {
        let created = config.metadata.creation_timestamp.as_ref().map(|time| time.0);
        (config.is_deleting(), config.is_packaged(), Some(config.name()) != managed_by, created, config.name())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{TargetKind, names};

    fn server(name: &str, spec: &Value) -> ConversionWebhookServer {
        ConversionWebhookServer::new(name, serde_json::from_value(spec.clone()).unwrap())
    }

    fn member(name: &str, weight: i32) -> ConversionWebhookServer {
        server(name, &json!({"sharding": {"enabled": true, "weight": weight}}))
    }

    fn config(metadata: &Value, target: &str, server: &str) -> Config {
        let spec = json!({"targetCRD": {"name": target}, "webhookServerRef": {"name": server}});
        Config::from_json(TargetKind::Crd, &json!({"metadata": metadata, "spec": spec}).to_string()).unwrap()
    }

    fn assigned(target: &str, named: &str, servers: &[ConversionWebhookServer]) -> Result<String, Unassigned> {
        assign(&config(&json!({}), target, named), servers).map(|server| server.name().to_owned())
    }

    #[test]
    fn a_reference_beats_the_pool_which_beats_the_default() {
        let servers = [server("main", &json!({"default": true})), member("shard", 1), server("own", &json!({}))];
        assert_eq!(assigned("a", "own", &servers).unwrap(), "own");
        assert_eq!(assigned("a", "", &servers).unwrap(), "shard");
        assert_eq!(assigned("a", "", &servers[..1]).unwrap(), "main");
        assert_eq!(assigned("a", "gone", &servers), Err(Unassigned::NoSuchServer("gone".into())));
        assert_eq!(assigned("a", "", &servers[2..]), Err(Unassigned::NoDefault));
        let both = ["b", "a"].map(|name| server(name, &json!({"default": true})));
        assert_eq!(assigned("a", "", &both), Err(Unassigned::SeveralDefaults(vec!["a".into(), "b".into()])));
    }

    #[test]
    fn a_new_member_takes_its_weight_and_moves_nothing_else() {
        let pool = [member("a", 1), member("b", 1), member("c", 2)];
        let mut won = 0;
        for target in (0..1000).map(|n| format!("kind{n}.pottery.test")) {
            let (before, after) = (assigned(&target, "", &pool[..2]).unwrap(), assigned(&target, "", &pool).unwrap());
            assert!(after == before || after == "c");
            won += i32::from(after == "c");
        }
        assert!((450..550).contains(&won), "{won}");
    }

    #[test]
    fn a_member_wins_only_what_its_selector_lets_it_serve() {
        let picky = |labels: Value| {
            let spec = json!({"sharding": {"enabled": true}, "cacheSelector": {"matchLabels": labels}});
            [server("main", &json!({"default": true})), server("shard", &spec)]
        };
        assert_eq!(assigned("a", "", &picky(json!({"team": "clay"}))).unwrap(), "main");
        assert_eq!(assigned("a", "", &picky(json!({names::SERVER_LABEL: "shard"}))).unwrap(), "shard");
    }

    #[test]
    fn the_incumbent_owns_a_target_until_it_is_deleted() {
        let made =
            |name: &str, year: u32| json!({"name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        let mut configs = [config(&made("a", 2021), "t", ""), config(&made("b", 2020), "t", "")];
        assert_eq!(owner(&configs, None).unwrap().name(), "b");
        assert_eq!(owner(&configs, Some("a")).unwrap().name(), "a");
        configs[0].metadata.deletion_timestamp = configs[0].metadata.creation_timestamp.clone();
        assert_eq!(owner(&configs, Some("a")).unwrap().name(), "b");
    }
}
