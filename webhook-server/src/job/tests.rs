use conversion_api::{Config, Revision, Target, TargetKind};
use conversion_serving::Reservation;
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::*;
use crate::{
    effort::{Effort, Level},
    registry::Held,
};

const MAX_REQUEST: usize = 64 << 20;
/// Lists with so many items need a thread, a reservation, and the full allowance.
const FOR_THREAD: usize = 3_000;
const FOR_RESERVATION: usize = 12_000;
const FOR_FULL_ALLOWANCE: usize = 50_000;

/// For lists whose items have `a` in v1, and `b` in v2.
fn call(budget: &Arc<Budget>) -> Call {
    let version = |name: &str, field: &str| {
        let list = json!({"type": "array", "items": {"type": "object", "properties": {field: {"type": "integer"}}}});
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"list": list}}});
        json!({"name": name, "served": true, "storage": name == "v2", "schema": schema})
    };
    let (name, versions) = ("lists.example.test", [version("v1", "a"), version("v2", "b")]);
    let crd = json!({"kind": "CustomResourceDefinition", "metadata": {"name": name}, "spec": {"versions": versions}});
    let target = Target::from_value(&crd).unwrap();
    let rename = json!({"strategy": "FieldRename", "fieldRename": {"hubPath": "b", "spokePath": "a"}});
    let rule = json!({"strategy": "ForEach", "forEach": {"hubItemsPath": "list", "spokeItemsPath": "list", "rules": [rename]}});
    let spec = json!({"targetCRD": {"name": name}, "hubVersion": "v2", "spokes": [{"version": "v1", "rules": [rule]}]});
    let config = json!({"metadata": {"name": "lists"}, "spec": spec}).to_string();
    let rules = Config::from_json(TargetKind::Crd, &config).unwrap().rules.unwrap();

    let (revision, plan) = (Revision::new(&target, &rules), conversion_engine::analyze(&rules, &target.schemas).plan);
    let stored = Arc::new(revision.to_stored().unwrap());
    let held = Held { plan: Arc::new(plan.unwrap()), fitted_to: String::new(), stored, released_at: None };
    Call {
        target: name.to_owned(),
        route: Route::Revision(revision.id()),
        entry: Some(Arc::new(Entry { revisions: [(revision.id(), held)].into(), ..Entry::default() })),
        started: Instant::now(),
        trace: None,
        registry: Arc::default(),
        budget: Arc::clone(budget),
    }
}

fn list(version: &str, field: &str, items: usize) -> Value {
    let list = vec![json!({field: 1}); items];
    json!({"apiVersion": format!("example.test/{version}"), "kind": "List", "metadata": {"name": "a"}, "list": list})
}

async fn review(call: Call, sizes: &[usize]) -> Reply {
    let objects: Vec<_> = sizes.iter().map(|items| list("v1", "a", *items)).collect();
    let body = json!({"request": {"desiredAPIVersion": "example.test/v2", "objects": objects}}).to_string();
    ReviewJob::new(call, body.into(), Reservation::default()).run().await
}

/// Leaves about `mib` of memory free.
fn occupy(budget: &Budget, mib: usize) -> Vec<Reservation> {
    let _free = budget.reserve_for_work(0, mib << 20).unwrap();
    std::iter::from_fn(|| budget.reserve_for_work(0, 8 << 20).ok()).collect()
}

#[tokio::test]
async fn an_object_converts_alike_whatever_it_needs_and_is_counted_once() {
    for items in [1, FOR_THREAD, FOR_RESERVATION, FOR_FULL_ALLOWANCE] {
        let call = call(&Arc::new(Budget::new(MAX_REQUEST)));
        let metrics = Arc::clone(&call.entry.as_ref().unwrap().metrics);
        let reply = review(call, &[2, items]).await.into_body().collect().await.unwrap().to_bytes();
        let converted = serde_json::from_slice::<Value>(&reply).unwrap()["response"]["convertedObjects"].take();
        assert!(converted == json!([list("v2", "b", 2), list("v2", "b", items)]), "{items}");
        assert_eq!(metrics.converted_objects(), 2, "{items}");
    }
}

