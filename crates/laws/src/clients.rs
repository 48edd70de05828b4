//! Turns a write into a request, and into what that request means for the model.

use std::collections::BTreeMap;

use conversion_engine::PRESERVED_PREFIX;
use serde_json::{Map, Value, json};

use crate::{
    Action, Client, Kind, Request, Verb, Version, Write,
    model::{
        edit::{Editor, merge_three_ways, respell_as_go},
        restore::{Ambiguous, restore},
        view::{fill_defaults, held_by, remove_fields, set, view},
    },
    view_check::CLIENTS_OWN,
    world::{FIXED, Field},
};

/// What clients remember between their writes.
#[derive(Clone, Default)]
pub(crate) struct Clients {
    manifests: BTreeMap<&'static str, Manifest>,
    /// By version: the object as a client last read it, and the model's object at that time.
    pub exports: BTreeMap<Version, (Value, Value)>,
}

#[derive(Clone)]
struct Manifest {
    version: Version,
    /// In the model's spelling.
    content: Value,
    /// The client's own labels and annotations.
    metadata: Value,
}

pub(crate) struct Intent {
    pub request: Request,
    /// For the twin: the manifest of a server-side apply, or else the whole new object.
    pub meaning: Value,
    /// The apiserver will drop the preserved annotations, or the client has left them out.
    pub drops_annotations: bool,
    /// The model's object when the annotations in the request were read.
    pub replays: Option<Value>,
    /// The applier last wrote at another version.
    pub has_moved: bool,
    /// Its last manifest had something that this version cannot hold.
    pub gives_up_fields: bool,
}

/// One write, and what its client starts from.
pub(crate) struct Occasion<'o> {
    pub kind: &'o Kind,
    pub name: String,
    pub write: &'o Write,
    /// From a section down to the edited field.
    pub lineage: Vec<&'o Field>,
    /// As read at the write's version, if it exists.
    pub live: Option<Value>,
    pub model: &'o Value,
}

impl Clients {
    pub fn intend(&mut self, occasion: &Occasion<'_>) -> Result<Intent, Ambiguous> {
        let intent = match occasion.write.client {
            Client::ServerSideApply(applier) => self.apply(occasion, applier),
            _ => self.update(occasion),
        };
        if let Some(live) = &occasion.live {
            self.exports.insert(occasion.write.version, (live.clone(), occasion.model.clone()));
        }
        intent
    }

    /// Edits a manager's manifest, and returns it as it was and as it is.
    fn revise(&mut self, occasion: &Occasion<'_>, manager: &'static str) -> (Option<Manifest>, Manifest) {
        let (write, last) = (occasion.write, self.manifests.get(manager).cloned());
        let mut content = last.as_ref().map_or(json!({}), |last| occasion.visible(&last.content));
        // Half of the time the client takes the field as it finds it, and so comes to share it.
        if let [section, field, ..] = occasion.lineage[..]
            && write.action != Action::Nothing
            && write.seed.is_multiple_of(2)
            && let Some(found) = occasion.visible(occasion.model)[&section.name].get(&field.name)
        {
            content[&section.name][&field.name] = found.clone();
        }
        let mut metadata = last.as_ref().map_or(json!({"labels": {}, "annotations": {}}), |last| last.metadata.clone());
        occasion.edit_metadata(&mut metadata);
        let next = Manifest { version: write.version, content: occasion.edited(content), metadata };
        self.manifests.insert(manager, next.clone());
        (last, next)
    }

    fn apply(&mut self, occasion: &Occasion<'_>, applier: usize) -> Result<Intent, Ambiguous> {
        let (world, version) = (&occasion.kind.world, occasion.write.version);
        let manager =
            if occasion.is_status() { ["reporter-a", "reporter-b"] } else { ["applier-a", "applier-b"] }[applier];
        let (last, next) = self.revise(occasion, manager);
        let body = |manifest: &Manifest| {
            let mut body = occasion.blank();
            json_patch::merge(&mut body, &view(world, manifest.version, &manifest.content));
            json_patch::merge(&mut body["metadata"], &manifest.metadata);
            remove_fields(&mut body["metadata"], &|_, value| *value == json!({}));
            body
        };
        let has_annotations = |manifest: &Manifest| body(manifest)["metadata"].get("annotations").is_some();
        let mut meaning = next.content.clone();
        restore(&world.sections, version, occasion.model, &mut meaning, false)?;
        let moved = last.as_ref().filter(|last| last.version != version);
        Ok(Intent {
            request: occasion.request(Verb::Apply, manager, body(&next)),
            meaning,
            drops_annotations: last.as_ref().is_some_and(has_annotations) && !has_annotations(&next),
            replays: None,
            has_moved: moved.is_some(),
            gives_up_fields: moved.is_some_and(|last| occasion.visible(&last.content) != last.content),
        })
    }

