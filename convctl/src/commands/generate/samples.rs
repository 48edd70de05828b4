//! `convctl generate samples`: the objects of `test --fuzz`, for other tests.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use conversion_api::validation::is_object_name;

use crate::Verdict;
use crate::generated::{Generator, repaired};
use crate::input::TargetFlags;
use crate::output::{self, ObjectFormat};
use crate::versions::{Version, Versions};

const MAX_COUNT: i64 = 100_000;
/// For each object wanted. A schema's validations may refuse most of what is drawn.
const MAX_TRIES: usize = 50;

#[derive(Debug, Args)]
pub struct Flags {
    #[command(flatten)]
    target: TargetFlags,
    /// Favour the values that this config's rules look for
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Only this version; repeatable [default: all]
    #[arg(long, value_name = "VERSION")]
    version: Vec<String>,
    /// How many objects of each version
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=MAX_COUNT))]
    count: u32,
    /// Generate other objects than the usual ones
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Write a file for each object into this directory, and print nothing
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output_dir: Option<PathBuf>,
    /// How to write the objects. JSON is printed one object a line
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: ObjectFormat,
}

pub fn run(flags: &Flags) -> Result<Verdict> {
    let (target, config) = flags.target.load_for(flags.config.as_deref())?;
    let (versions, rules) = (Versions::of(&target), config.and_then(|it| it.rules.ok()).unwrap_or_default());
    let mut wanted: Vec<&Version> = flags.version.iter().map(|name| versions.get(name)).collect::<Result<_>>()?;
    wanted.extend(versions.iter().filter(|_| flags.version.is_empty()));
    let (generator, count) = (Generator::new(&rules, target.object_kind(), flags.seed), flags.count as usize);
    for version in wanted {
        ensure!(is_object_name(&version.name), "`{}` is not a valid name for a version", version.name);
        let mut valid = (0..count * MAX_TRIES).filter_map(|index| repaired(version, generator.whole(version, index)));
        for number in 1..=count {
            let mut object = valid.next().with_context(|| {
                format!("the validations of {} refuse nearly all generated objects; lower --count", version.name)
            })?;
            let name = format!("{}-{number}", version.name);
            object["metadata"]["name"] = name.as_str().into();
            flags.emit(&name, &object)?;
        }
    }
    Ok(Verdict::Passed)
}

impl Flags {
    fn emit(&self, name: &str, object: &serde_json::Value) -> Result<()> {
        let is_json = self.output == ObjectFormat::Json;
        let Some(directory) = &self.output_dir else {
            return output::print(&if is_json {
                format!("{object}\n")
            } else {
                format!("---\n{}", self.output.render(object)?)
            });
        };
        let file = directory.join(format!("{name}.{}", if is_json { "json" } else { "yaml" }));
        let text = self.output.render(object)?;
        fs::create_dir_all(directory)
            .and_then(|()| fs::write(&file, text))
            .with_context(|| format!("cannot write {}", file.display()))
    }
}
