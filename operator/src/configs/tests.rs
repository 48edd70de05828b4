//! Decisions and statuses, without a cluster.

use std::sync::Arc;

use conversion_api::status::{ConfigStatus, Phase};
use conversion_api::{Config, ConversionRevision, ConversionWebhookServer, RevisionId, Route, Target, TargetKind};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::decide::decide;
use super::report::{Achieved, report};
use super::write_policy::PolicyState;
use super::{Change, Decision, Observed};
use crate::conditions::find;
use crate::flags::Settings;

/// A cluster with one target, one config and some servers, on which a pass takes effect at once.
struct World {
    crd: Value,
    config: Value,
    servers: Vec<Value>,
    bundle: &'static str,
    revisions: Vec<RevisionId>,
    last_stored: Option<ConversionRevision>,
}

fn server(name: &str, ready: bool) -> Value {
    let condition = |type_| {
        let status = if ready { "True" } else { "False" };
        json!({"type": type_, "status": status, "reason": "", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"})
    };
    let conditions = ["Available", "CertificateReady", "ServiceReady"].map(condition);
    let endpoint = format!("https://{name}-webhook-server.conv.svc:443");
    json!({
        "metadata": {"name": name},
        "spec": {"default": name == "main"},
        "status": {"endpoint": endpoint, "readyReplicas": 1, "revisionFormat": conversion_api::revision::FORMAT, "conditions": conditions},
    })
}

impl World {
    fn new() -> Self {
        let version = |name: &str, field: &str| {
            let spec = json!({"type": "object", "properties": {field: {"type": "integer"}}});
            let schema = json!({"type": "object", "properties": {"spec": spec}});
            json!({"name": name, "served": true, "storage": name == "v2", "schema": {"openAPIV3Schema": schema}})
        };
        let rule =
            json!({"strategy": "FieldRename", "fieldRename": {"hubPath": "spec.heat", "spokePath": "spec.warmth"}});
        Self {
            crd: json!({
                "kind": "CustomResourceDefinition",
                "metadata": {"name": "kilns.pottery.test", "uid": "1"},
                "spec": {"versions": [version("v1", "warmth"), version("v2", "heat")]},
                "status": {"storedVersions": ["v2"], "conditions": [{"type": "Established", "status": "True"}]},
            }),
            config: json!({
                "metadata": {"name": "kilns"},
                "spec": {"targetCRD": {"name": "kilns.pottery.test"}, "hubVersion": "v2", "spokes": [{"version": "v1", "rules": [rule]}]},
            }),
            servers: vec![server("main", true)],
            bundle: "first",
            revisions: Vec::new(),
            last_stored: None,
        }
    }

    fn wired() -> Self {
        let mut world = Self::new();
        assert_eq!(world.state(), (Phase::Applied, "Applied".into()));
        world
    }

    fn observe(&self) -> Observed {
        let config = Config::from_json(TargetKind::Crd, &self.config.to_string()).unwrap();
        let servers =
            self.servers.iter().map(|server| ConversionWebhookServer::from_json(&server.to_string()).unwrap());
        let servers: Vec<_> = servers.map(Arc::new).collect();
        Observed {
            reference: config.target.clone(),
            target: Target::from_value(&self.crd).ok(),
            generated: Vec::new(),
            claimants: vec![config],
            bundles: servers.iter().map(|server| (server.service_ref("conv").host(), self.bundle.into())).collect(),
            servers,
            revisions: self.revisions.clone(),
            wired_revision: self.last_stored.clone(),
        }
    }

    fn decide(&self) -> Decision {
        decide(&self.observe(), &Settings::example())
    }

    fn pass(&mut self) -> ConfigStatus {
        let (observed, decision) = (self.observe(), self.decide());
        if let Some(Change::Wire { wiring, annotations }) = &decision.change {
            self.crd["spec"]["conversion"] = wiring.to_conversion("kilns.pottery.test");
            self.crd["metadata"]["annotations"] = json!(annotations);
        }
        self.last_stored = decision.revision.clone().or(self.last_stored.take());
        let status = report(&observed.claimants[0], &observed, &decision, &Achieved::default(), Timestamp::UNIX_EPOCH);
        self.config["status"] = json!(status);
        status
    }

    /// The phase and the reason of `Ready` after one pass, which must be all that it takes.
    fn state(&mut self) -> (Phase, String) {
        let status = self.pass();
        assert_eq!(self.decide().change, None);
        assert_eq!(self.pass(), status);
        (status.phase.unwrap(), find(&status.conditions, "Ready").unwrap().reason.clone())
    }

    fn route(&self) -> Option<Route> {
        self.observe().wiring().map(|wiring| wiring.route.clone())
    }

    fn break_rules(&mut self) {
        self.config["spec"]["spokes"][0]["rules"] = json!([]);
    }

    fn delete_config(&mut self) {
        self.config["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z");
    }
}

#[test]
fn a_failed_gate_keeps_a_target_as_it_was_wired_or_not() {
    type Edit = fn(&mut World);
    let gates: [(Edit, Phase, &str, &str); 8] = [
        (|world| world.config["spec"]["hubVersion"] = json!("v9"), Phase::Invalid, "Invalid", "PostApplyInvalid"),
        (|world| world.config["spec"]["spokes"] = json!(7), Phase::Invalid, "Invalid", "PostApplyInvalid"),
        (World::break_rules, Phase::Invalid, "ValidationFailed", "SchemaDrift"),
        (|world| world.servers[0]["spec"]["default"] = json!(false), Phase::Invalid, "Invalid", "PostApplyInvalid"),
        (|world| world.crd["status"]["conditions"] = json!([]), Phase::Pending, "NotEstablished", "NotEstablished"),
        (|world| world.servers[0] = server("main", false), Phase::Pending, "ServerNotReady", "ServerNotReady"),
        (
            |world| world.servers[0]["status"]["revisionFormat"] = Value::Null,
            Phase::Pending,
            "ServerNotReady",
            "ServerNotReady",
        ),
        (
            |world| world.servers[0]["spec"]["cacheSelector"] = json!({"matchLabels": {"a": "b"}}),
            Phase::Pending,
            "NotSelected",
            "NotSelected",
        ),
    ];
    for (fail, phase, reason, stale_reason) in gates {
        let mut unwired = World::new();
        fail(&mut unwired);
        assert_eq!((unwired.state(), unwired.route()), ((phase, reason.into()), None));

        let mut wired = World::wired();
        let route = wired.route();
        fail(&mut wired);
        wired.bundle = "second";
        assert_eq!((wired.state(), wired.route()), ((Phase::Stale, stale_reason.into()), route));
        assert_eq!(wired.observe().wiring().unwrap().ca_bundle, b"second");
    }
}

#[test]
fn a_missing_target_is_stale_only_if_it_was_wired() {
    for (mut world, phase) in [(World::new(), Phase::Invalid), (World::wired(), Phase::Stale)] {
        world.crd = Value::Null;
        assert_eq!(world.state().0, phase);
    }
}

#[test]
fn fail_closed_closes_on_drift_only_and_the_other_policy_reopens() {
    let mut world = World::wired();
    let good = world.route();
    world.config["spec"]["driftPolicy"] = json!("FailClosed");
    world.servers[0]["spec"]["default"] = json!(false);
    assert_eq!((world.state().0, world.route()), (Phase::Stale, good.clone()));
    world.break_rules();
    assert_eq!((world.state(), world.route()), ((Phase::Failed, "FailedClosed".into()), Some(Route::Closed)));
    assert!(world.decide().pinned.contains(good.as_ref().and_then(Route::revision).unwrap()));
    world.config["spec"]["driftPolicy"] = json!("KeepServingStale");
    assert_eq!((world.state().0, world.route()), (Phase::Stale, good));
}

#[test]
fn fail_closed_stays_open_for_a_version_on_its_way_while_the_wired_rules_fit() {
    let new_spoke: fn(&mut Value) = |spec| spec["spokes"].as_array_mut().unwrap().push(json!({"version": "v3"}));
    let new_hub = |spec: &mut Value| {
        spec["hubVersion"] = json!("v3");
        spec["spokes"].as_array_mut().unwrap().push(json!({"version": "v2"}));
    };
    for name_v3 in [new_spoke, new_hub] {
        let mut world = World::wired();
        let good = world.route();
        world.config["spec"]["driftPolicy"] = json!("FailClosed");
        name_v3(&mut world.config["spec"]);
        assert_eq!((world.state().0, world.route()), (Phase::Stale, good));
        world.crd["spec"]["versions"][1]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["glaze"] =
            json!({"type": "string"});
        assert_eq!((world.state().0, world.route()), (Phase::Failed, Some(Route::Closed)));
    }
}

#[test]
fn a_target_of_a_kind_that_is_switched_off_stays_on_its_server() {
    let mut world = World::wired();
    world.servers.push(server("next", true));
    world.config["spec"]["webhookServerRef"] = json!({"name": "next"});
    assert_ne!(world.decide().change, None);
    assert_eq!(decide(&world.observe(), &Settings { crd_support: false, ..Settings::example() }).change, None);
}

#[test]
fn a_broken_config_takes_its_last_good_rules_to_a_new_server_once_that_is_ready() {
    let mut world = World::wired();
    let good = world.route();
    world.break_rules();
    world.config["spec"]["webhookServerRef"] = json!({"name": "next"});
    for (ready, serves) in [(false, "main"), (true, "next")] {
        world.servers = vec![server("main", true), server("next", ready)];
        world.state();
        assert_eq!((world.observe().wiring().unwrap().service.server(), world.route()), (serves, good.clone()));
    }
}

#[test]
fn removed_wiring_comes_back_under_broken_rules_but_not_on_a_new_target() {
    for (uid, restored) in [("1", true), ("2", false)] {
        let mut world = World::wired();
        let good = world.route();
        world.break_rules();
        (world.crd["spec"]["conversion"], world.crd["metadata"]["uid"]) = (Value::Null, json!(uid));
        assert_eq!(world.decide().restores, restored);
        world.state();
        assert_eq!(world.route(), good.filter(|_| restored));
    }
}

#[test]
fn deletion_waits_until_one_version_is_served_and_stored() {
    let mut world = World::wired();
    world.delete_config();
    world.crd["status"]["storedVersions"] = json!(["v1", "v2"]);
    assert_eq!(world.state(), (Phase::Applied, "MultipleServedVersions".into()));
    world.crd["spec"]["versions"][0]["served"] = json!(false);
    assert_eq!(world.state(), (Phase::Applied, "MultipleStoredVersions".into()));
    world.crd["status"]["storedVersions"] = json!(["v2"]);
    assert_eq!(world.decide().change, Some(Change::Revert));
}

#[test]
fn deletion_goes_by_the_target_and_not_by_the_status() {
    let mut world = World::wired();
    world.config["status"] = Value::Null;
    world.delete_config();
    assert_eq!(world.state().1, "MultipleServedVersions");

    let mut world = World::new();
    world.delete_config();
    let decision = world.decide();
    assert!(decision.change.is_none() && decision.releases(&world.observe().claimants[0]));
}

#[test]
fn a_crd_that_another_controller_writes_to_is_not_wired() {
    let mut world = World::new();
    world.crd["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "a/b"});
    assert_eq!((world.state(), world.route()), ((Phase::Pending, "CABundleInjected".into()), None));

    let mut world = World::wired();
    let xrd =
        json!({"apiVersion": "", "kind": "CompositeResourceDefinition", "name": "kilns.pottery.test", "uid": "2"});
    world.crd["metadata"]["ownerReferences"] = json!([xrd]);
    assert_eq!(world.state(), (Phase::Invalid, "Invalid".into()));
    world.delete_config();
    assert_eq!(world.decide().change, None);
}

#[test]
fn wiring_without_a_revision_is_adopted_and_is_not_a_takeover() {
    let mut world = World::wired();
    world.crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["path"] =
        json!("/convert/kilns.pottery.test");
    (world.config["status"], world.servers[0]["status"]["revisionFormat"]) = (Value::Null, Value::Null);
    assert_eq!((world.state().0, world.route()), (Phase::Stale, Some(Route::Newest)));
    world.servers[0] = server("main", true);
    assert_eq!(find(&world.pass().conditions, "TookOver"), None);
    assert!(matches!(world.route(), Some(Route::Revision(_))));
}

#[test]
fn a_target_without_a_config_keeps_its_wiring_and_follows_the_bundle() {
    let mut world = World::wired();
    world.bundle = "second";
    let decision = decide(&Observed { claimants: Vec::new(), ..world.observe() }, &Settings::example());
    let Some(Change::Wire { wiring, .. }) = decision.change else { panic!("the bundle was not renewed") };
    assert_eq!((Some(wiring.route), wiring.ca_bundle), (world.route(), b"second".into()));
    assert_eq!(decision.pinned.len(), 1);
}

#[test]
fn the_wired_revision_and_the_three_newest_others_stay() {
    let mut world = World::wired();
    world.revisions = (0..5).map(|n| RevisionId::parse(&format!("{n:032}")).unwrap()).collect();
    world.revisions.extend(world.route().unwrap().revision().cloned());
    assert_eq!(world.decide().obsolete, world.revisions[3..5]);
}

#[test]
fn a_refused_write_is_reported_and_claims_no_wiring() {
    let world = World::new();
    let observed = world.observe();
    let achieved = Achieved { failure: Some("denied".into()), ..Achieved::default() };
    let status = report(&observed.claimants[0], &observed, &world.decide(), &achieved, Timestamp::UNIX_EPOCH);
    let applied = find(&status.conditions, "Applied").unwrap();
    assert_eq!(
        (applied.status.as_str(), applied.reason.as_str(), applied.message.as_str()),
        ("False", "ApplyFailed", "denied")
    );
    assert_eq!((status.phase, status.webhook_path), (Some(Phase::Pending), None));
}

#[test]
fn writes_are_unsafe_only_where_nothing_converts_and_the_rules_are_sound_and_change_something() {
    type Edit = fn(&mut World);
    let same_schemas: Edit =
        |world| world.crd["spec"]["versions"][0]["schema"] = world.crd["spec"]["versions"][1]["schema"].clone();
    let unsafe_writes = |edits: &[Edit]| {
        let mut world = World::new();
        for edit in edits {
            edit(&mut world);
        }
        let crd = world.decide().differing.into_iter().find(|crd| crd.is_unwired)?;
        Some((crd.writes.versions.join(","), crd.writes.every_update))
    };
    assert_eq!(unsafe_writes(&[]), Some(("v1".into(), false)));
    assert_eq!(unsafe_writes(&[|world| world.servers.clear()]), Some(("v1".into(), false)));
    let stored_as_v1: Edit = |world| world.crd["status"]["storedVersions"] = json!(["v1", "v2"]);
    assert_eq!(unsafe_writes(&[stored_as_v1]), Some(("v1".into(), true)));
    let scaled: Edit = |world| {
        let scale = json!({"hubPath": "spec.heat", "spokePath": "spec.heat", "factor": 10});
        world.config["spec"]["spokes"][0]["rules"] =
            json!([{"strategy": "NumericScale", "numericScale": scale, "acknowledgeLossy": true}]);
    };
    assert_eq!(unsafe_writes(&[same_schemas, scaled]), Some(("v1".into(), false)));

    assert_eq!(unsafe_writes(&[same_schemas, World::break_rules]), None);
    assert_eq!(unsafe_writes(&[World::break_rules]), None);
    assert_eq!(unsafe_writes(&[World::delete_config]), None);
    let foreign = |world: &mut World| {
        world.crd["spec"]["conversion"] =
            json!({"strategy": "Webhook", "webhook": {"clientConfig": {"url": "https://a"}}});
    };
    assert_eq!(unsafe_writes(&[foreign]), None);
}

#[test]
fn ready_waits_until_the_apiserver_has_dropped_the_policy() {
    let mut world = World::wired();
    let mut ready_after = |write_policy, second| {
        let (observed, achieved) = (world.observe(), Achieved { write_policy, ..Achieved::default() });
        let now = Timestamp::from_second(second).unwrap();
        let status = report(&observed.claimants[0], &observed, &world.decide(), &achieved, now);
        world.config["status"] = json!(status);
        find(&status.conditions, "Ready").unwrap().reason.clone()
    };
    assert_eq!(ready_after(PolicyState::InForce, 0), "ResumingWrites");
    assert_eq!(ready_after(PolicyState::Removed(Vec::new()), 10), "ResumingWrites");
    assert_eq!(ready_after(PolicyState::Absent, 12), "ResumingWrites");
    assert_eq!(ready_after(PolicyState::Absent, 13), "Applied");
}

#[test]
fn rules_that_drop_a_stored_version_wait_for_its_migration() {
    let mut world = World::new();
    let mut oldest = world.crd["spec"]["versions"][1].clone();
    (oldest["name"], oldest["served"], oldest["storage"]) = (json!("v0"), json!(false), json!(false));
    world.crd["spec"]["versions"].as_array_mut().unwrap().push(oldest);
    world.crd["status"]["storedVersions"] = json!(["v0", "v2"]);
    world.config["spec"]["spokes"].as_array_mut().unwrap().push(json!({"version": "v0"}));
    world.state();
    let with_rules = world.route();

    world.config["spec"]["spokes"].as_array_mut().unwrap().pop();
    assert_eq!((world.state(), world.route()), ((Phase::Stale, "MultipleStoredVersions".into()), with_rules.clone()));
    assert!(world.pass().waits_for_migration());
    world.crd["spec"]["conversion"] = Value::Null;
    assert_eq!((world.state().0, world.route()), (Phase::Stale, with_rules.clone()));
    world.crd["status"]["storedVersions"] = json!(["v2"]);
    assert_eq!(world.state().0, Phase::Applied);
    assert_ne!(world.route(), with_rules);
}

#[test]
fn the_guard_follows_the_rules_that_are_served() {
    let mut world = World::new();
    world.config["spec"]["preservation"] = json!("Guarded");
    world.state();
    world.config["spec"]["preservation"] = json!("None");
    assert_eq!(world.decide().preservation, Some(conversion_engine::Preservation::None));
    world.break_rules();
    assert_eq!(world.decide().preservation, Some(conversion_engine::Preservation::Guarded));
}

#[test]
fn last_good_rules_move_only_to_a_server_that_reads_their_format() {
    let mut world = World::wired();
    world.last_stored.as_mut().unwrap().spec.format = 2;
    world.break_rules();
    world.config["spec"]["webhookServerRef"] = json!({"name": "other"});
    world.servers.push(server("other", true));
    for (format, expected) in [(1, "main"), (2, "other")] {
        world.servers[1]["status"]["revisionFormat"] = json!(format);
        assert_eq!(world.decide().wiring.unwrap().service.server(), expected);
    }
}

#[test]
fn an_injector_is_seen_where_crossplane_takes_annotations_from() {
    let mut world = World::new();
    world.crd["spec"]["metadata"] = json!({"annotations": {"cert-manager.io/inject-ca-from": "a/b"}});
    assert_eq!(world.state(), (Phase::Pending, "CABundleInjected".into()));
}
