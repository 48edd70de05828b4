//! The commands, and the reading of arguments.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde_json::json;

use crate::commands::{
    analyze, compat, completion, convert, crossplane, diff, generate, init, learn, lint, migrate_storage, package,
    patch_preview, plan, rehub, retarget, retire, status, suggest, test, validate, versions,
};
use crate::output::ReportFormat;
use crate::{Verdict, output};

const STRAY: &str = "stray";

/// Write and test the rules that convert between the versions of a CRD or a Crossplane XRD, and retire old versions.
#[derive(Debug, Parser)]
#[command(name = "convctl", version, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Check a config as the cluster would on admission
    Validate(validate::Flags),
    /// Show what each spoke hides and loses, and every finding
    Analyze(analyze::Flags),
    /// Send sample, generated or live objects to every other version and back
    Test(Box<test::Flags>),
    /// Find every config and target in some directories, and check them
    Lint(lint::Flags),
    /// Show what the changes since a Git revision would break
    Compat(compat::Flags),
    /// Convert an object, a stream of manifests or whole directories to another version
    Convert(convert::Flags),
    /// Print a first config, inferred from a CRD or an XRD
    Init(init::Flags),
    /// Print a config that converts as an existing webhook does
    Learn(learn::Flags),
    /// Propose rules for the differences that a config leaves open
    Suggest(suggest::Flags),
    /// Show what changes from one config to another
    Diff(diff::Flags),
    /// Rewrite a config around another hub version
    Rehub(rehub::Flags),
    /// Print a CRD or an XRD with its rules inside it, and optionally a server for them
    Package(package::Flags),
    /// Print what the operator applies to wire the target
    PatchPreview(patch_preview::Flags),
    /// Print objects for tests, a schema for editors, or manifests that help to roll out a version
    #[command(subcommand)]
    Generate(generate::Generator),
    /// Show the servers, their configs and what each pod has loaded
    Status(status::Flags),
    /// Show what each version of a target is used for, or every CRD that has something to do
    Versions(versions::Flags),
    /// List, from files, the steps to storing a version and retiring the old ones
    Plan(plan::Flags),
    /// Make a version of an XRD referenceable, and move its composites and claims to that version's Compositions
    Retarget(retarget::Flags),
    /// Look at a Crossplane XRD in the cluster
    #[command(subcommand)]
    Crossplane(crossplane::Command),
    /// Say what still holds a version, and the next step to removing it
    Retire(retire::Flags),
    /// Rewrite every object of a kind in its storage version
    MigrateStorage(migrate_storage::Flags),
    /// Print a shell completion script
    Completion(completion::Flags),
    /// Print the version
    Version {
        /// How to print it
        #[arg(short, long, value_name = "FORMAT", default_value = "table")]
        output: ReportFormat,
    },
}

impl Command {
    fn run(self) -> Result<Verdict> {
        match self {
            Self::Validate(flags) => validate::run(&flags),
            Self::Analyze(flags) => analyze::run(&flags),
            Self::Test(flags) => test::run(&flags),
            Self::Lint(flags) => lint::run(&flags),
            Self::Compat(flags) => compat::run(&flags),
            Self::Convert(flags) => convert::run(&flags),
            Self::Init(flags) => init::run(&flags),
            Self::Learn(flags) => learn::run(&flags),
            Self::Suggest(flags) => suggest::run(&flags),
            Self::Diff(flags) => diff::run(&flags),
            Self::Rehub(flags) => rehub::run(&flags),
            Self::Package(flags) => package::run(&flags),
            Self::PatchPreview(flags) => patch_preview::run(&flags),
            Self::Generate(generator) => generate::run(&generator),
            Self::Status(flags) => status::run(&flags),
            Self::Versions(flags) => versions::run(&flags),
            Self::Plan(flags) => plan::run(&flags),
            Self::Retarget(flags) => retarget::run(&flags),
            Self::Crossplane(command) => crossplane::run(&command),
            Self::Retire(flags) => retire::run(&flags),
            Self::MigrateStorage(flags) => migrate_storage::run(&flags),
            Self::Completion(flags) => completion::run(&flags, Cli::command()),
            Self::Version { output } => {
                let version = env!("CARGO_PKG_VERSION");
                output.print(&json!({"version": version}), || Ok(format!("{version}\n"))).map(|()| Verdict::Passed)
            }
        }
    }
}

