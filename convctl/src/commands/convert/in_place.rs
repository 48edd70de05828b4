//! `--in-place`: moves the manifests of a tree to another version, in their own files.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum, ValueHint};
use similar::TextDiff;

use super::kinds::Kinds;
use crate::Verdict;
use crate::compare::Step;
use crate::input::tree::{self, Exclusions, Inventory};
use crate::output::{self, count, line};
use crate::workers::Workers;
use crate::yaml::edit::{Change, rewrite};
use crate::yaml::{self, Document, Source};

#[derive(Debug, Args)]
#[group(id = "tree")]
pub struct Flags {
    /// Rewrite the manifests in these files and directories, changing only the lines that must change
    #[arg(long)]
    pub in_place: bool,
    /// With --in-place
    #[arg(value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub paths: Vec<PathBuf>,
    /// With --in-place, write nothing, and exit 1 if a file would change
    #[arg(long)]
    check: bool,
    /// With --in-place, write nothing, and show the changes
    #[arg(long)]
    diff: bool,
    /// With --in-place, also convert an object that has values which the new version cannot hold
    #[arg(long, value_name = "WHICH", num_args = 0..=1, require_equals = true, default_missing_value = "any")]
    pub accept_loss: Option<Loss>,
    #[command(flatten)]
    exclusions: Exclusions,
}

/// Each accepts those before it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Loss {
    /// Only the order of a list's items, as when the list becomes a map
    Order,
    /// Any value
    Any,
}

/// What was found in one file.
#[derive(Default)]
struct Outcome {
    objects: usize,
    diff: String,
    /// Why it is left alone.
    obstacles: Vec<String>,
    warnings: Vec<String>,
    mentions: Vec<String>,
}

impl Flags {
    pub fn ensure_unused(&self) -> Result<()> {
        ensure!(
            !(self.check || self.diff || self.accept_loss.is_some()),
            "--check, --diff and --accept-loss need --in-place"
        );
        for stray in &self.paths {
            output::warn(format_args!("ignoring the argument `{}`, which belongs to no flag", stray.display()));
        }
        Ok(())
    }
}

pub(super) fn run(flags: &super::Flags) -> Result<Verdict> {
    let (own, workers) = (&flags.tree, Workers::new(0, true));
    let is_alone = flags.sample.is_none() && flags.from.is_none() && !(flags.all || flags.defaults || flags.explain);
    ensure!(is_alone, "--in-place cannot be used with --sample, --from, --all, --defaults or --explain");
    ensure!(!own.paths.is_empty(), "--in-place needs the files or directories to convert; pass . for all");
    ensure!(
        !own.paths.iter().any(|it| it == Path::new("-")),
        "standard input has no place to write to; pass --all instead"
    );
    let files = own.exclusions.walk(&own.paths)?;
    let mut inventory = Inventory::of_files(&files, &workers)?;
    inventory.patches.extend(patches_from_above(&own.paths));
    add_rules(&mut inventory, flags, &workers)?;
    let pairs = Kinds::pair(&inventory)?;
    let checked =
        workers.map("configs", 0..pairs.len(), |index| pairs[index].0.inspect(Some(&pairs[index].1.target), false))?;
    let kinds = Kinds::new(flags, &pairs, &checked)?;

    let convert = |index: usize| {
        let (path, mut outcome) = (&files[index], Outcome::default());
        if let Err(error) = outcome.convert(path, &kinds, own, inventory.patches.contains(path)) {
            outcome.obstacles.push(format!("{error:#}"));
        }
        outcome
    };
    let outcomes = workers.map("files", 0..files.len(), convert)?;
    report(own, &flags.to, &files, &outcomes)
}

/// Those of the kustomizations that are beside the paths or above them, and so are not among their files.
fn patches_from_above(paths: &[PathBuf]) -> Vec<PathBuf> {
    let folders: BTreeSet<PathBuf> = paths.iter().flat_map(|path| path.ancestors().skip(1).map(tree::tidy)).collect();
    let files = folders.iter().flat_map(|folder| tree::KUSTOMIZATIONS.map(|name| folder.join(name)));
    files.filter_map(|path| Some(tree::patches_in(&path, &Source::read(&path).ok()?))).flatten().collect()
}

