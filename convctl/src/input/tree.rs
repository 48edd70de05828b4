//! Finds the configs and the targets among the files of a repository, and tells manifests from what only looks like one.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use conversion_api::TargetKind;
use conversion_api::names::RULES_ANNOTATION;
use ignore::WalkBuilder;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use serde_json::Value;

use super::{ConfigFile, TargetFile};
use crate::workers::Workers;
use crate::yaml::{self, Document, Location, Source, SyntaxError};

const MANIFESTS: [&str; 3] = ["yaml", "yml", "json"];
const TEMPLATES: [&str; 6] = ["tpl", "tmpl", "gotmpl", "j2", "jinja", "jinja2"];
pub const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Debug, Args)]
pub struct Exclusions {
    /// Pass over the files and directories that match, as a line of .gitignore would; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl Exclusions {
    pub fn matcher(&self) -> Result<impl Fn(&Path, bool) -> bool + Clone + Send + Sync + use<>> {
        let mut builder = GitignoreBuilder::new("");
        for glob in &self.exclude {
            builder.add_line(None, glob.trim_start_matches("./")).context("--exclude")?;
        }
        let globs: Gitignore = builder.build()?;
        Ok(move |path: &Path, is_directory: bool| {
            path.ancestors().any(|it| globs.matched(it, is_directory || it != path).is_ignore())
        })
    }

    /// The files that may hold manifests or templates, each once and in the order of their names. A file that is named
    /// counts whatever its extension. What `.gitignore` lists is left out, and a link to a directory is not followed.
    pub fn walk(&self, roots: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (is_excluded, mut files, mut seen) = (self.matcher()?, Vec::new(), HashSet::new());
        for root in roots {
            if root == Path::new("-") {
                files.push(root.clone());
                continue;
            }
            ensure!(root.exists(), "there is no {}", root.display());
            let (is_excluded, base) = (is_excluded.clone(), root.clone());
            let is_wanted = move |path: &Path, is_directory: bool| {
                let spellings = [&tidy(path), path.strip_prefix(&base).unwrap_or(path)];
                !path.ends_with(".git") && !spellings.iter().any(|it| is_excluded(it, is_directory))
            };
            if !is_wanted(root, root.is_dir()) {
                continue;
            }
            let mut walk = WalkBuilder::new(root);
            walk.hidden(false)
                .ignore(false)
                .git_global(false)
                .require_git(root.canonicalize()?.ancestors().any(is_repository));
            walk.filter_entry(move |it| is_wanted(it.path(), it.file_type().is_some_and(|kind| kind.is_dir())));
            for entry in walk.sort_by_file_name(Ord::cmp).build() {
                let entry = entry?;
                let path = entry.path();
                if (entry.depth() == 0 || may_hold_manifests(path))
                    && path.is_file()
                    && seen.insert(path.canonicalize()?)
                {
                    files.push(tidy(path));
                }
            }
        }
        Ok(files)
    }
}

fn is_repository(directory: &Path) -> bool {
    directory.join(".git").exists()
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|it| own.eq_ignore_ascii_case(it)))
}

pub fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| path.ends_with(name))
}

pub fn may_hold_manifests(path: &Path) -> bool {
    has_extension(path, &MANIFESTS) || has_extension(path, &TEMPLATES) || is_kustomization(path)
}

/// Without `.`, and without a `..` that follows a name.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && tidied.file_name().is_some() {
            tidied.pop();
        } else {
            tidied.push(part);
        }
    }
    tidied
}

/// The documents of a file. `None` if it is a template, which has objects only once it is rendered.
pub fn documents(path: &Path, source: &Arc<Source>) -> Option<Result<Vec<Document>, SyntaxError>> {
    let has_actions = source.text.contains("{{") || source.text.contains("{%");
    let is_in_chart = path.parent().is_some_and(|folder| folder.iter().any(|name| name == "templates"));
    if has_extension(path, &TEMPLATES) || has_actions && is_in_chart {
        return None;
    }
    // Rules have Go templates too, but in quotes.
    let has_bare_action = |error: &SyntaxError| {
        let failed = source.position(error.span.start).0;
        source.text.lines().zip(1..).any(|(line, number)| {
            let code = line.split('#').next().unwrap_or_default().trim_start();
            ["{{", "{%"].iter().any(|mark| code.starts_with(mark) || number == failed && code.contains(mark))
        })
    };
    Some(source.parse()).filter(|read| !read.as_ref().is_err_and(has_bare_action))
}

/// The files that a kustomization applies as patches.
pub fn patches_in(path: &Path, source: &Arc<Source>) -> Vec<PathBuf> {
    let kustomizations = is_kustomization(path).then(|| source.parse().ok()).flatten().unwrap_or_default();
    let lists = kustomizations
        .iter()
        .flat_map(|it| ["patches", "patchesStrategicMerge", "patchesJson6902"].map(|key| &it.value[key]));
    let names = lists.filter_map(Value::as_array).flatten().filter_map(|it| it.as_str().or(it["path"].as_str()));
    names.map(|name| tidy(&path.with_file_name(name))).collect()
}

/// What some files hold for us.
#[derive(Default)]
pub struct Inventory {
    pub configs: Vec<ConfigFile>,
    /// A target may be here several times, as in `config/crd` and in a chart.
    pub targets: Vec<TargetFile>,
    /// The targets to which a patch gives a webhook.
    pub patched_webhooks: BTreeSet<String>,
    pub patches: HashSet<PathBuf>,
    /// Those that have a config or a target in them.
    pub templates: Vec<Location>,
    /// Configs and targets that cannot be read, and why.
    pub unreadable: Vec<(Location, String)>,
}

