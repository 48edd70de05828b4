//! The config that joins a world's versions.

use serde_json::{Value, json};

use super::{DEFAULT, Field, Form, KEY, Kind, Leaf, Style, VERSIONS, Version, World};

impl World {
    /// A config's `spec`, without its target.
    pub fn config(&self) -> Value {
        let (mut spokes, mut rule_sets, mut list_keys) = (Vec::new(), Vec::new(), Vec::new());
        for spoke in self.versions().filter(|&version| version != self.hub) {
            let hub = self.against[spoke];
            let rules = Link { world: self, hub, spoke, rule_sets: &mut rule_sets }.rules(&self.sections, "");
            let mut entry = json!({"version": VERSIONS[spoke], "rules": rules});
            if hub != self.hub {
                entry["against"] = VERSIONS[hub].into();
            }
            spokes.push(entry);
        }
        for version in self.versions() {
            configured_keys(&self.sections, version, "", &mut list_keys);
        }
        let preservation = if self.is_guarded { "Guarded" } else { "Annotations" };
        let mut config = json!({"hubVersion": VERSIONS[self.hub], "preservation": preservation, "spokes": spokes});
        for (key, list) in [("ruleSets", rule_sets), ("listKeys", list_keys)] {
            if !list.is_empty() {
                config[key] = list.into();
            }
        }
        config
    }
}

fn configured_keys(fields: &[Field], version: Version, prefix: &str, found: &mut Vec<Value>) {
    for field in fields {
        let Some(form) = field.forms[version] else { continue };
        let path = format!("{prefix}{}", field.key(form));
        if field.kind == Kind::ListWithConfiguredKey {
            found.push(json!({"path": path, "keys": [KEY], "version": VERSIONS[version]}));
        }
        let step = if is_object(field, form) { "." } else { "[]." };
        configured_keys(&field.children, version, &format!("{path}{step}"), found);
    }
}

fn is_object(field: &Field, form: Form) -> bool {
    matches!((field.kind, form), (Kind::Object, _) | (Kind::Singleton, Form::Plain))
}

fn rule(strategy: &str, block: Value) -> Value {
    let key = match strategy {
        "CEL" => "cel".to_owned(),
        "JSONPatch" => "jsonPatch".to_owned(),
        _ => strategy[..1].to_lowercase() + &strategy[1..],
    };
    let mut rule = json!({"strategy": strategy});
    rule[key] = block;
    rule
}

/// One spoke and the version that it is written against.
struct Link<'l> {
    world: &'l World,
    hub: Version,
    spoke: Version,
    rule_sets: &'l mut Vec<Value>,
}

