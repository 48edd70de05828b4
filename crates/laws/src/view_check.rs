//! Compares what the versions show with the model.

use std::collections::BTreeSet;

use conversion_engine::PRESERVED_PREFIX;
use serde_json::{Value, json};

use crate::{
    Case, VERSIONS, Version, World,
    model::{
        cases::Allowance,
        view::{flatten, remove_fields, view},
    },
    stand_in::copy,
    world::{DEFAULT, Form, KEY, Kind},
};

/// The start of every label and annotation that clients set for themselves.
pub(crate) const CLIENTS_OWN: &str = "client.example.test/";

/// The keys at which a default or a made-up value may show at one version and not at another.
pub(crate) fn one_sided_defaults(world: &World) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for field in world.fields() {
        let defaulting = world.versions().filter(|&version| field.defaults[version] && field.is_at(version)).count();
        if field.style.makes_up_values() || (1..world.versions().count()).contains(&defaulting) {
            keys.extend([Form::Plain, Form::Other].map(|form| field.key(form)));
        }
    }
    keys
}

/// What is not compared, by key. The model cannot follow an object past a step that needs any.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Leeway {
    /// Objects that may be absent instead of empty.
    pub emptied: BTreeSet<String>,
    pub ignored: BTreeSet<String>,
}

pub(crate) struct ViewChecker<'j> {
    world: &'j World,
    one_sided: &'j BTreeSet<String>,
    /// The names of lists that some version holds as a map, which has no order.
    unordered: Vec<&'j str>,
    shown: Vec<(Version, Value)>,
    pub leeway: Leeway,
}

impl<'j> ViewChecker<'j> {
    pub fn new(world: &'j World, one_sided: &'j BTreeSet<String>, objects: &[(Version, Value)]) -> Self {
        let lists = world.fields().into_iter().filter(|field| field.kind == Kind::ListOrMap);
        let unordered =
            lists.filter(|field| field.forms.contains(&Some(Form::Other))).map(|field| &*field.name).collect();
        let mut checker = Self { world, one_sided, unordered, shown: Vec::new(), leeway: Leeway::default() };
        checker.shown = objects.iter().map(|(version, object)| (*version, checker.sorted(content(object)))).collect();
        checker
    }

    /// The state that the versions agree on and the cases that it takes to get there from `expected`, or else the
    /// differences that no allowance explains.
    pub fn settle(
        &self,
        mut expected: Value,
        allowances: &[Allowance],
    ) -> Result<(Value, BTreeSet<Case>), Vec<String>> {
        let mut cases = BTreeSet::new();
        if self.shows(&expected) {
            return Ok((expected, cases));
        }
        let mut differences = self.differences(&expected);
        let undone: Vec<_> = allowances.iter().map(|allowance| allowance.undone(&expected)).collect();
        while !differences.is_empty() {
            let taking = |allowance: &Allowance| {
                let mut state = expected.clone();
                allowance.take(&mut state);
                (self.differences(&state), state, allowance.case)
            };
            let best = |allowances: &[Allowance]| {
                let best = allowances.iter().map(taking).min_by_key(|(remaining, ..)| remaining.len());
                best.filter(|(remaining, ..)| remaining.len() < differences.len())
            };
            let Some((remaining, state, case)) = best(allowances).or_else(|| best(&undone)) else {
                return Err(differences);
            };
            (differences, expected) = (remaining, state);
            cases.insert(case);
        }
        if self.leeway == Leeway::default() && !self.shows(&expected) {
            cases.insert(Case::OneSidedDefault);
            // One that no version shows was never stored.
            let shown: Vec<_> = self.shown.iter().flat_map(|(_, shown)| flatten(shown)).collect();
            let is_shown = |key: &str| shown.iter().any(|(path, value)| value == DEFAULT && path.contains(key));
            remove_fields(&mut expected, &|key, value| {
                value == DEFAULT && self.one_sided.contains(key) && !is_shown(key)
            });
        }
        Ok((expected, cases))
    }

    fn shows(&self, state: &Value) -> bool {
        self.shown.iter().all(|(version, shown)| self.sorted(view(self.world, *version, state)) == *shown)
    }

    fn differences(&self, state: &Value) -> Vec<String> {
        let mut differences = Vec::new();
        for (version, shown) in &self.shown {
            let [expected, shown] =
                [self.sorted(view(self.world, *version, state)), shown.clone()].map(|mut object| {
                    remove_fields(&mut object, &|key, value| value == DEFAULT && self.one_sided.contains(key));
                    remove_fields(&mut object, &|key, value| {
                        // To apply, an object that has only empty lists is empty too.
                        let is_empty_list = *value == json!([]) && !self.leeway.emptied.is_empty();
                        is_empty_list
                            || self.leeway.ignored.contains(key)
                            || *value == json!({}) && self.leeway.emptied.contains(key)
                    });
                    flatten(&object)
                });
            for path in expected.keys().chain(shown.keys()).collect::<BTreeSet<_>>() {
                let [expected, shown] = [&expected, &shown].map(|nodes| nodes.get(path));
                if expected != shown {
                    let [expected, shown] =
                        [expected, shown].map(|node| node.map_or("absent".to_owned(), Value::to_string));
                    differences
                        .push(format!("{} shows {path} as {shown}, and the model as {expected}", VERSIONS[*version]));
                }
            }
        }
        differences
    }

    fn sorted(&self, mut value: Value) -> Value {
        match &mut value {
            _ if self.unordered.is_empty() => {}
            Value::Object(fields) => {
                for (key, field) in fields {
                    *field = self.sorted(field.take());
                    if let Some(items) = field.as_array_mut().filter(|_| self.unordered.contains(&key.as_str())) {
                        items.sort_by_key(|item| item[KEY].to_string());
                    }
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| *item = self.sorted(item.take())),
            _ => {}
        }
        value
    }
}

/// The part of an object that the model speaks for.
fn content(object: &Value) -> Value {
    let mut content = json!({"metadata": {"labels": {}, "annotations": {}}});
    for section in ["spec", "status"] {
        copy(object, &mut content, section);
    }
    for place in ["labels", "annotations"] {
        for (key, value) in object["metadata"][place].as_object().into_iter().flatten() {
            if !key.starts_with(PRESERVED_PREFIX) && !key.starts_with(CLIENTS_OWN) {
                content["metadata"][place][key] = value.clone();
            }
        }
    }
    content
}
