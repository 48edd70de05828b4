//! Objects that a reference accepts. A Go webhook decodes into types that the schema does not show, so a plain
//! `string` may have to be a duration, and a list may have to have one item.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use conversion_engine::Path;
use conversion_engine::schema::Schema;
use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::Generator;
use super::forms::{Form, word};
use crate::input::TargetFile;
use crate::leaves::{self, Shape};
use crate::reference::Reference;
use crate::samples::Sample;
use crate::versions::Version;

/// For each field.
const MAX_KNOWN_VALUES: usize = 12;

pub struct Probes<'p> {
    version: &'p Version,
    kind: &'p str,
    leaves: BTreeMap<Path, Leaf<'p>>,
    /// The leaves that the reference needs in every object.
    base: Vec<Path>,
    /// The lists of which it refuses a second item.
    single: BTreeSet<Path>,
}

struct Leaf<'p> {
    schema: &'p Schema,
    form: Form,
    /// The reference refuses the usual form.
    is_forced: bool,
    /// It refuses every form, at least without some other field.
    is_refused: bool,
    known: Vec<Value>,
}

/// Which fields one object gets.
pub struct Recipe<'r> {
    /// The chance that an optional field is set.
    pub chance: &'r dyn Fn(&Path, &Schema) -> f64,
    /// The chance that a list or a map has a second item.
    pub second: &'r dyn Fn(&Path) -> f64,
    /// The chance of a zero, an empty container, or a value at the edge of its form.
    pub odd: f64,
    pub has_required: bool,
}