/// By the kind and the name of a target.
pub type ByTarget<'i, T> = BTreeMap<(TargetKind, &'i str), Vec<&'i T>>;

fn grouped<T>(all: &[T], key: fn(&T) -> (TargetKind, &str)) -> ByTarget<'_, T> {
    let mut groups = ByTarget::new();
    for one in all {
        groups.entry(key(one)).or_default().push(one);
    }
    groups
}

#[derive(Default)]
struct Found {
    objects: Vec<Document>,
    patches: Vec<PathBuf>,
    unreadable: Option<(Location, String)>,
    template: Option<Location>,
}

impl Inventory {
    pub fn of_files(files: &[PathBuf], workers: &Workers) -> Result<Self> {
        Self::of(files, &Source::read, workers)
    }

    pub fn of(
        files: &[PathBuf],
        read: &(dyn Fn(&Path) -> Result<Arc<Source>> + Sync),
        workers: &Workers,
    ) -> Result<Self> {
        let look = |index: usize| match read(&files[index]) {
            Ok(source) => Found::in_source(&files[index], &source),
            Err(error) => {
                let complaint = Some((Location::start_of(yaml::file_name(&files[index])), format!("{error:#}")));
                // What is too large, or no text, is mostly data of another kind.
                match yaml::read_roughly(&files[index]).filter(|text| !has_kind_line(text)) {
                    Some(_) => Found::default(),
                    None => Found { unreadable: complaint, ..Found::default() },
                }
            }
        };
        let mut found = workers.map("files", 0..files.len(), look)?;
        let patches = found.iter_mut().flat_map(|it| std::mem::take(&mut it.patches)).collect();
        let mut inventory = Self { patches, ..Self::default() };
        for (path, Found { objects, unreadable, template, .. }) in files.iter().zip(found) {
            let is_patch = inventory.patches.contains(path);
            inventory.unreadable.extend(unreadable);
            inventory.templates.extend(template);
            for object in objects {
                inventory.add(object, is_patch);
            }
        }
        inventory.add_packaged_rules();
        Ok(inventory)
    }

    /// As in a cluster, a config of the user's own wins. Copies of one target mostly have the same rules.
    pub fn add_packaged_rules(&mut self) {
        let configured: HashSet<String> = self.configs.iter().map(|it| it.target_name().to_owned()).collect();
        let mut seen = HashSet::new();
        for file in self.targets.iter().filter(|it| !configured.contains(&it.target.name)) {
            match ConfigFile::packaged_in(file)
                .filter(|_| seen.insert((&file.target.name, file.target.annotation(RULES_ANNOTATION))))
            {
                Some(Ok(config)) => self.configs.push(config),
                Some(Err(error)) => {
                    self.unreadable.push((file.document.location("/metadata/annotations"), error.to_string()));
                }
                None => {}
            }
        }
    }

    fn add(&mut self, object: Document, is_patch: bool) {
        let spec = &object.value["spec"];
        if TargetKind::ALL.iter().any(|kind| object.value["kind"] == kind.config_kind()) {
            self.configs.extend((!is_patch).then(|| ConfigFile::new(object)));
        } else if is_patch || spec["group"].is_null() && spec["names"].is_null() {
            let has_webhook = spec["conversion"]["strategy"] == "Webhook";
            self.patched_webhooks.extend(has_webhook.then(|| object.name().to_owned()));
        } else if object.value["apiVersion"] != "apiextensions.k8s.io/v1beta1" {
            let location = object.location("");
            match TargetFile::unchecked(object) {
                Ok(target) => self.targets.push(target),
                Err(error) => self.unreadable.push((location, error.root_cause().to_string())),
            }
        }
    }

    pub fn targets_by_name(&self) -> ByTarget<'_, TargetFile> {
        grouped(&self.targets, |it| (it.target.kind, &it.target.name))
    }

    pub fn configs_by_target(&self) -> ByTarget<'_, ConfigFile> {
        grouped(&self.configs, |it| (it.kind, it.target_name()))
    }

    /// Fails, naming the first, if some config or target cannot be read.
    pub fn ensure_readable(&self) -> Result<()> {
        match self.unreadable.first() {
            Some((location, why)) => anyhow::bail!("{location}: {why}; correct the file, or pass --exclude"),
            None => Ok(()),
        }
    }
}

fn kinds() -> impl Iterator<Item = &'static str> {
    TargetKind::ALL.into_iter().flat_map(|kind| [kind.kind(), kind.config_kind()])
}

/// Whether a text that cannot be parsed seems to hold a config or a target.
fn has_kind_line(text: &str) -> bool {
    text.lines().filter(|line| line.contains("kind")).any(|line| {
        let line = line.replace(['"', '\'', ',', ' '], "");
        kinds().any(|kind| line.strip_prefix("kind:").is_some_and(|rest| rest.starts_with(kind)))
    })
}

impl Found {
    fn in_source(path: &Path, source: &Arc<Source>) -> Self {
        let mut found = Self { patches: patches_in(path, source), ..Self::default() };
        let is_ours = |object: &Document| kinds().any(|kind| object.value["kind"] == kind);
        match kinds().any(|kind| source.text.contains(kind)).then(|| documents(path, source)).flatten() {
            Some(Ok(read)) => {
                found.objects = read.into_iter().flat_map(Document::into_objects).filter(is_ours).collect();
            }
            Some(Err(error)) if has_kind_line(&source.text) => {
                found.unreadable = Some((source.location(error.span.start), source.explain(&error)));
            }
            None if has_kind_line(&source.text) => found.template = Some(Location::start_of(source.name.clone())),
            _ => {}
        }
        found
    }
}