/// The flags' config and target replace those of the tree. Where there is none, the working directory is searched.
fn add_rules(inventory: &mut Inventory, flags: &super::Flags, workers: &Workers) -> Result<()> {
    if let Some(path) = &flags.config {
        inventory.configs = crate::input::ConfigFile::read_all(path)?;
    }
    if let Some((_, path)) = flags.target.given() {
        let given = Inventory::of_files(&[path.to_owned()], workers)?;
        given.ensure_readable()?;
        ensure!(!given.targets.is_empty(), "{} holds no CRD or XRD", path.display());
        inventory.targets = given.targets;
        inventory.add_packaged_rules();
    }
    let known = inventory.targets_by_name();
    let lacks_target = inventory.configs.iter().any(|it| !known.contains_key(&(it.kind, it.target_name())));
    let lacks_target = (lacks_target || inventory.configs.is_empty()) && flags.target.given().is_none();
    if inventory.configs.is_empty() || lacks_target {
        let around = Inventory::of_files(&flags.tree.exclusions.walk(&[".".into()])?, workers)?;
        if inventory.configs.is_empty() {
            around.ensure_readable()?;
            inventory.configs = around.configs;
        }
        inventory.targets.extend(around.targets.into_iter().filter(|_| lacks_target));
    }
    if flags.config.is_none() {
        inventory.ensure_readable()?;
    }
    if flags.target.given().is_some() {
        let names: BTreeSet<String> = inventory.targets.iter().map(|it| it.target.name.clone()).collect();
        inventory.configs.retain(|it| names.contains(it.target_name()));
    }
    ensure!(!inventory.configs.is_empty(), "no config was found for the paths or the target; pass -c FILE");
    Ok(())
}

impl Outcome {
    fn convert(&mut self, path: &Path, kinds: &Kinds<'_>, flags: &Flags, is_patch: bool) -> Result<()> {
        let source = match Source::read(path) {
            Err(_) if yaml::read_roughly(path).is_some_and(|text| kinds.mentions(&text, false).is_empty()) => {
                return Ok(());
            }
            read => read?,
        };
        let is_kustomization = tree::is_kustomization(path);
        if !kinds.may_be_in(&source.text) && !is_kustomization {
            return Ok(());
        }
        let documents = match tree::documents(path, &source).filter(|_| !is_patch && !is_kustomization) {
            Some(Ok(documents)) => documents,
            Some(Err(_)) if kinds.mentions(&source.text, false).is_empty() => return Ok(()),
            Some(Err(error)) => bail!("{}: {}", source.location(error.span.start), source.explain(&error)),
            None => {
                let what = if is_patch || is_kustomization { "a Kustomize patch" } else { "a template" };
                self.mention(&source.name, what, kinds.mentions(&source.text, is_kustomization));
                return Ok(());
            }
        };
        let changes: Vec<_> = documents.into_iter().map(|document| self.change(document, kinds)).collect();
        if !self.obstacles.is_empty() {
            return Ok(());
        }
        let mut text = source.text.clone();
        if self.objects > 0 {
            let original = String::from_utf8(fs::read(path)?).ok().context("it is not in UTF-8; save it so")?;
            text = rewrite(&original, &changes)?;
            if flags.diff {
                let names = ["a", "b"].map(|side| format!("{side}/{}", line(&source.name)));
                self.diff =
                    TextDiff::from_lines(&original, &text).unified_diff().header(&names[0], &names[1]).to_string();
            } else if !flags.check {
                replace(path, &text).context("it cannot be written")?;
            }
        }
        let (mut found, lines) = (kinds.mentions(&text, false), text.lines().collect::<Vec<_>>());
        // That is the version of an object of some other kind.
        found.retain(|(number, _)| !lines[number - 1].starts_with("apiVersion:"));
        self.mention(&source.name, "a value", found);
        Ok(())
    }