impl Link<'_> {
    fn rules(&mut self, fields: &[Field], prefix: &str) -> Vec<Value> {
        fields.iter().flat_map(|field| self.rules_of(field, prefix)).collect()
    }

    fn rules_of(&mut self, field: &Field, prefix: &str) -> Vec<Value> {
        let path = |form| format!("{prefix}{}", field.key(form));
        let (hub, spoke) = match (field.forms[self.hub], field.forms[self.spoke]) {
            (Some(hub), Some(spoke)) => (hub, spoke),
            (Some(form), None) => return self.one_sided(field, &path(form), "Hub").into_iter().collect(),
            (None, Some(form)) => return self.one_sided(field, &path(form), "Spoke").into_iter().collect(),
            (None, None) => return Vec::new(),
        };
        let sides = Sides { is_hub_plain: hub == Form::Plain, plain: path(Form::Plain), other: path(Form::Other) };
        let rule = match field.kind {
            Kind::Leaf(_) if hub == spoke => {
                let literal = json!({"paths": [path(hub)], "existsOn": "Spoke", "value": DEFAULT});
                match field.style {
                    Style::Fill => rule("Fill", literal),
                    Style::Omit => rule("Omit", literal),
                    _ => return Vec::new(),
                }
            }
            Kind::Leaf(leaf) => sides.leaf_rule(leaf, field),
            _ if hub == spoke && is_object(field, hub) => return self.rules(&field.children, &(path(hub) + ".")),
            kind => {
                let nested = self.rules(&field.children, "");
                let mut block = json!({"hubPath": path(hub), "spokePath": path(spoke)});
                if !nested.is_empty() {
                    block["rules"] = nested.clone().into();
                }
                match kind {
                    Kind::Singleton if hub != spoke => {
                        rule(sides.pick("ObjectToSingletonArray", "SingletonArrayToObject"), block)
                    }
                    Kind::ListOrMap if hub != spoke => {
                        block["keyField"] = KEY.into();
                        rule(sides.pick("ArrayToMapByKey", "MapToArrayByKey"), block)
                    }
                    _ if nested.is_empty() && hub == spoke => return Vec::new(),
                    _ if nested.is_empty() || kind == Kind::Object => rule("FieldRename", block),
                    _ => rule(
                        "ForEach",
                        json!({"hubItemsPath": path(hub), "spokeItemsPath": path(spoke), "rules": nested}),
                    ),
                }
            }
        };
        vec![self.arranged(field, rule)]
    }

    fn one_sided(&self, field: &Field, path: &str, side: &str) -> Option<Value> {
        // A rule that names a field would part the versions on either side of this one.
        if !self.world.joins(|version| field.is_at(version)) {
            return None;
        }
        match field.style {
            Style::Delete => Some(rule("Delete", json!({"path": path, "existsOn": side}))),
            Style::Constant => Some(rule("Constant", json!({"path": path, "existsOn": side, "value": DEFAULT}))),
            Style::DefaultValue => {
                Some(rule("DefaultValue", json!({"path": path, "existsOn": side, "default": DEFAULT})))
            }
            _ => None,
        }
    }

    fn arranged(&mut self, field: &Field, inner: Value) -> Value {
        match field.style {
            Style::Include => {
                let name = format!("{}-{}", field.name.to_lowercase(), VERSIONS[self.spoke]);
                self.rule_sets.push(json!({"name": name, "rules": [inner]}));
                rule("Include", json!({"ruleSet": name}))
            }
            Style::Switch => {
                let cases = json!([{"when": {"hub": "false", "spoke": "false"}, "rules": [inner]}, {"rules": [inner]}]);
                rule("Switch", json!({"cases": cases}))
            }
            _ => inner,
        }
    }
}

/// The paths of a field's two forms, and which side has which.
struct Sides {
    is_hub_plain: bool,
    plain: String,
    other: String,
}

impl Sides {
    fn pick<T>(&self, if_hub_is_plain: T, otherwise: T) -> T {
        if self.is_hub_plain { if_hub_is_plain } else { otherwise }
    }

