//! `convctl init`: a first config, from the schemas and any samples.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};

use crate::inference::{self, Definition, Draft};
use crate::input::{self, TargetFile, TargetFlags};
use crate::versions::Versions;
use crate::{Verdict, output, samples, yaml};
use conversion_engine::{Preservation, Rules};

const HEADING: &str = "A first config. Each GUESS is commented out: to switch one on, remove the # from its rule, and its \
    fields from `hidden`. Then run `convctl test --fuzz 1000`.";

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    start: Start,
    /// Weigh the rules against the objects in this directory or file. Two with one name count as one object
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    samples: Option<PathBuf>,
}

/// What a command that writes a whole config starts from.
#[derive(Debug, Args)]
pub struct Start {
    #[command(flatten)]
    pub(super) file: TargetFlags,
    /// The name of the CRD or XRD, if the file holds several
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// The version to write rules against [default: the storage version]
    #[arg(long, value_name = "VERSION")]
    hub: Option<String>,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (file, hub) = flags.start.read()?;
    let definition = Definition::of(&file);
    let mut spokes = inference::draft_spokes(&definition, &hub);
    if let Some(directory) = &flags.samples {
        let (samples, versions) = (samples::read(directory, None, &file)?, Versions::of(&file));
        for spoke in &mut spokes {
            inference::samples::weigh(spoke, &samples, &file.target.schemas, &versions);
        }
    }
    let given = Rules { hub_version: hub.clone(), preservation: Preservation::Annotations, ..Rules::default() };
    let draft = Draft::new(&file.target, &given, spokes);
    let analysis = draft.analyze();
    output::print(&draft.to_yaml(&analysis, HEADING))?;
    for error in analysis.errors() {
        output::tell(format_args!("error: {error}"));
    }
    Ok(Verdict::passed_if(analysis.plan.is_some()))
}

impl Start {
    /// The target, and the name of the hub.
    pub fn read(&self) -> Result<(TargetFile, String)> {
        let (kind, path) = self.file.given().context("pass --crd FILE or --xrd FILE")?;
        let mut found = input::objects_of_kind(path, &[kind.kind()])?;
        let names = found.iter().map(yaml::Document::name).collect::<Vec<_>>().join(", ");
        found.retain(|object| self.target.as_ref().is_none_or(|wanted| object.name() == wanted));
        let lacking = self.target.as_ref().map(|wanted| format!(", and not {wanted}")).filter(|_| found.is_empty());
        let (file, lacking) = (yaml::file_name(path), lacking.unwrap_or_default());
        ensure!(found.len() == 1, "{file} holds {names}{lacking}; choose one of them with --target");
        let file = TargetFile::new(found.swap_remove(0))?;
        let (name, schemas) = (&file.target.name, &file.target.schemas);
        ensure!(
            schemas.versions.len() > 1,
            "{name} has one version, so there is nothing to convert; add the new one to spec.versions first"
        );
        let hub = self.hub.as_ref().unwrap_or(&schemas.storage_version).clone();
        ensure!(!hub.is_empty(), "{name} has no storage version; mark one, or pass --hub");
        Versions::of(&file).get(&hub)?;
        Ok((file, hub))
    }
}
