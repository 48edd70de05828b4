//! The kinds that `--in-place` moves, and what it makes of one object.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::explain::Explainer;
use super::in_place::Loss;
use super::{Converter, Flags, refusals};
use crate::agreement::spelling::{MismatchKind, mismatches, reorder_like};
use crate::compare::{Field, Step, leaves_of, quote};
use crate::input::tree::Inventory;
use crate::input::{Checked, ConfigFile, TargetFile};
use crate::output;
use crate::versions::{Version, Versions, version_of};
use crate::views::{has_kept_data, without_kept_data};
use crate::yaml::Document;
use crate::yaml::edit::Change;

pub struct Kinds<'k> {
    flags: &'k Flags,
    by_group: HashMap<&'k str, Vec<Kind<'k>>>,
}

struct Kind<'k> {
    target: &'k TargetFile,
    checked: &'k Checked<'k>,
    versions: Versions,
}

/// An object at the new version.
pub struct Moved {
    pub change: Change,
    /// Why it must not be written.
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
}

impl<'k> Kinds<'k> {
    /// Each config with its target. Copies must agree, or nobody knows which the cluster has.
    pub fn pair(inventory: &Inventory) -> Result<Vec<(&ConfigFile, &TargetFile)>> {
        let (targets, mut pairs) = (inventory.targets_by_name(), Vec::new());
        for (key @ (kind, name), configs) in inventory.configs_by_target() {
            let (config, place) = (configs[0], configs[0].document.place());
            if let Some(other) = configs.iter().find(|it| it.document.value["spec"] != config.document.value["spec"]) {
                bail!("{place} and {} are both for {name}; choose one with -c", other.document.place());
            }
            let flag = kind.to_string().to_lowercase();
            let Some(copies) = targets.get(&key) else {
                bail!("{place}: no file has the {kind} {name}; pass it with --{flag}")
            };
            if let Some(other) = copies.iter().find(|it| it.target.schemas != copies[0].target.schemas) {
                let places = [copies[0], other].map(|it| it.document.place());
                bail!("{} and {} differ about {name}; choose one with --{flag}", places[0], places[1]);
            }
            pairs.push((config, copies[0]));
        }
        Ok(pairs)
    }

    /// Those that have the version to convert to.
    pub fn new(
        flags: &'k Flags,
        pairs: &[(&'k ConfigFile, &'k TargetFile)],
        checked: &'k [Checked<'k>],
    ) -> Result<Self> {
        let (mut by_group, mut others) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        for (&(_, target), checked) in pairs.iter().zip(checked) {
            let versions = Versions::of(target);
            if versions.get(&flags.to).is_ok() {
                checked.plan()?;
                by_group.entry(target.group()).or_default().push(Kind { target, checked, versions });
            } else {
                others.push(&target.target.name);
            }
        }
        let (to, names) = (&flags.to, output::examples(&others));
        ensure!(!by_group.is_empty(), "--to: there is no version `{to}` of {names}");
        if !others.is_empty() {
            output::warn(format_args!("there is no version `{to}` of {names}, so those objects stay as they are"));
        }
        Ok(Self { flags, by_group })
    }

    /// Each `group/version` in a text whose group is one of ours.
    fn api_versions<'t>(&self, text: &'t str) -> impl Iterator<Item = (&'t str, &'t str, &Vec<Kind<'k>>)> {
        let is_part = |c: char| c.is_ascii_alphanumeric() || c == '.' || c == '-';
        text.match_indices('/').filter_map(move |(at, _)| {
            // Some writers of JSON put a backslash before each slash.
            let group = text[..at].trim_end_matches('\\').rsplit(|c| !is_part(c)).next()?;
            Some((group, text[at + 1..].split(|c: char| !c.is_ascii_alphanumeric()).next()?, self.by_group.get(group)?))
        })
    }

    pub fn may_be_in(&self, text: &str) -> bool {
        self.api_versions(text).any(|(_, version, _)| version != self.flags.to)
    }

    /// The lines that name an old version of a kind which the text names too. A kustomization may name a version alone.
    pub fn mentions(&self, text: &str, is_kustomization: bool) -> Vec<(usize, String)> {
        let words: BTreeSet<&str> = text.split(|c: char| !c.is_ascii_alphanumeric()).collect();
        let is_old = |kind: &Kind<'_>, version: &str| {
            version != self.flags.to
                && kind.versions.get(version).is_ok()
                && kind.target.object_kinds().any(|it| words.contains(it))
        };
        let mut found = Vec::new();
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with('#')) {
            let mut named =
                self.api_versions(line).filter(|(_, version, kinds)| kinds.iter().any(|it| is_old(it, version)));
            let alone = line.split_once("version:").filter(|_| is_kustomization).and_then(|(_, rest)| {
                let version = rest.split(|c: char| !c.is_ascii_alphanumeric()).find(|word| !word.is_empty())?;
                self.by_group.values().flatten().any(|it| is_old(it, version)).then(|| version.to_owned())
            });
            found.extend(
                named.next().map(|(group, version, _)| format!("{group}/{version}")).or(alone).map(|old| (number, old)),
            );
        }
        if is_kustomization && found.is_empty() && !text.contains("version:") {
            let targets = text.lines().zip(1..).filter_map(|(line, number)| {
                let named = line
                    .split_once("kind:")?
                    .1
                    .split(|c: char| !c.is_ascii_alphanumeric())
                    .find(|word| !word.is_empty())?;
                let is_ours =
                    self.by_group.values().flatten().any(|it| it.target.object_kinds().any(|kind| kind == named));
                is_ours.then(|| (number, format!("{named} of any version, and may use its old fields")))
            });
            found.extend(targets);
        }
        found
    }

    /// `None` if it is none of ours, or at the new version already.
    pub fn convert(&self, object: &Document) -> Option<Result<Moved>> {
        let (group, version) = object.value["apiVersion"].as_str()?.split_once('/')?;
        let kind = self.by_group.get(group)?.iter().find(|it| it.target.defines(&object.value))?;
        (version != self.flags.to).then(|| kind.convert(self.flags, object))
    }
}

