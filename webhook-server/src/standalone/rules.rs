//! Reads one CRD, and compiles the rules in its annotation as a fleet's replica would a config's.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use conversion_api::{
    Config, ConversionRevision, RevisionId, Route, ServiceRef, Target, TargetKind, TargetRef,
    config::Serving,
    names::{RULES_ANNOTATION, sha256_hex},
    packaged,
    status::ConfigStatus,
};
use conversion_engine::{RawJson, Review, schema::Schema};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Api, Client, api::DynamicObject};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    loader::{Observed, compile, compile_in_turn},
    registry::Entry,
};

/// Of one CRD. A request for an older one is answered by the newest rules.
const MAX_STAMPS: usize = 16;

#[derive(Default)]
pub struct Crd {
    pub name: String,
    /// `None` if it does not exist.
    pub target: Option<Target>,
    /// Its `spec.conversion`.
    pub conversion: Value,
    /// Of its present rules and schemas, if they are sound.
    pub revision: Option<Arc<ConversionRevision>>,
    pub recheck_at: Option<Instant>,
}

impl Crd {
    pub async fn fetch(client: &Client, name: &str) -> Result<Self> {
        let crds = Api::<DynamicObject>::all_with(client.clone(), &TargetKind::Crd.resources()[0]);
        let mut object = crds.get_opt(name).await?.map(|object| json!(object));
        let target = object.as_ref().map(Target::from_value).transpose()?;
        let conversion = object.as_mut().map(|object| object["spec"]["conversion"].take()).unwrap_or_default();
        Ok(Self { name: name.to_owned(), target, conversion, ..Self::default() })
    }

    pub fn client_config(&self) -> &Value {
        &self.conversion["webhook"]["clientConfig"]
    }

    /// What the path in its wiring has in place of a revision.
    pub fn stamp(&self) -> Option<RevisionId> {
        let (target, route) = Route::parse(self.client_config()["service"]["path"].as_str()?)?;
        route.revision().filter(|_| target == self.name).cloned()
    }

    pub fn points_at(&self, service: &ServiceRef) -> bool {
        let own = &self.client_config()["service"];
        own["name"] == service.name && own["namespace"] == service.namespace
    }

    /// `last_good` stands in for rules that do not compile, in a replica that has no earlier ones.
    pub async fn compile(
        self,
        previous: Option<Arc<Entry>>,
        last_good: Option<ConversionRevision>,
        service: &ServiceRef,
    ) -> Result<(Self, Option<Entry>)> {
        let (span, is_wired_here) = (tracing::info_span!("load", object = self.name), self.points_at(service));
        let compile = move || {
            let (mut crd, _entered) = (self, span.entered());
            let entry = crd.entry(previous.as_deref(), last_good).map(|entry| Entry { is_wired_here, ..entry });
            (crd, entry)
        };
        Ok(compile_in_turn(compile).await?)
    }

    fn entry(&mut self, previous: Option<&Entry>, last_good: Option<ConversionRevision>) -> Option<Entry> {
        let held = previous.and_then(|entry| Some(entry.newest.as_ref()?.id.clone()));
        let stored = last_good
            .filter(|_| held.is_none())
            .and_then(|it| Some((RevisionId::parse(it.metadata.name.as_ref()?)?, it)));
        let route = held.or_else(|| Some(stored.as_ref()?.0.clone())).map_or(Route::Newest, Route::Revision);
        let observed = Observed {
            config: Some(Arc::new(self.config())),
            target: self.target.take(),
            is_assigned: true,
            routes: vec![route],
            is_propagating: false,
            stored: BTreeMap::from_iter(stored),
        };
        let (entry, recheck_at) = compile::entry(previous, &observed, Instant::now());
        (self.target, self.recheck_at) = (observed.target, recheck_at);

        let mut entry = Entry { config: None, ..entry? };
        let newest = entry.newest.as_ref().map(|newest| newest.id.clone());
        let held = newest.as_ref().and_then(|id| entry.revisions.get(id));
        self.revision = held.filter(|_| entry.failure.is_none()).map(|held| Arc::clone(&held.stored));
        let (stamp, revisions) = (self.stamp(), &entry.revisions);
        entry.stamps.retain(|(old, id)| Some(old) != stamp.as_ref() && revisions.contains_key(id));
        entry.stamps.splice(..0, stamp.clone().zip(newest));
        entry.stamps.truncate(MAX_STAMPS);
        entry.wired = Some(stamp.clone().map_or(Route::Newest, Route::Revision));
        let versions = self.target.iter().filter(|_| stamp.is_none()).flat_map(|target| &target.schemas.versions);
        entry.schemas = versions.map(|version| (version.name.clone(), Schema::parse_root(&version.schema))).collect();
        Some(entry)
    }

    fn config(&self) -> Config {
        let missing = || Err(format!("it has no annotation {RULES_ANNOTATION}; add that with `convctl package`"));
        let mut config =
            self.target.as_ref().and_then(packaged::config).unwrap_or_else(missing).unwrap_or_else(|why| Config {
                metadata: ObjectMeta::default(),
                target: TargetRef { kind: TargetKind::Crd, name: self.name.clone() },
                serving: Serving::default(),
                rules: Err(why),
                status: ConfigStatus::default(),
            });
        if let Some(why) = packaged::needs_operator(&config) {
            (config.rules, config.serving) = (Err(why.to_owned()), Serving::default());
        }
        // The rules are analysed again when this changes.
        let text = self.target.as_ref().and_then(|target| target.annotation(RULES_ANNOTATION));
        (config.metadata.uid, config.metadata.generation) = (text.map(|text| sha256_hex(text.as_bytes())), Some(1));
        config
    }
}

/// Whether a review has an object with a version or a field that these schemas lack. The apiserver prunes what it sends, so
/// its own schemas are then newer.
pub fn has_undeclared(schemas: &[(String, Schema)], body: &[u8]) -> bool {
    let Ok(review) = Review::parse(body) else { return false };
    let schema_of = |api_version: &str| schemas.iter().find(|(name, _)| api_version.rsplit('/').next() == Some(name));
    let is_declared = |object: &RawJson<&str>| {
        let Ok(Head { api_version, metadata: Some(_) }) = serde_json::from_str(object.get()) else { return true };
        schema_of(&api_version).is_some_and(|(_, schema)| schema.declares_all_of(*object))
    };
    schema_of(review.desired_api_version()).is_none() || !review.objects().iter().all(is_declared)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: String,
    metadata: Option<IgnoredAny>,
}