impl<'p> Probes<'p> {
    /// Finds out, for each of two versions, what the reference converts to the other.
    pub fn discover(
        reference: &Reference,
        versions: [&'p Version; 2],
        target: &'p TargetFile,
        samples: &[Sample],
    ) -> Result<[Self; 2]> {
        let mut both = versions.map(|version| Self::new(version, target.object_kind()));
        for (probes, sample) in (0..2).flat_map(|side| samples.iter().map(move |sample| (side, sample))) {
            if sample.version == versions[probes].name {
                both[probes].remember(&sample.object);
            }
        }
        // What it gives at one version shows what it takes there, so the first may have to wait for the second.
        for (round, side) in [0, 1, 0].into_iter().enumerate() {
            let is_open = |leaf: &Leaf<'_>| leaf.is_refused;
            if round == 2 && !both[0].leaves.values().any(is_open) {
                break;
            }
            let to = versions[1 - side];
            both[side].settle(&|object| Ok(reference.convert_one(object, to)?.is_ok()))?;
            let accepted: Vec<Path> =
                both[side].leaves.iter().filter(|(_, it)| !it.is_refused).map(|(path, _)| path.clone()).collect();
            let full: Vec<Value> = (0..4).map(|seed| both[side].with(&accepted, false, None, seed)).collect();
            for (given, answer) in full.iter().zip(reference.convert(&full, to)?) {
                if let Ok(answer) = &answer {
                    both[1 - side].remember_changes(given, answer);
                }
            }
        }
        Ok(both)
    }

    fn new(version: &'p Version, kind: &'p str) -> Self {
        let leaf = |(path, schema): (Path, &'p Schema)| {
            let form = Form::candidates(path.last().map_or("", String::as_str), schema).swap_remove(0);
            (path, Leaf { schema, is_forced: form == Form::GroupVersion, form, is_refused: false, known: Vec::new() })
        };
        let leaves = leaves::of(&version.schema).into_iter().map(leaf).collect();
        Self { version, kind, leaves, base: Vec::new(), single: BTreeSet::new() }
    }

    fn remember(&mut self, object: &Value) {
        self.remember_changes(&Value::Null, object);
    }

    /// Notes the values of `object` that `source` does not have.
    pub fn remember_changes(&mut self, source: &Value, object: &Value) {
        let source = source.to_string();
        for (path, values) in leaves::flatten(&self.version.schema, object) {
            let Some(leaf) = self.leaves.get_mut(&path).filter(|it| it.schema.enumeration.is_empty()) else { continue };
            for value in values.into_iter().filter(|it| !it.is_boolean() && !source.contains(&it.to_string())) {
                if leaf.known.len() < MAX_KNOWN_VALUES
                    && !leaf.known.contains(&value)
                    && leaf.schema.validate(&value).is_empty()
                {
                    leaf.known.push(value);
                }
            }
        }
    }

    fn settle(&mut self, accepts: &dyn Fn(&Value) -> Result<bool>) -> Result<()> {
        let all: Vec<Path> = self.leaves.keys().cloned().collect();
        let is_usable = self.find_base(accepts)?;
        self.leaves.values_mut().for_each(|leaf| leaf.is_refused = !is_usable);
        if !is_usable {
            return Ok(());
        }
        // Several seeds, since it may refuse only some values of a form.
        let passes = |this: &Self, leaves: &[Path], has_required: bool, second: Option<&[Path]>| {
            (0..2).try_fold(true, |so_far, seed| {
                anyhow::Ok(so_far && accepts(&this.with(leaves, has_required, second, seed))?)
            })
        };
        for path in culprits(&all, &|part| passes(self, part, false, None))? {
            let alone = std::slice::from_ref(&path);
            let is_accepted = self.try_forms(&path, &|this| passes(this, alone, false, None))?
                || self.try_forms(&path, &|this| passes(this, alone, true, None))?;
            self.leaves.entry(path).and_modify(|leaf| leaf.is_refused = !is_accepted);
        }
        let accepted: Vec<Path> = all.into_iter().filter(|path| !self.leaves[path].is_refused).collect();
        let lists: BTreeSet<Path> = accepted.iter().flat_map(leaves::containers).collect();
        let takes_two = |lists: &[Path]| {
            let inside = |path: &&Path| lists.iter().any(|list| path.starts_with(list));
            let inside: Vec<Path> = accepted.iter().filter(inside).cloned().collect();
            Ok(passes(self, &inside, false, Some(lists))? || !passes(self, &inside, false, None)?)
        };
        self.single = culprits(&Vec::from_iter(lists), &takes_two)?.into_iter().collect();
        Ok(())
    }

    /// Looks for a smallest object that is accepted: with what the schema requires, or else with nothing.
    fn find_base(&mut self, accepts: &dyn Fn(&Value) -> Result<bool>) -> Result<bool> {
        let mut required = Vec::new();
        let bare = Recipe {
            chance: &|path, _| f64::from(path[..] == ["spec"]),
            second: &|_| 0.0,
            odd: 0.0,
            has_required: true,
        };
        self.base.clear();
        required.extend(leaves::flatten(&self.version.schema, &self.build(&bare, &mut Rng::with_seed(0))).into_keys());
        required.retain(|path| self.leaves.contains_key(path));
        let passes = |this: &Self| accepts(&this.with(&[], false, None, 0));
        self.base = vec![Path::from_iter(["spec"])];
        if passes(self)? {
            return Ok(true);
        }
        self.base.extend(required.clone());
        if passes(self)? {
            return Ok(true);
        }
        for path in &required {
            if self.try_forms(path, &passes)? {
                return Ok(true);
            }
        }
        // Several may need a form at once.
        for path in &required {
            self.leaves.entry(path.clone()).and_modify(|leaf| {
                if !leaf.known.is_empty() {
                    (leaf.form, leaf.is_forced) = (Form::Known(leaf.known.clone()), true);
                }
            });
        }
        passes(self)
    }

    /// Leaves the field with the first form that passes, or with the one that it had.
    fn try_forms(&mut self, path: &Path, passes: &dyn Fn(&Self) -> Result<bool>) -> Result<bool> {
        let leaf = &self.leaves[path];
        let (usual, mut forms) =
            (leaf.form.clone(), Form::candidates(path.last().map_or("", String::as_str), leaf.schema));
        // Any text passes for `Sampled` now and then, so what is known to pass goes first.
        forms.splice(
            forms.len() - 1..forms.len() - 1,
            (!leaf.known.is_empty()).then(|| Form::Known(leaf.known.clone())),
        );
        forms.pop_if(|_| usual != Form::Sampled && usual != Form::Integer);
        for form in forms {
            self.leaves.entry(path.clone()).and_modify(|leaf| leaf.form = form.clone());
            if passes(self)? {
                self.leaves.entry(path.clone()).and_modify(|leaf| leaf.is_forced |= form != usual);
                return Ok(true);
            }
        }
        self.leaves.entry(path.clone()).and_modify(|leaf| leaf.form = usual);
        Ok(false)
    }

    /// An object with just these leaves, and with a second item in just those lists.
    fn with(&self, leaves: &[Path], has_required: bool, second: Option<&[Path]>, seed: u64) -> Value {
        let ways: BTreeSet<&[String]> =
            leaves.iter().flat_map(|path| (1..=path.len()).map(|end| &path[..end])).collect();
        let recipe = Recipe {
            chance: &|path, _| f64::from(ways.contains(&path[..])),
            second: &|path| f64::from(second.is_some_and(|lists| lists.contains(path))),
            odd: 0.0,
            has_required,
        };
        Building { probes: self, recipe: &recipe, rng: &mut Rng::with_seed(seed), is_discovering: true }.root()
    }

    pub fn build(&self, recipe: &Recipe<'_>, rng: &mut Rng) -> Value {
        Building { probes: self, recipe, rng, is_discovering: false }.root()
    }

    /// A generated object, changed where the reference would refuse it.
    pub fn acceptable(&self, generator: &Generator, index: usize) -> Value {
        let (mut object, mut rng) = (generator.whole(self.version, index), Rng::with_seed(generator.seed_of(index)));
        for list in &self.single {
            leaves::edit(&mut object, list, &mut |items| {
                items.as_array_mut().into_iter().for_each(|it| it.truncate(1));
            });
        }
        for (path, leaf) in self.leaves.iter().filter(|(_, leaf)| leaf.is_forced) {
            leaves::edit(&mut object, path, &mut |value| {
                *value = if rng.u8(..8) == 0 {
                    leaf.form.draw_odd(leaf.schema, &mut rng)
                } else {
                    leaf.form.draw(leaf.schema, &mut rng)
                };
            });
        }
        object
    }
}

/// The parts that fail alone, found by halving.
fn culprits(parts: &[Path], passes: &dyn Fn(&[Path]) -> Result<bool>) -> Result<Vec<Path>> {
    if parts.is_empty() || passes(parts)? {
        return Ok(Vec::new());
    }
    if parts.len() == 1 {
        return Ok(parts.to_vec());
    }
    let (first, second) = parts.split_at(parts.len() / 2);
    Ok([culprits(first, passes)?, culprits(second, passes)?].concat())
}

struct Building<'b> {
    probes: &'b Probes<'b>,
    recipe: &'b Recipe<'b>,
    rng: &'b mut Rng,
    /// Fields get exactly their form.
    is_discovering: bool,
}