    fn leaf_rule(&self, leaf: Leaf, field: &Field) -> Value {
        let (plain, other) = (self.plain.as_str(), self.other.as_str());
        let (plain_side, other_side) = self.pick(("hub", "spoke"), ("spoke", "hub"));
        let (plain_path, other_path) = (format!("{plain_side}Path"), format!("{other_side}Path"));
        let moved = |strategy: &str, mut block: Value| {
            (block[&plain_path], block[&other_path]) = (plain.into(), other.into());
            rule(strategy, block)
        };
        let in_metadata = |place: &str| {
            let mut block = json!({&plain_path: plain, "key": field.key(Form::Other), "serialization": "String"});
            block[self.pick("restoreOnReverse", "stashOnReverse")] = true.into();
            rule(&format!("{}{place}", self.pick("To", "From")), block)
        };
        match (leaf, field.style) {
            (Leaf::Text, Style::Cel) => {
                let copy = |from: &str, to: &str| format!(r#"{{?"{to}": self.?{}}}"#, from.replace('.', ".?"));
                self.cel(&copy(plain, other), &copy(other, plain))
            }
            (Leaf::Text, Style::JsonPatch) => {
                let pointer = |path: &str| format!("/{}", path.replace('.', "/"));
                let shift = |from, to| json!([{"op": "move", "from": pointer(from), "path": pointer(to)}]);
                let (hub, spoke) = self.pick((plain, other), (other, plain));
                rule("JSONPatch", json!({"hubToSpoke": shift(hub, spoke), "spokeToHub": shift(spoke, hub)}))
            }
            (Leaf::Image, Style::Cel) => self.cel(
                &format!(r#"{{"{other}": self.{plain}.repository + ":" + self.{plain}.tag}}"#),
                &format!(
                    r#"{{"{plain}": {{"repository": self.{other}.split(":")[0], "tag": self.{other}.split(":")[1]}}}}"#
                ),
            ),
            (Leaf::Flag, _) => rule("Renames", self.pick(json!({plain: other}), json!({other: plain}))),
            (Leaf::Set, _) if let Some((union, branch)) = plain.rsplit_once('.') => {
                let branches = json!([{
                    format!("{plain_side}Branch"): branch,
                    format!("{other_side}Branch"): field.key(Form::Other),
                }]);
                rule("BranchMap", json!({"hubPath": union, "spokePath": union, "branches": branches}))
            }
            (Leaf::Fixed | Leaf::Text | Leaf::Set, _) => moved("FieldRename", json!({})),
            (Leaf::Wrapped, _) => moved(self.pick("ScalarToObject", "ObjectToScalar"), json!({"key": "name"})),
            (Leaf::Pools, _) => moved(self.pick("SingletonArrayToObject", "ObjectToSingletonArray"), json!({})),
            (Leaf::Number, _) => moved("TypeCoerce", json!({})),
            (Leaf::Phase, _) => {
                let rows = [("Degraded", "Running"), ("Healthy", "Running"), ("Failed", "Stopped")];
                moved("EnumRemap", json!({"mapping": rows.map(|(from, to)| json!({plain_side: from, other_side: to}))}))
            }
            (Leaf::Millis, _) => moved("NumericScale", json!({"factor": 1000, "inverted": !self.is_hub_plain})),
            (Leaf::Quantity, _) => moved("Quantity", json!({})),
            (Leaf::Duration, _) => moved("Duration", json!({})),
            (Leaf::Durations, _) => {
                let each = rule("Duration", json!({"hubPath": ".", "spokePath": "."}));
                rule("ForEach", json!({"hubItemsPath": plain, "spokeItemsPath": plain, "rules": [each]}))
            }
            (Leaf::Image, _) => rule(
                self.pick("FieldsToScalar", "ScalarToFields"),
                json!({
                    format!("{plain_side}Fields"): {"repository": format!("{plain}.repository"), "tag": format!("{plain}.tag")},
                    &other_path: other,
                    "pattern": "^(?P<repository>[^:]+):(?P<tag>[^:]+)$",
                    "joinTemplate": "{{.repository}}:{{.tag}}",
                }),
            ),
            (Leaf::Words, _) => moved(self.pick("ListJoin", "ListSplit"), json!({"separator": ","})),
            (Leaf::Limits, _) => rule(
                self.pick("FieldsToMap", "MapToFields"),
                json!({
                    format!("{plain_side}Paths"): [format!("{plain}.cpu"), format!("{plain}.ram")],
                    format!("{other_side}MapPath"): other,
                    "keyNames": {format!("{plain}.ram"): "memory"},
                }),
            ),
            (Leaf::Tags, _) => {
                moved("MapKeyRename", json!({"renames": self.pick(json!({"owner": "team"}), json!({"team": "owner"}))}))
            }
            (Leaf::Document, _) => moved("EmbeddedDocument", json!({})),
            (Leaf::Reference, _) => moved("Reference", json!({"versions": {"apps": "v1"}})),
            (Leaf::Variable, _) => moved(
                "ListItem",
                json!({"listOn": self.pick("Spoke", "Hub"), "match": {"name": "TZ"}, "valueKey": "value"}),
            ),
            (Leaf::Annotation, _) => in_metadata("Annotation"),
            (Leaf::Label, _) => in_metadata("Label"),
        }
    }

    fn cel(&self, to_other: &str, to_plain: &str) -> Value {
        let (hub, spoke) = self.pick((&self.plain, &self.other), (&self.other, &self.plain));
        let (down, up) = self.pick((to_other, to_plain), (to_plain, to_other));
        rule("CEL", json!({"hubPaths": [hub], "spokePaths": [spoke], "hubToSpoke": down, "spokeToHub": up}))
    }
}
