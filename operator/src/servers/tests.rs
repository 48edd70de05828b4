//! Decisions about a server, without a cluster.

use std::collections::{BTreeMap, BTreeSet};

use conversion_api::{ConversionWebhookServer, Route, TargetKind, TargetRef, Wiring, names};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::decide::decide;
use super::manifests::Slots;
use super::owned::{OwnedKind, Slot, Write};
use super::usage::{Caller, Callers};
use super::{Decision, Observed};
use crate::flags::Settings;

const NOW: Timestamp = Timestamp::constant(1_700_000_000, 0);

fn server(spec: &Value) -> ConversionWebhookServer {
    let server = json!({"metadata": {"name": "main", "uid": "1"}, "spec": spec});
    ConversionWebhookServer::from_json(&server.to_string()).unwrap()
}

fn unbuilt(spec: &Value) -> Observed {
    let server = server(spec);
    Observed {
        problems: Vec::new(),
        service: server.service_ref("conv"),
        slots: Slots::new("main", "conv"),
        rival_defaults: Vec::new(),
        assigned: Vec::new(),
        callers: Callers::default(),
        objects: BTreeMap::new(),
        secrets: BTreeMap::new(),
        ready_ports: BTreeSet::new(),
        leftovers: BTreeMap::new(),
        server,
    }
}

fn built(spec: &Value) -> Observed {
    let mut observed = unbuilt(spec);
    pass(&mut observed, &Settings::example());
    assert!(pass(&mut observed, &Settings::example()).writes.is_empty());
    observed
}

/// Decides, and has what is applied, saved or deleted take effect at once.
fn pass(observed: &mut Observed, settings: &Settings) -> Decision {
    let decision = decide(observed, settings, NOW).unwrap();
    for write in &decision.writes {
        match write {
            Write::Apply(manifest) => {
                observed
                    .objects
                    .insert(manifest.slot.clone(), serde_json::from_value(manifest.object.clone()).unwrap());
            }
            Write::Save(secret) => {
                let slot = Slot::new(OwnedKind::Secret, "conv", secret.metadata.name.clone().unwrap());
                observed.secrets.insert(slot, Some(*secret.clone()));
            }
            Write::Delete { slot, .. } => drop(observed.objects.remove(slot)),
            Write::HandOverReplicas { .. } => {}
        }
    }
    decision
}

fn deployment(observed: &mut Observed) -> &mut DynamicObject {
    observed.objects.get_mut(&observed.slots.deployment).unwrap()
}

fn refusal(observed: &mut Observed) -> Option<&'static str> {
    pass(observed, &Settings::example()).refusal.map(|cause| cause.reason.as_str())
}

#[test]
fn only_an_object_with_no_owner_and_the_servers_labels_is_adopted() {
    let ours = names::identity_labels("main");
    let stranger = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "main", "uid": "2"}]);
    for (labels, owners, adopted) in [
        (ours.clone(), Value::Null, true),
        (ours, stranger, false),
        (names::identity_labels("other"), Value::Null, false),
    ] {
        let mut observed = built(&json!({}));
        let live = &mut deployment(&mut observed).metadata;
        (live.labels, live.owner_references) = (Some(labels), serde_json::from_value(owners).unwrap());
        assert_eq!(refusal(&mut observed), (!adopted).then_some("NameClash"));
        assert_eq!(json!(deployment(&mut observed).metadata.owner_references)[0]["uid"] == "1", adopted);
    }
}

#[test]
fn a_kind_that_is_switched_off_stays_on_in_pods_that_still_convert_it() {
    let off = Settings { crd_support: false, xrd_support: false, ..Settings::example() };
    for (config_kind, crd, xrd) in [(TargetKind::Crd, true, false), (TargetKind::Xrd, false, true)] {
        let mut observed = built(&json!({}));
        let target = TargetRef { kind: TargetKind::Crd, name: "kilns.pottery.test".into() };
        let service = observed.service.clone();
        let wiring = Wiring { service, route: Route::Newest, ca_bundle: Vec::new(), review_versions: Vec::new() };
        observed.callers.present.push(Caller { target, wiring, config_kind });
        pass(&mut observed, &off);
        let args = deployment(&mut observed).data["spec"]["template"]["spec"]["containers"][0]["args"].to_string();
        assert!(args.contains(&format!("crd-support={crd}")) && args.contains(&format!("xrd-support={xrd}")), "{args}");
    }
}

