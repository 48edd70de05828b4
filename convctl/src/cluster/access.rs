//! Finds a cluster and its credentials, as `kubectl` does.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueHint};
use jiff::SignedDuration;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::Cluster;
use super::error::innermost;
use crate::diagnostic::choose_from;
use crate::output::shell_word;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Debug, Args)]
pub struct Access {
    /// The kubeconfig [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub(super) kubeconfig: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub(super) context: Option<String>,
    /// How long to wait for the answer to one request
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = parse_timeout)]
    request_timeout: Duration,
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let duration = duration.filter(|duration| (SignedDuration::ZERO..=LONGEST_WAIT).contains(duration));
    duration.map(SignedDuration::unsigned_abs).ok_or("write a duration of up to 24h, like 30s or 2m")
}

pub fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    Some(parse_duration(text)?).filter(|timeout| !timeout.is_zero()).ok_or("it must be above zero")
}

impl Access {
    pub fn new(kubeconfig: Option<String>, context: Option<String>, request_timeout: Duration) -> Self {
        Self { kubeconfig, context, request_timeout }
    }

    /// Whichever cluster is the current one, for commands that are only printed.
    pub fn current() -> Self {
        Self::new(None, None, CONNECT_TIMEOUT)
    }

    /// An empty value, which a script's unset variable gives, means the default.
    fn given(&self) -> [Option<&str>; 2] {
        [&self.kubeconfig, &self.context].map(|flag| flag.as_deref().filter(|value| !value.is_empty()))
    }

    /// `program`, `kubectl` or `convctl <command>`, with the flags that lead it to the same cluster.
    pub fn command(&self, program: &str) -> String {
        let flags = ["--kubeconfig", "--context"].into_iter().zip(self.given());
        let flags = flags.filter_map(|(flag, value)| Some(format!(" {flag}={}", shell_word(value?))));
        [program.to_owned()].into_iter().chain(flags).collect()
    }

    /// Makes no request.
    pub async fn connect(&self) -> Result<Cluster> {
        let mut config = match (self.read()?, self.given()) {
            (Some(kubeconfig), [_, context]) => select(kubeconfig, context).await?,
            (None, [_, None]) if env::var_os("KUBERNETES_SERVICE_HOST").is_some() => {
                Config::incluster().context("cannot load the pod's credentials; pass --kubeconfig")?
            }
            (None, _) => {
                bail!("there is no kubeconfig; pass --kubeconfig FILE, or set KUBECONFIG to a file that exists")
            }
        };
        config.connect_timeout = Some(CONNECT_TIMEOUT.min(self.request_timeout));
        let client = Client::try_from(config.clone()).map_err(|error| {
            anyhow!("cannot use the credentials: {}; log in again, or mend the kubeconfig", innermost(&error))
        })?;
        Ok(Cluster { client, config, timeout: self.request_timeout })
    }

    /// The kubeconfig that the flag names, or else those of the environment that exist, merged.
    fn read(&self) -> Result<Option<Kubeconfig>> {
        if let [Some(path), _] = self.given() {
            return read_file(Path::new(path)).map(Some);
        }
        let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty()) {
            Some(paths) => env::split_paths(&paths).collect(),
            None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        paths.iter().filter(|path| path.exists()).try_fold(None, |merged: Option<Kubeconfig>, path| {
            Ok(Some(merged.unwrap_or_default().merge(read_file(path)?)?))
        })
    }
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    let mut kubeconfig = Kubeconfig::read_from(path).map_err(|error| {
        let cause = match &error {
            // The parser's own message quotes the lines around the fault, which may hold a token.
            KubeconfigError::Parse(error) => {
                let line = error.location().map(|at| format!(" at line {}", at.line())).unwrap_or_default();
                format!("it is malformed{line}; `kubectl config view` says how")
            }
            other => innermost(other),
        };
        anyhow!("cannot read the kubeconfig {}: {cause}", path.display())
    })?;
    kubeconfig.current_context.take_if(|name| name.is_empty());
    Ok(kubeconfig)
}

async fn select(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Config> {
    let known = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
    ensure!(known().next().is_some(), "the kubeconfig has no contexts; pass another with --kubeconfig");
    let name = context.or(kubeconfig.current_context.as_deref()).map(str::to_owned).with_context(|| {
        format!("the kubeconfig has no current context; with --context, {}", choose_from("", known()))
    })?;
    ensure!(
        known().any(|known| known == name),
        "the kubeconfig has no context `{name}`; {}",
        choose_from(&name, known())
    );
    let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await;
    config.map_err(|error| anyhow!("cannot use the context `{name}`: {error}; mend it in the kubeconfig"))
}

pub fn context_names(access: &Access) -> Result<Vec<String>> {
    Ok(access.read()?.into_iter().flat_map(|kubeconfig| kubeconfig.contexts).map(|context| context.name).collect())
}