fn passed(text: &str) -> Result<Verdict> {
    output::print(text).map(|()| Verdict::Passed)
}

pub fn run() -> Result<Verdict> {
    // Not a subcommand, because the completion scripts would offer it even if it were hidden.
    if std::env::args_os().nth(1).is_some_and(|first| first == "__names") {
        let words = std::env::args_os().skip(3).map(|word| word.to_string_lossy().into_owned());
        return completion::names(&words.collect::<Vec<_>>());
    }
    let matches = match with_go_conventions(named_as_called()).try_get_matches() {
        Ok(matches) => matches,
        Err(help) if !help.use_stderr() => return passed(&help.to_string()),
        Err(help) if help.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            return passed(&help.to_string());
        }
        Err(error) => bail!(without_usage(&error)),
    };
    let innermost = std::iter::successors(Some(&matches), |outer| Some(outer.subcommand()?.1)).last();
    for stray in innermost.and_then(|matches| matches.try_get_many::<String>(STRAY).ok()?).into_iter().flatten() {
        // A shell has expanded `--samples *.yaml`, and a pass would speak for one of them.
        if matches.subcommand_name() == Some("test") && Path::new(stray).is_file() {
            bail!("{stray} belongs to no flag, and would not be tested; pass its directory to --samples");
        }
        output::warn(format_args!("ignoring the argument `{stray}`, which belongs to no flag"));
    }
    warn_of_repeated_flags();
    match Cli::from_arg_matches(&matches)?.command {
        Some(command) => command.run(),
        None => passed(&named_as_called().render_help().to_string()),
    }
}

/// kubectl runs a program of this name for `kubectl conversion`.
fn named_as_called() -> clap::Command {
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-conversion");
    if is_plugin { Cli::command().bin_name("kubectl conversion") } else { Cli::command() }
}

/// Of a flag that takes one value, the last counts. The arguments are read again to find those that had several.
fn warn_of_repeated_flags() {
    fn collecting(command: clap::Command) -> clap::Command {
        let collect =
            |flag: Arg| if matches!(flag.get_action(), ArgAction::Set) { flag.action(ArgAction::Append) } else { flag };
        command.mut_subcommands(collecting).mut_args(collect)
    }
    let mut command = &with_go_conventions(Cli::command());
    let Ok(matches) = collecting(command.clone()).try_get_matches() else { return };
    let mut matches = &matches;
    while let Some((inner, its_matches)) =
        matches.subcommand().and_then(|(name, it)| Some((command.find_subcommand(name)?, it)))
    {
        (command, matches) = (inner, its_matches);
    }
    for flag in command.get_arguments().filter(|flag| matches!(flag.get_action(), ArgAction::Set)) {
        let times = matches.get_raw_occurrences(flag.get_id().as_str()).map_or(0, Iterator::count);
        if let Some(name) = flag.get_long().filter(|_| times > 1) {
            output::warn(format_args!("--{name} is given {times} times, and only the last counts"));
        }
    }
}

/// Pipelines written for the TeraSky `convctl` may say `--strict=true`, or leave an argument that it ignored.
fn with_go_conventions(command: clap::Command) -> clap::Command {
    let command = command.mut_subcommands(with_go_conventions).mut_args(|flag| match flag.get_action() {
        ArgAction::SetTrue => flag
            .action(ArgAction::Set)
            .value_parser(BoolishValueParser::new())
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true),
        _ => flag,
    });
    if command.has_subcommands() || command.get_positionals().next().is_some() {
        return command;
    }
    command.arg(Arg::new(STRAY).action(ArgAction::Append).hide(true))
}

fn without_usage(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let said = paragraphs.take_while(|text| !text.starts_with("Usage:") && !text.starts_with("For more information"));
    said.collect::<Vec<_>>().join("\n")
}