#[test]
fn naming_the_generated_account_keeps_it_but_does_not_claim_someone_elses() {
    let named = json!({"serviceAccountName": "main-webhook-server"});
    let mut observed = Observed { server: server(&named), ..built(&json!({})) };
    assert!(pass(&mut observed, &Settings::example()).writes.is_empty());

    let mut observed = unbuilt(&named);
    let theirs = DynamicObject::new("main-webhook-server", &OwnedKind::Account.resource());
    observed.objects.insert(observed.slots.account.clone(), theirs);
    assert_eq!(refusal(&mut observed), None);
    assert!(!observed.objects.contains_key(&observed.slots.binding));
}

#[test]
fn no_issuer_is_asked_to_overwrite_someone_elses_secret() {
    for certificate in [json!({}), json!({"issuerRef": {"name": "vault"}}), json!({"openShiftServiceCA": true})] {
        let mut observed = unbuilt(&json!({"certificate": certificate}));
        observed.secrets.insert(observed.slots.issued_secret.clone(), Some(Secret::default()));
        assert_eq!(refusal(&mut observed), Some("NameClash"), "{certificate}");
        assert!(observed.objects.is_empty());
    }
}

#[test]
fn a_count_of_zero_is_raised_before_an_autoscaler_gets_it() {
    let autoscaled = server(&json!({"autoscaling": {"minReplicas": 2, "maxReplicas": 4}}));
    let mut observed = Observed { server: autoscaled, ..built(&json!({"replicas": 0})) };
    let mut handed_over = || {
        let fields = json!([{"manager": names::FIELD_MANAGER, "fieldsV1": {"f:spec": {"f:replicas": {}}}}]);
        deployment(&mut observed).metadata.managed_fields = serde_json::from_value(fields).unwrap();
        pass(&mut observed, &Settings::example()).writes.iter().find_map(|write| match write {
            Write::HandOverReplicas { replicas, .. } => Some(*replicas),
            _ => None,
        })
    };
    assert_eq!([handed_over(), handed_over()], [None, Some(2)]);
}

#[test]
fn a_low_memory_limit_lowers_the_largest_request_unless_the_user_sets_it() {
    let last_arg = |limit: &str, extra: &[&str]| {
        let mut observed = built(&json!({"resources": {"limits": {"memory": limit}}, "extraArgs": extra}));
        let args = &deployment(&mut observed).data["spec"]["template"]["spec"]["containers"][0]["args"];
        args.as_array().unwrap().last().unwrap().clone()
    };
    assert_eq!(last_arg("128Mi", &[]), "--max-request-bytes=33554432");
    assert_eq!(last_arg("128Mi", &["--max-request-bytes=9"]), "--max-request-bytes=9");
    assert_eq!(last_arg("256Mi", &[]), "--enable-crd-support=true");
}

#[test]
fn pods_prefer_different_nodes_unless_the_spec_spreads_them_otherwise() {
    let zones = json!([{"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
    for (given, key) in [(Value::Null, "kubernetes.io/hostname"), (zones, "zone")] {
        let mut observed = built(&json!({"topologySpreadConstraints": given}));
        let pod = &deployment(&mut observed).data["spec"]["template"]["spec"];
        assert_eq!(pod["topologySpreadConstraints"][0]["topologyKey"], key);
    }
}

#[test]
fn only_the_terasky_repository_counts_as_its_image() {
    for (repository, reason) in [
        ("mirror.test/terasky-oss/declarative-conversion-webhook-server", Some("TeraSkyImage")),
        ("mirror.test/terasky-oss/declarative-conversion-webhook-server-rs", None),
        ("mirror.test/declarative-conversion-webhook-server", None),
    ] {
        assert_eq!(refusal(&mut unbuilt(&json!({"image": {"repository": repository}}))), reason, "{repository}");
    }
}
