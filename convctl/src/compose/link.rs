//! The rules from a middle version, as their hub, to a far one: plain moves, and the others.

use std::sync::Arc;

use conversion_engine::schema::Schema;
use conversion_engine::{Path, Rule, Schemas, Strategy};
use serde_json::{Value, json};

pub(super) struct Link {
    middle: Arc<Schema>,
    far: Arc<Schema>,
    /// From a path of the middle version to one of the far.
    moves: Vec<(Path, Path)>,
    pub others: Vec<Rule>,
}

impl Link {
    pub fn new(schemas: &Schemas, versions: [&str; 2], rules: &[Rule]) -> Option<Self> {
        let [middle, far] =
            versions.map(|version| Some(Arc::new(Schema::parse_root(&schemas.version(version)?.schema))));
        let others = rules.iter().filter(|rule| plain_move(rule).is_none()).cloned().collect();
        Some(Self { middle: middle?, far: far?, moves: rules.iter().filter_map(plain_move).collect(), others })
    }

    pub fn moved(&self) -> impl Iterator<Item = &Path> {
        self.moves.iter().map(|(from, _)| from)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.far.at(path).is_some()
    }

    /// Where a field of the middle version is in the far one. `None` if a move splits it, or takes its place.
    pub fn place_of<'p>(&'p self, path: &'p Path) -> Option<&'p Path> {
        let moved = self.moves.iter().find(|(from, _)| from == path).map(|(_, to)| to);
        moved
            .or_else(|| (!self.moves.iter().any(|(from, to)| from.overlaps(path) || to.overlaps(path))).then_some(path))
    }

    /// Whether another link's rule only drops a field of the middle version that the far one lacks too.
    pub fn also_drops(&self, rule: &Rule) -> bool {
        let block = &json!(rule)["delete"];
        let dropped = block["path"].as_str().filter(|_| block["existsOn"] == "Hub").and_then(|it| Path::parse(it).ok());
        dropped.is_some_and(|path| self.place_of(&path).is_some_and(|place| !self.has(place)))
    }

    /// A rule that has the middle version as its hub, with the far one in its place. Adds the rule's paths in the middle
    /// version to `used`.
    pub fn rewrite(&self, rule: &Rule, used: &mut Vec<Path>) -> Option<Rule> {
        use Strategy::{CEL, Fill, Include, JSONPatch, ListItem, Omit, Switch};
        let mut json = serde_json::to_value(rule).ok()?;
        // These name fields in expressions or in rules that they splice in, or share them with other rules.
        if json.get("when").is_some()
            || matches!(rule.strategy, CEL | Fill | Include | JSONPatch | ListItem | Omit | Switch)
        {
            return None;
        }
        let block = json[rule.strategy.block_key()].as_object_mut()?;
        let exists_on = block.get("existsOn").cloned();
        let mut spoke_path = None;
        for (key, value) in &mut *block {
            match (key.as_str(), value) {
                ("path", _) if exists_on == Some(json!("Spoke")) => {}
                ("path", path) if exists_on.is_none() => {
                    let old = path.clone();
                    spoke_path = self.follow(path, used)?.then_some(old);
                }
                ("path" | "hubPath" | "hubItemsPath" | "hubMapPath", path) => self.follow(path, used).map(drop)?,
                ("hubFields", Value::Object(paths)) => {
                    paths.values_mut().try_for_each(|path| self.follow(path, used).map(drop))?;
                }
                // A field's name is its key in the map, so none may move.
                ("hubPaths", Value::Array(paths)) => {
                    paths.iter_mut().try_for_each(|path| (!self.follow(path, used)?).then_some(()))?;
                }
                _ => {}
            }
        }
        if let Some(spoke_path) = spoke_path {
            let hub_path = block.remove("path")?;
            block.extend([("hubPath".to_owned(), hub_path), ("spokePath".to_owned(), spoke_path)]);
        }
        serde_json::from_value(json).ok()
    }

    /// Rewrites a path of the middle version, and tells whether it moved. `None` if the field does not stay the same.
    fn follow(&self, text: &mut Value, used: &mut Vec<Path>) -> Option<bool> {
        let path = Path::parse(text.as_str()?).ok()?;
        let place = self.place_of(&path).filter(|place| self.middle.at(&path) == self.far.at(place))?;
        let has_moved = *place != path;
        if has_moved {
            *text = place.to_string().into();
        }
        used.push(path);
        Some(has_moved)
    }
}

/// A literal is written only where its section, `spec` or `status`, exists; so a move must stay in its own.
fn plain_move(rule: &Rule) -> Option<(Path, Path)> {
    let rule = serde_json::to_value(rule).ok()?;
    let block = rule
        .get("fieldRename")
        .filter(|block| block.get("rules").is_none() && rule.get("when").or(rule.get("preserve")).is_none())?;
    let path = |key: &str| Path::parse(block[key].as_str()?).ok();
    Some((path("hubPath")?, path("spokePath")?)).filter(|(old, new)| old.first() == new.first())
}