    fn update(&mut self, occasion: &Occasion<'_>) -> Result<Intent, Ambiguous> {
        let (world, Write { client, version, .. }) = (&occasion.kind.world, occasion.write);
        let (old, section) = (occasion.visible(occasion.model), &occasion.lineage[0].name);
        let mut target = occasion.live.clone().unwrap_or_else(|| occasion.blank());
        let mut manager = if occasion.is_status() { "controller" } else { "editor" };
        let mut new = old.clone();
        if *client == Client::ClientSideApply && !occasion.is_status() {
            manager = "kubectl";
            let (last, next) = self.revise(occasion, manager);
            let last = last.map_or(Value::Null, |last| occasion.visible(&last.content));
            merge_three_ways(&mut new[section], &last[section], &next.content[section]);
            let applied = view(world, *version, &next.content).to_string();
            target["metadata"]["annotations"][format!("{CLIENTS_OWN}last-applied")] = applied.into();
        } else {
            new = occasion.edited(new);
            occasion.edit_metadata(&mut target["metadata"]);
        }
        if *client == Client::TypedUpdate {
            respell_as_go(&occasion.lineage[0].children, *version, &mut new[section]);
        }
        json_patch::merge(&mut target, &merge_patch(&view(world, *version, &old), &view(world, *version, &new)));
        let export = self.exports.get(version).filter(|_| *client == Client::Replay);
        let drops_annotations = *client == Client::Replace || export.is_some();
        if drops_annotations {
            remove_fields(&mut target["metadata"], &|key, _| key.starts_with(PRESERVED_PREFIX));
            let earlier = export.and_then(|(object, _)| object["metadata"]["annotations"].as_object());
            for (key, value) in earlier.into_iter().flatten().filter(|(key, _)| key.starts_with(PRESERVED_PREFIX)) {
                target["metadata"]["annotations"][key] = value.clone();
            }
        }
        fill_defaults(&occasion.lineage[0].children, *version, &mut new[section]);
        restore(&world.sections, *version, occasion.model, &mut new, true)?;
        let (verb, body) = encode(*client, occasion.live.as_ref(), target);
        let (request, replays) = (occasion.request(verb, manager, body), export.map(|(_, model)| model.clone()));
        Ok(Intent { request, meaning: new, drops_annotations, replays, has_moved: false, gives_up_fields: false })
    }
}

impl Occasion<'_> {
    pub fn is_status(&self) -> bool {
        self.lineage[0].name == "status"
    }

    fn visible(&self, object: &Value) -> Value {
        held_by(&self.kind.world.sections, &[self.write.version], object)
    }

    fn edited(&self, mut object: Value) -> Value {
        let Write { version, action, serial, seed, .. } = self.write;
        let section = self.lineage[0];
        object[&section.name][&section.children[0].name] = FIXED.into();
        Editor::new(*version, *serial, *seed).edit(&self.lineage, *action, &mut object);
        self.visible(&object)
    }

    fn edit_metadata(&self, metadata: &mut Value) {
        let place = match self.write.action {
            Action::Label if !self.is_status() => "labels",
            Action::Annotate if !self.is_status() => "annotations",
            _ => return,
        };
        let key = format!("{CLIENTS_OWN}note");
        let value = metadata[place].get(&key).is_none().then(|| format!("t{}", self.write.serial).into());
        set(&mut metadata[place], &key, value);
    }

    fn blank(&self) -> Value {
        let metadata = json!({"name": self.name, "namespace": "default"});
        json!({"apiVersion": self.kind.api_version(self.write.version), "kind": Kind::NAME, "metadata": metadata})
    }

    fn request(&self, verb: Verb, manager: &'static str, body: Value) -> Request {
        Request { verb, version: self.write.version, is_status: self.is_status(), manager, body }
    }
}

fn encode(client: Client, live: Option<&Value>, mut target: Value) -> (Verb, Value) {
    match (live, client) {
        (None, _) => (Verb::Create, target),
        (Some(live), Client::MergePatch | Client::ClientSideApply) => (Verb::MergePatch, merge_patch(live, &target)),
        (Some(live), Client::JsonPatch) => (Verb::JsonPatch, json!(json_patch::diff(live, &target))),
        (Some(_), _) => {
            // The apiserver takes an update without them to leave them as they are.
            set(&mut target["metadata"], "managedFields", None);
            (Verb::Update, target)
        }
    }
}

fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Value::Object(old), Value::Object(new)) = (old, new) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    removed.chain(changed).collect::<Map<_, _>>().into()
}
