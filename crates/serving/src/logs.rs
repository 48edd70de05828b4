//! Logs on stderr, set up from the `--zap-*` flags that Kubernetes operators share.

use std::{error::Error, fmt};

use clap::{Args, ValueEnum};
use jiff::Timestamp;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    filter::Targets,
    fmt::{format::Writer, time::FormatTime},
    prelude::*,
};

/// Prefixes of this workspace's crate names.
const OWN_TARGETS: [&str; 2] = ["conversion_", "webhook_server"];

#[derive(Args, Clone, Debug)]
pub struct LogFlags {
    /// Log as console text at debug level, unless the next two flags say otherwise.
    #[arg(long = "zap-devel")]
    devel: bool,

    /// Log format [default: json].
    #[arg(long = "zap-encoder", ignore_case = true)]
    encoder: Option<Encoder>,

    /// debug, info, error, panic, or a verbosity: 1 is debug, 2 adds the libraries' logs [default: info].
    #[arg(long = "zap-log-level", value_parser = verbosity, value_name = "LEVEL")]
    verbosity: Option<Verbosity>,

    /// Accepted, with no effect: logs carry an error's causes instead of a stack trace.
    #[arg(long = "zap-stacktrace-level", value_parser = ["info", "error", "panic"], ignore_case = true)]
    stacktrace_level: Option<String>,

    /// Format of each line's timestamp.
    #[arg(long = "zap-time-encoding", default_value = "rfc3339", ignore_case = true)]
    time_encoding: TimeEncoding,
}

impl LogFlags {
    /// Installs the process's logger. Call it once.
    pub fn init(&self) {
        let (encoder, verbosity) =
            if self.devel { (Encoder::Console, Verbosity::DEBUG) } else { (Encoder::Json, Verbosity::INFO) };
        let Verbosity { own, libraries } = self.verbosity.unwrap_or(verbosity);
        let filter = Targets::new().with_default(libraries).with_targets(OWN_TARGETS.map(|target| (target, own)));
        // At debug level the client logs the apiserver's refusals, which quote objects. Its builder logs requests.
        let filter = filter
            .with_target("kube_client::client", libraries.min(LevelFilter::WARN))
            .with_target("kube_client::client::builder", libraries);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .with_timer(self.time_encoding);
        let lines = match self.encoder.unwrap_or(encoder) {
            Encoder::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
            Encoder::Console => lines.boxed(),
        };
        tracing_subscriber::registry().with(lines).with(filter).init();
    }
}

/// Displays an error with all its causes on one line: `warn!(error = %Chain(&error), ...)`.
pub struct Chain<'e>(pub &'e (dyn Error + 'static));

impl fmt::Display for Chain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut line = self.0.to_string();
        for cause in std::iter::successors(self.0.source(), |&cause| cause.source()).map(ToString::to_string) {
            // Some libraries' errors already quote their cause.
            if !line.contains(&cause) {
                line = format!("{line}: {cause}");
            }
        }
        f.write_str(&line)
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Encoder {
    Json,
    Console,
}

#[derive(Clone, Copy, Debug)]
struct Verbosity {
    own: LevelFilter,
    libraries: LevelFilter,
}

impl Verbosity {
    const INFO: Self = Self { own: LevelFilter::INFO, libraries: LevelFilter::WARN };
    const DEBUG: Self = Self { own: LevelFilter::DEBUG, libraries: LevelFilter::WARN };
}

fn verbosity(text: &str) -> Result<Verbosity, String> {
    match text.to_ascii_lowercase().as_str() {
        "panic" => Ok(Verbosity { own: LevelFilter::OFF, libraries: LevelFilter::OFF }),
        "error" => Ok(Verbosity { own: LevelFilter::ERROR, libraries: LevelFilter::ERROR }),
        "info" => Ok(Verbosity::INFO),
        "debug" | "1" => Ok(Verbosity::DEBUG),
        number if number.parse::<u32>().is_ok_and(|level| level > 1) => {
            Ok(Verbosity { own: LevelFilter::TRACE, libraries: LevelFilter::DEBUG })
        }
        _ => Err("expected debug, info, error, panic or a positive number".to_owned()),
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum TimeEncoding {
    Epoch,
    Millis,
    #[value(alias = "nanos")]
    Nano,
    Iso8601,
    Rfc3339,
    Rfc3339nano,
}

impl FormatTime for TimeEncoding {
    fn format_time(&self, out: &mut Writer<'_>) -> fmt::Result {
        let now = Timestamp::now();
        match self {
            Self::Epoch => write!(out, "{}.{:06}", now.as_second(), now.subsec_microsecond()),
            Self::Millis => write!(out, "{}", now.as_millisecond()),
            Self::Nano => write!(out, "{}", now.as_nanosecond()),
            Self::Iso8601 => write!(out, "{now:.3}"),
            Self::Rfc3339 => write!(out, "{now:.0}"),
            Self::Rfc3339nano => write!(out, "{now:.9}"),
        }
    }
}