#[tokio::test]
async fn a_small_review_with_costly_objects_is_set_apart() {
    for (items, is_inline) in [(1, true), (FOR_THREAD, false)] {
        let call = call(&Arc::new(Budget::new(MAX_REQUEST)));
        let share = Arc::clone(call.share());
        assert_eq!(review(call, &[items]).await.status(), StatusCode::OK);
        assert_eq!(share.may_try_inline(1), is_inline);
    }
}

#[tokio::test]
async fn what_an_object_needed_is_remembered_for_a_while_for_those_of_its_size() {
    let call = call(&Arc::new(Budget::new(MAX_REQUEST)));
    let (share, bytes) = (Arc::clone(call.share()), list("v1", "a", FOR_RESERVATION).to_string().len());
    review(call, &[FOR_RESERVATION, 1]).await;
    assert_eq!([share.likely_level(bytes + 10), share.likely_level(bytes / 2)], [Some(Level::Medium), None]);
    assert!((0..1000).any(|_| share.likely_level(bytes).is_none()));
}

#[tokio::test]
async fn an_object_that_needs_more_memory_than_is_free_is_told_to_try_again() {
    let budget = Arc::new(Budget::new(MAX_REQUEST));
    for (free, fitting, too_much) in [(8, FOR_THREAD, FOR_RESERVATION), (24, FOR_RESERVATION, FOR_FULL_ALLOWANCE)] {
        let _others = occupy(&budget, free);
        assert_eq!(review(call(&budget), &[fitting]).await.status(), StatusCode::OK);
        assert_eq!(review(call(&budget), &[too_much]).await.status(), StatusCode::TOO_MANY_REQUESTS);
    }
}

#[tokio::test]
async fn a_reply_needs_room_too() {
    let budget = Arc::new(Budget::new(MAX_REQUEST));
    let _others = occupy(&budget, 0);
    assert_eq!(review(call(&budget), &[FOR_THREAD]).await.status(), StatusCode::OK);
    assert_eq!(review(call(&budget), &[FOR_THREAD; 2]).await.status(), StatusCode::TOO_MANY_REQUESTS);
}

#[test]
fn no_object_is_converted_for_a_request_that_is_gone() {
    let (call, abandoned) = (call(&Arc::new(Budget::new(MAX_REQUEST))), CancellationToken::new());
    let (plan, text) = (call.entry.as_ref().unwrap().plan(&call.route).unwrap(), list("v1", "a", 1).to_string());
    let mut effort = Effort::Apart(call.apart(0, &abandoned));
    let mut convert = || effort.convert(plan, serde_json::from_str(&text).unwrap(), "v2", &mut Vec::new()).err();
    assert_eq!(convert(), None);
    abandoned.cancel();
    assert_eq!(convert(), Some(Stop::Abandoned));
}

#[tokio::test]
async fn the_guard_reserves_memory_for_what_it_parses_and_converts() {
    let budget = Arc::new(Budget::new(MAX_REQUEST));
    let guard = async |items: usize| {
        let object = list("v1", "a", items);
        let body = json!({"request": {"uid": "u", "object": object, "oldObject": object}}).to_string().into();
        GuardJob { call: call(&budget), body, reservation: Reservation::default() }.run().await.status()
    };
    assert_eq!(guard(8_000).await, StatusCode::OK);
    for (free, fitting, too_much) in [(0, 100, FOR_THREAD), (64, FOR_THREAD, 8_000)] {
        let _others = occupy(&budget, free);
        assert_eq!([guard(fitting).await, guard(too_much).await], [StatusCode::OK, StatusCode::TOO_MANY_REQUESTS]);
    }
}
