//! Another project's conversion, which rules are learned from or compared with.

mod transport;
mod webhook;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueHint};
use serde_json::Value;
use transport::Transport;
use webhook::Webhook;

use crate::cluster::{Access, parse_timeout};
use crate::input::TargetFile;
use crate::samples::{self, Sample};
use crate::versions::{Version, Versions};
use crate::{leaves, output};
use conversion_engine::Path;

pub const NO_REFERENCE: &str =
    "pass one of --against URL, --against-command COMMAND, --against-cluster and --against-pairs DIR";

/// Reviews a second. A webhook may be serving a cluster at the same time.
const WEBHOOK_RATE: u32 = 200;
const COMMAND_RATE: u32 = 5_000;

#[derive(Debug, Args)]
#[group(id = "reference")]
#[command(next_help_heading = "The reference")]
pub struct Flags {
    /// A running conversion webhook
    #[arg(long = "against", value_name = "URL", value_hint = ValueHint::Url)]
    url: Option<String>,
    /// The certificates that the webhook's is signed by, in PEM [default: the system's]
    #[arg(long = "against-ca", value_name = "FILE", value_hint = ValueHint::FilePath, requires = "url")]
    ca: Option<PathBuf>,
    /// The name in the webhook's certificate, if it is not the URL's host
    #[arg(long = "against-server-name", value_name = "NAME", requires = "url")]
    server_name: Option<String>,
    /// A program that reads one ConversionReview a line, and writes one a line. No shell runs it
    #[arg(long = "against-command", value_name = "COMMAND")]
    command: Option<String>,
    /// The Service that the cluster's CRD is wired to, through the apiserver
    #[arg(long = "against-cluster")]
    cluster: bool,
    /// Objects with the same name at two versions
    #[arg(long = "against-pairs", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pairs: Option<PathBuf>,
    /// How long to wait for one answer
    #[arg(long = "against-timeout", value_name = "DURATION", default_value = "30s", value_parser = parse_timeout)]
    timeout: Duration,
    /// The most reviews to send in a second [default: 200, or 5000 to a command]
    #[arg(long = "against-rate", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Leave the values at or under this path out of the comparison; repeatable
    #[arg(long, value_name = "PATH", value_parser = Path::parse)]
    pub ignore: Vec<Path>,
}

/// The converted object, or why the reference refused to convert it.
pub type Answer = Result<Value, String>;

pub enum Reference {
    Webhook(Mutex<Webhook>),
    /// It knows only these objects.
    Pairs(Vec<Sample>),
}

impl Flags {
    pub fn has_pairs(&self) -> bool {
        self.pairs.is_some()
    }

    /// `None` if no flag names a reference.
    pub fn open(&self, target: &TargetFile, access: &Access) -> Result<Option<Reference>> {
        let given = [self.url.is_some(), self.command.is_some(), self.cluster, self.pairs.is_some()];
        ensure!(given.into_iter().filter(|is_given| *is_given).count() <= 1, "{NO_REFERENCE}, not several");
        let versions = Versions::of(target);
        for path in self.ignore.iter().filter(|path| versions.iter().all(|it| leaves::at(&it.schema, path).is_none())) {
            output::warn(format_args!("--ignore: no version has {path}"));
        }
        let (transport, rate) = match self {
            Self { pairs: Some(directory), .. } => {
                let objects = samples::read(directory, None, target)?;
                ensure!(
                    objects.iter().any(|one| objects.iter().any(|it| it.version != one.version && it.is_twin_of(one))),
                    "{} holds no pair; give an object the same name and namespace at both versions",
                    directory.display()
                );
                for (index, one) in objects.iter().enumerate() {
                    if let Some(other) =
                        objects[..index].iter().find(|it| it.version == one.version && it.is_twin_of(one))
                    {
                        bail!(
                            "{} and {} have the same name at {}, so their pairs cannot be told apart; rename one",
                            other.label,
                            one.label,
                            one.version
                        );
                    }
                }
                return Ok(Some(Reference::Pairs(objects)));
            }
            Self { command: Some(command), .. } => (Transport::command(command)?, COMMAND_RATE),
            Self { url: Some(url), .. } => {
                (Transport::http(url, self.ca.as_deref(), self.server_name.as_deref())?, WEBHOOK_RATE)
            }
            Self { cluster: true, .. } => (Transport::cluster(access, &target.target.name)?, WEBHOOK_RATE),
            _ => return Ok(None),
        };
        Ok(Some(Reference::Webhook(Webhook::new(transport, self.timeout, self.rate.unwrap_or(rate)).into())))
    }
}

impl Reference {
    /// Each object at `to`, pruned as the apiserver would. An error means that the reference cannot be relied on.
    pub fn convert(&self, objects: &[Value], to: &Version) -> Result<Vec<Answer>> {
        let mut answers = match self {
            Self::Webhook(webhook) => {
                webhook.lock().unwrap_or_else(PoisonError::into_inner).convert(objects, &to.api_version)?
            }
            Self::Pairs(known) => objects.iter().map(|object| twin(known, object, to)).collect(),
        };
        answers.iter_mut().flatten().for_each(|object| to.schema.prune(object));
        Ok(answers)
    }

    pub fn convert_one(&self, object: &Value, to: &Version) -> Result<Answer> {
        Ok(self.convert(std::slice::from_ref(object), to)?.swap_remove(0))
    }

    /// The only objects that it can convert, if it cannot be asked about others.
    pub fn pairs(&self) -> Option<&[Sample]> {
        if let Self::Pairs(known) = self { Some(known) } else { None }
    }
}

fn twin(known: &[Sample], object: &Value, to: &Version) -> Answer {
    let is_twin =
        |it: &&Sample| ["name", "namespace"].iter().all(|key| it.object["metadata"][key] == object["metadata"][key]);
    let found = known.iter().filter(|it| it.version == to.name).find(is_twin);
    found.map(|it| it.object.clone()).ok_or_else(|| format!("no object of that name is at {}", to.name))
}