    fn mention(&mut self, file: &str, what: &str, found: Vec<(usize, String)>) {
        self.mentions.extend(found.into_iter().map(|(line, old)| format!("{file}:{line}: {what} still names {old}")));
    }

    fn change(&mut self, document: Document, kinds: &Kinds<'_>) -> Option<Change> {
        let (is_list, before) = (document.is_list(), self.objects);
        let mut change = Change { value: document.value.clone(), moves: Vec::new() };
        let mut new_versions = HashMap::new();
        let lacks_kinds =
            document.value["items"].as_array().is_some_and(|items| items.iter().any(|it| it.get("kind").is_none()));
        if is_list && lacks_kinds && document.value["apiVersion"].as_str().is_some_and(|it| kinds.may_be_in(it)) {
            self.obstacles
                .push(format!("{}: an item of this list has no apiVersion and kind; add them", document.place()));
        }
        for (index, object) in document.into_objects().iter().enumerate() {
            let moved = match kinds.convert(object) {
                None => continue,
                Some(Ok(moved)) => moved,
                Some(Err(error)) => {
                    self.obstacles.push(format!("{}: {error:#}", object.place()));
                    continue;
                }
            };
            let source: &Arc<Source> = &object.source;
            let repeated = object
                .repeated_keys
                .iter()
                .map(|(key, at)| format!("{}: `{key}` is repeated; keep one", source.location(at.start)));
            self.obstacles.extend(repeated);
            self.obstacles.extend(moved.obstacles);
            self.warnings.extend(moved.warnings);
            self.objects += 1;
            new_versions.insert(object.value["apiVersion"].clone(), moved.change.value["apiVersion"].clone());
            if is_list {
                let inside = [Step::Key("items".to_owned()), Step::Index(index)];
                change.value["items"][index] = moved.change.value;
                change.moves.extend(moved.change.moves.into_iter().map(|fields| fields.map(|it| it.inside(&inside))));
            } else {
                change = moved.change;
            }
        }
        // A typed list, unlike a `List`, has the version of its items.
        if let Some(version) = new_versions.remove(&change.value["apiVersion"]).filter(|_| is_list) {
            change.value["apiVersion"] = version;
        }
        (self.objects > before).then_some(change)
    }
}

/// A reader sees the old file or the new one. A link stays a link.
fn replace(path: &Path, text: &str) -> Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(fs::metadata(&path)?.permissions())?;
    file.persist(&path)?;
    Ok(())
}

fn report(flags: &Flags, to: &str, files: &[PathBuf], outcomes: &[Outcome]) -> Result<Verdict> {
    let (mut text, mut converted, mut objects, mut left) = (String::new(), 0, 0, 0);
    let verb = if flags.check || flags.diff { "would convert" } else { "converted" };
    for (path, outcome) in files.iter().zip(outcomes) {
        let name = line(&path.display().to_string());
        if !outcome.obstacles.is_empty() {
            left += 1;
            text.extend(["left alone ", &name, "\n"]);
            // A warning may have the cause.
            text.extend(outcome.obstacles.iter().chain(&outcome.warnings).map(|why| format!("  {}\n", line(why))));
        } else if outcome.objects > 0 {
            (converted, objects) = (converted + 1, objects + outcome.objects);
            text.extend([verb, " ", &name, "\n"]);
            for warning in &outcome.warnings {
                output::warn(line(warning));
            }
        }
    }
    text.extend(outcomes.iter().flat_map(|it| &it.mentions).map(|mention| line(mention) + "\n"));
    let (objects, converted_files) = (count(objects, "object"), count(converted, "file"));
    text.extend([
        &format!("SUMMARY: {verb} {objects} in {converted_files} to {to}; "),
        &count(left, "file"),
        " left alone\n",
    ]);
    if flags.diff {
        // So that standard output is a patch.
        output::print(&outcomes.iter().map(|it| &*it.diff).collect::<String>())?;
        output::tell(text.trim_end());
    } else {
        output::print(&text)?;
    }
    Ok(Verdict::passed_if(left == 0 && !(flags.check && converted > 0)))
}
