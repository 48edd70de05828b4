//! `convctl completion`: a shell's script, which calls back for the values that only a kubeconfig or a cluster knows.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use clap_complete::Shell;
use conversion_api::TargetKind;
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ApiResource, DynamicObject};

use crate::cluster::{self, Access, Collection, RequestError, context_names};
use crate::{Verdict, output};

const PATIENCE: Duration = Duration::from_secs(2);

const BASH: &str = r#"
_convctl_with_names() {
    local line="${COMP_LINE:0:COMP_POINT}" words names typed kept
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    if names=$(convctl __names -- "${words[@]:1}" 2>/dev/null); then
        # Bash replaces only what follows the last = or : of a word.
        typed="${words[${#words[@]}-1]}"
        kept="${typed%"${typed##*[=:]}"}"
        COMPREPLY=()
        while IFS= read -r name; do [[ $name ]] && COMPREPLY+=("$(printf %q "${name#"$kept"}")"); done <<<"$names"
        compopt +o default +o bashdefault 2>/dev/null
        return 0
    fi
    _convctl "$@"
}
complete -F _convctl_with_names -o bashdefault -o default convctl
"#;

const ZSH: &str = r#"
    local names
    if names=$(convctl __names -- "${(@)words[2,CURRENT]}" 2>/dev/null); then
        compadd -- ${(f)names}
        return
    fi
"#;

const FISH: &str = r#"
function __convctl_names
    set -l typed (commandline -ct)
    convctl __names -- (commandline -opc)[2..] "$typed" 2>/dev/null | string replace -r '^--[^=]*=' ''
end
complete -c convctl -l context -l contexts -l namespace -s n -x -a '(__convctl_names)'
complete -c convctl -n '__fish_seen_subcommand_from migrate-storage retire retarget' -l crd -l xrd -s x -x -a '(__convctl_names)'
"#;

const POWERSHELL: &str = r#"
    $typed = @($commandAst.CommandElements | Select-Object -Skip 1 |
        Where-Object { $_.Extent.EndOffset -lt $cursorPosition } | ForEach-Object { "$_" })
    $names = & convctl __names '--' @typed "$wordToComplete" 2>$null
    if ($LASTEXITCODE -eq 0) {
        return $names | ForEach-Object { [CompletionResult]::new($_, $_, [CompletionResultType]::ParameterValue, $_) }
    }
"#;

#[derive(Debug, Args)]
pub struct Flags {
    shell: Shell,
    /// Accepted for scripts written for the TeraSky convctl, and without effect
    #[arg(long, hide = true)]
    no_descriptions: bool,
}

pub fn run(flags: &Flags, mut command: clap::Command) -> Result<Verdict> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut command, "convctl", &mut script);
    let script = String::from_utf8(script)?;
    let after = |line: &str, addition: &str| script.replacen(line, &format!("{line}{addition}"), 1);
    output::print(&match flags.shell {
        Shell::Bash => script + BASH,
        Shell::Fish => script + FISH,
        Shell::Zsh => after("\n_convctl() {", ZSH),
        Shell::PowerShell => after("param($wordToComplete, $commandAst, $cursorPosition)", POWERSHELL),
        _ => script,
    })?;
    Ok(Verdict::Passed)
}

/// Prints each way to finish the last of the words after `convctl`. It fails if that word is not a name of ours.
pub fn names(words: &[String]) -> Result<Verdict> {
    let Some((flag, typed)) = last_value(words) else { return Ok(Verdict::FoundProblems) };
    let given = |wanted: &str| {
        let mut earlier = (1..words.len()).rev().filter_map(|end| last_value(&words[..end]));
        earlier.find(|(flag, _)| *flag == wanted).map(|(_, value)| value.to_owned())
    };
    let kubeconfig = given("--kubeconfig").map(|path| match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).display().to_string(),
        _ => path,
    });
    let access = Access::new(kubeconfig, given("--context"), PATIENCE);
    let takes_names = matches!(words[0].as_str(), "migrate-storage" | "retire" | "retarget");
    let names = match flag {
        "--context" | "--contexts" => context_names(&access),
        "--crd" if takes_names => live_names(&access, TargetKind::Crd.resources()),
        "--xrd" | "-x" if takes_names => live_names(&access, TargetKind::Xrd.resources()),
        "--namespace" | "-n" => live_names(&access, vec![ApiResource::erase::<Namespace>(&())]),
        _ => return Ok(Verdict::FoundProblems),
    };
    let word = &words[words.len() - 1];
    let stem = if flag == "--contexts" { typed.rsplit(',').next().unwrap_or(typed) } else { typed };
    let kept = &word[..word.len() - stem.len()];
    let fitting = names.unwrap_or_default().into_iter().filter(|name| name.starts_with(stem));
    output::print(&fitting.map(|name| [kept, &output::line(&name), "\n"].concat()).collect::<String>())?;
    Ok(Verdict::Passed)
}

/// The last word as a flag's value: `--flag=value`, or `value` after its flag.
fn last_value(words: &[String]) -> Option<(&str, &str)> {
    match words {
        [.., last] if last.starts_with('-') => last.split_once('='),
        [.., flag, value] => Some((flag, value)),
        _ => None,
    }
}

/// The names of the objects of the first of these resources that the cluster has.
fn live_names(access: &Access, resources: Vec<ApiResource>) -> Result<Vec<String>> {
    let list = async {
        let cluster = access.connect().await?;
        for resource in resources {
            let listed = cluster.list::<DynamicObject>(Collection::of(resource).metadata_only()).await;
            if let Some(objects) = RequestError::absent_as_none(listed)? {
                return Ok(objects.into_iter().filter_map(|object| object.metadata.name).collect());
            }
        }
        Ok(Vec::new())
    };
    cluster::block_on(async { tokio::time::timeout(PATIENCE, list).await? })
}