impl Building<'_> {
    fn root(mut self) -> Value {
        let Probes { version, kind, .. } = self.probes;
        let mut object = self.record(&version.schema, &Path::default());
        object["apiVersion"] = version.api_version.as_str().into();
        object["kind"] = (*kind).into();
        object["metadata"] = json!({"name": word(self.rng), "namespace": word(self.rng)});
        object
    }

    fn happens(&mut self, chance: f64) -> bool {
        self.rng.f64() < chance
    }

    fn record(&mut self, schema: &Schema, path: &Path) -> Value {
        let mut fields = Map::new();
        for (key, inner) in leaves::fields(schema, path) {
            let path = path.child(key);
            let is_needed = self.recipe.has_required && schema.required.contains(key)
                || self.probes.base.iter().any(|needed| needed.starts_with(&path));
            let is_refused = !self.is_discovering && self.is_refused(&path);
            if is_needed || self.happens((self.recipe.chance)(&path, inner) * if is_refused { 0.03 } else { 1.0 }) {
                fields.insert(key.clone(), self.value(inner, &path));
            }
        }
        fields.into()
    }

    fn is_refused(&self, path: &Path) -> bool {
        let inside = self.probes.leaves.range(path.clone()..).take_while(|(leaf, _)| leaf.starts_with(path));
        inside.map(|(_, leaf)| leaf.is_refused).reduce(|one, other| one && other).unwrap_or_default()
    }

    fn value(&mut self, schema: &Schema, path: &Path) -> Value {
        let is_odd = self.happens(self.recipe.odd);
        let (Shape::List(item) | Shape::Map(item)) = Shape::of(schema) else {
            return if Shape::of(schema) == Shape::Record {
                self.record(schema, path)
            } else {
                self.leaf(path, is_odd)
            };
        };
        let may_have_two = schema.max_size != Some(1) && (self.is_discovering || !self.probes.single.contains(path));
        let length = if is_odd { 0 } else { 1 + u64::from(may_have_two && self.happens((self.recipe.second)(path))) };
        let items: Vec<Value> =
            (0..length.max(schema.min_size.unwrap_or(0).min(8))).map(|_| self.value(item, &path.each())).collect();
        if schema.items.is_some() {
            items.into()
        } else {
            items.into_iter().map(|item| (word(self.rng), item)).collect()
        }
    }

    fn leaf(&mut self, path: &Path, is_odd: bool) -> Value {
        let Some(Leaf { schema, form, known, .. }) = self.probes.leaves.get(path) else { return Value::Null };
        // Text that the reference writes as a number is worth trying with others, even if it takes any.
        if let Some(form) = known.last().and_then(Form::of).filter(|_| self.recipe.odd > 0.0 && self.rng.bool()) {
            return form.draw_odd(schema, self.rng);
        }
        if is_odd {
            let zero = [json!(""), json!(0)].into_iter().find(|zero| schema.validate(zero).is_empty());
            let is_plain = matches!(form, Form::Word | Form::Integer) && self.rng.bool();
            return zero.filter(|_| is_plain).unwrap_or_else(|| form.draw_odd(schema, self.rng));
        }
        let usual = known.iter().chain(&schema.default).collect::<Vec<_>>();
        match self.rng.choice(usual) {
            Some(value) if !self.is_discovering && self.happens(0.3) => value.clone(),
            _ => form.draw(schema, self.rng),
        }
    }
}
