//! The files that most commands start from: a config, and the CRD or XRD that it converts.

mod config;
pub mod git;
mod shape;
mod target;
pub mod tree;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
pub use config::{Checked, ConfigFile};
use conversion_api::{Config, TargetKind};
pub use target::TargetFile;

use crate::output;
use crate::yaml::{self, Document};

pub const NO_TARGET: &str = "the schemas are needed; pass --crd FILE or --xrd FILE";

#[derive(Debug, Args)]
#[group(multiple = false)]
pub struct TargetFlags {
    /// The CustomResourceDefinition
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    crd: Option<PathBuf>,
    /// The Crossplane CompositeResourceDefinition
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    xrd: Option<PathBuf>,
}

impl TargetFlags {
    pub fn given(&self) -> Option<(TargetKind, &Path)> {
        let crd = self.crd.as_deref().map(|path| (TargetKind::Crd, path));
        crd.or_else(|| Some((TargetKind::Xrd, self.xrd.as_deref()?)))
    }

    /// Reads the target and, if there is one, its config. Rules that do not fit the target are no error.
    pub fn load_for(&self, config: Option<&Path>) -> Result<(TargetFile, Option<Config>)> {
        let (kind, path) = self.given().context(NO_TARGET)?;
        let (config, file) = if let Some(config) = config {
            let (config, file) = self.load_with(config)?;
            (Some(config), file.context(NO_TARGET)?)
        } else {
            let file = TargetFile::read(kind, path)?;
            (ConfigFile::packaged_in(&file).transpose()?, file)
        };
        let config = config.map(|config| config.of_target(&file.target)).transpose()?;
        Ok((file, config))
    }

    /// As [`Self::load_with`] or, with no config, the first target that has its own rules.
    pub fn load(&self, config: Option<&Path>) -> Result<(ConfigFile, Option<TargetFile>)> {
        if let Some(config) = config {
            return self.load_with(config);
        }
        let mut pairs = self.load_packaged()?;
        if let [(first, _), _, ..] = pairs.as_slice() {
            output::warn(format_args!(
                "{} targets have rules, and only the first, {}, is read",
                pairs.len(),
                first.target_name()
            ));
        }
        Ok(pairs.swap_remove(0))
    }

    /// Each target that has its own rules: at least one.
    fn load_packaged(&self) -> Result<Vec<(ConfigFile, Option<TargetFile>)>> {
        const NO_RULES: &str =
            "the rules are needed; pass --config FILE, or a target that `convctl package` has written";
        let ((kind, path), mut pairs) = (self.given().context(NO_RULES)?, Vec::new());
        for document in objects_of_kind(path, &[kind.kind()])? {
            let file = TargetFile::new(document)?;
            pairs.extend(ConfigFile::packaged_in(&file).transpose()?.map(|config| (config, Some(file))));
        }
        ensure!(!pairs.is_empty(), NO_RULES);
        Ok(pairs)
    }

    /// Reads a config and its target. Where the files hold several, it is the first pair that belong together.
    pub fn load_with(&self, config: &Path) -> Result<(ConfigFile, Option<TargetFile>)> {
        let Some((kind, path)) = self.given() else { return Ok((ConfigFile::read(config, &[])?, None)) };
        let mut targets = objects_of_kind(path, &[kind.kind()])?;
        let names: Vec<&str> = targets.iter().map(Document::name).collect();
        let config = ConfigFile::read(config, &names)?;
        ensure_kind(&config, kind)?;
        // If none is the config's target, checking the config says so.
        let position = names.iter().position(|name| *name == config.target_name()).unwrap_or_default();
        Ok((config, Some(TargetFile::new(targets.swap_remove(position))?)))
    }
}

#[derive(Debug, Args)]
pub struct Inputs {
    /// The CRDConversionConfig or XRDConversionConfig [default: the rules that the target has in its annotation]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    #[command(flatten)]
    target: TargetFlags,
}

impl Inputs {
    pub fn load(&self) -> Result<(ConfigFile, TargetFile)> {
        let (config, target) = self.load_with_optional_target()?;
        Ok((config, target.context(NO_TARGET)?))
    }

    pub fn load_with_optional_target(&self) -> Result<(ConfigFile, Option<TargetFile>)> {
        self.target.load(self.config.as_deref())
    }

    /// Every config, each with its target if that was given. Those that have one come first.
    pub fn load_all(&self) -> Result<Vec<(ConfigFile, Option<TargetFile>)>> {
        let Some(path) = &self.config else { return self.target.load_packaged() };
        let configs = ConfigFile::read_all(path)?;
        let Some((kind, path)) = self.target.given() else {
            return Ok(configs.into_iter().map(|config| (config, None)).collect());
        };
        let targets = objects_of_kind(path, &[kind.kind()])?;
        let mut pairs = Vec::new();
        for config in configs {
            let target = targets.iter().find(|target| config.kind == kind && target.name() == config.target_name());
            pairs.push((config, target.cloned().map(TargetFile::new).transpose()?));
        }
        pairs.sort_by_key(|(_, target)| target.is_none());
        if let (config, target @ None) = &mut pairs[0] {
            // Checking the config then says that this is not its target.
            ensure_kind(config, kind)?;
            *target = Some(TargetFile::new(targets[0].clone())?);
        }
        Ok(pairs)
    }
}

fn ensure_kind(config: &ConfigFile, kind: TargetKind) -> Result<()> {
    ensure!(
        config.kind == kind,
        "{} holds a config for a target of kind {}; pass that with --{}",
        config.document.source.name,
        config.kind.kind(),
        config.kind.to_string().to_lowercase(),
    );
    Ok(())
}

/// The objects of these kinds in a file: at least one.
pub fn objects_of_kind(path: &Path, kinds: &[&str]) -> Result<Vec<Document>> {
    let is_wanted = |object: &Document| kinds.iter().any(|kind| object.value["kind"] == *kind);
    let (wanted, others): (Vec<_>, Vec<_>) = yaml::read_objects(path)?.into_iter().partition(is_wanted);
    let instead = others.first().map_or("it is empty".to_owned(), |other| match other.value["kind"].as_str() {
        Some(kind) => format!("its first object's kind is {kind}"),
        None => "its first document has no `kind`".to_owned(),
    });
    ensure!(!wanted.is_empty(), "{} holds no {}: {instead}", yaml::file_name(path), kinds.join(" or "));
    Ok(wanted)
}