impl Kind<'_> {
    fn convert(&self, flags: &Flags, document: &Document) -> Result<Moved> {
        let Self { target, checked, versions } = self;
        let (plan, (rules, analysis), to) = (checked.plan()?, checked.analysed()?, versions.get(&flags.to)?);
        let from = versions.get(version_of(&document.value).unwrap_or_default())?;
        let mut source = document.value.clone();
        let undeclared = from.prune(&mut source).into_iter();
        let mut lost: Vec<_> = undeclared
            .map(|field| (field, Loss::Any, format!("its own version, {}, does not declare it", from.name)))
            .collect();

        let warnings = RefCell::new(Vec::new());
        let warn = |message: String| warnings.borrow_mut().push(format!("{}: {message}", document.place()));
        let whole = Converter { flags, target, versions, plan, to }.convert(source.clone(), &warn)?;
        let mut value = without_kept_data(whole.clone());
        for map in ["labels", "annotations"] {
            if source["metadata"][map].as_object().is_some_and(serde_json::Map::is_empty)
                && value["metadata"][map].is_null()
            {
                value["metadata"][map] = source["metadata"][map].clone();
            }
        }
        if let Some(fields) = value
            .as_object_mut()
            .filter(|it| source.get("metadata").is_none() && it.get("metadata") == Some(&json!({})))
        {
            fields.remove("metadata");
        }
        for field in restore_nulls(&document.value, &mut value, to) {
            warn(format!("dropped {field}, which is null and has no such place in {}", to.name));
        }
        if has_kept_data(&source) && has_kept_data(&whole) {
            lost.push((
                Field::default(),
                Loss::Any,
                "its preserved annotations hold fields of other versions".to_owned(),
            ));
        }
        let moves = Explainer { plan, rules, analysis, versions }.moves(source.clone(), from, to)?;
        let back = plan.convert_value(&value, &from.api_version).map(without_kept_data)?;
        lost.extend(losses(&without_kept_data(source.clone()), &back, &moves, [from, to]));
        let refused = refusals([from, to], source, value.clone()).into_iter();
        lost.extend(refused.map(|why| (Field::default(), Loss::Any, why)));

        let (mut obstacles, mut warnings) = (Vec::new(), warnings.into_inner());
        for (field, loss, why) in lost {
            let place = document.location(&field.pointer());
            let name = if field.0.is_empty() { "the object".to_owned() } else { field.to_string() };
            let flag = if loss == Loss::Order { "--accept-loss=order" } else { "--accept-loss" };
            if flags.tree.accept_loss >= Some(loss) {
                warnings.push(format!("{place}: {name}: {why}; {flag} allows that"));
            } else {
                obstacles.push(format!("{place}: {name}: {why}; change it, or pass {flag}"));
            }
        }
        Ok(Moved { change: Change { value, moves }, obstacles, warnings })
    }
}

/// The apiserver prunes a null, but to `kubectl apply` it means "remove". Returns those that have no place left.
fn restore_nulls(source: &Value, result: &mut Value, to: &Version) -> Vec<Field> {
    let mut nulls: Vec<Field> = leaves_of(source).into_iter().filter(|it| it.1.is_null()).map(|it| it.0).collect();
    nulls.retain(|field| {
        let Some((Step::Key(key), parent)) = field.0.split_last() else { return false };
        let schema = parent.iter().try_fold(&to.schema, |schema, step| match step {
            Step::Key(key) => schema.field(key).map(|it| &**it),
            Step::Index(_) => Some(&**schema.item()),
        });
        let place = result.pointer_mut(&Field(parent.to_vec()).pointer()).and_then(Value::as_object_mut);
        let place = place.filter(|_| schema.is_some_and(|it| it.field(key).is_some()));
        place.map(|fields| fields.entry(key).or_insert(Value::Null)).is_none()
    });
    nulls
}

/// The values that do not come back without annotations. Another spelling of a value that has arrived is no loss.
fn losses(source: &Value, back: &Value, moves: &[[Field; 2]], [from, to]: [&Version; 2]) -> Vec<(Field, Loss, String)> {
    let has_arrived = |field: &Field| moves.iter().any(|[from, _]| from.0.starts_with(&field.0));
    let judge = |it: crate::agreement::spelling::Mismatch| {
        let why = match (it.kind, &it.theirs) {
            _ if it.ours.as_ref().is_none_or(Value::is_null) => return None,
            (MismatchKind::Spelling, theirs) if theirs.is_some() || has_arrived(&it.field) => return None,
            (MismatchKind::Order, _) => format!("{} cannot hold the order of its items", to.name),
            (_, None) => format!("{} cannot hold it", to.name),
            (_, Some(other)) => format!("from {} it would come back as {}", to.name, quote(Some(other))),
        };
        Some((it.field, if it.kind == MismatchKind::Order { Loss::Order } else { Loss::Any }, why))
    };
    let mut reordered = back.clone();
    reorder_like(source, &mut reordered);
    let orders = mismatches(&from.schema, source, back).into_iter().filter(|it| it.kind == MismatchKind::Order);
    orders.chain(mismatches(&from.schema, source, &reordered)).filter_map(judge).collect()
}
