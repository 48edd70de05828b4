//! Container images made of this machine's programs.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::json;

use crate::{output_of, workspace_root};

const USER: &str = "65532:65532";

/// Writes an image in the format of `docker save`. The programs are at the top of its file system, and it runs the
/// first with `args`. The same files give the same bytes.
pub fn write_image(archive: &Path, names: &[String], programs: &[PathBuf], args: &[&str]) -> Result<()> {
    let first = programs.first().and_then(|program| program.file_name()).context("an image needs a program")?;
    let entrypoint = format!("/{}", first.display());
    let scratch = tempfile::tempdir()?;
    let (root, layer) = (scratch.path().join("root"), scratch.path().join("layer.tar"));
    output_of(Command::new("sh").arg(workspace_root().join("image/rootfs.sh")).arg(&root).args(programs))?;
    output_of(tar(&layer, &root).arg("."))?;

    let digest = output_of(Command::new("sha256sum").stdin(File::open(&layer)?))?;
    let digest = digest.split_whitespace().next().unwrap_or_default();
    let config = json!({
        "os": "linux",
        "architecture": ARCH.replace("x86_64", "amd64").replace("aarch64", "arm64"),
        "config": {"User": USER, "Entrypoint": [entrypoint], "Cmd": args},
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        "history": [{"created_by": "image/rootfs.sh"}],
    });
    let manifest = json!([{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]);
    fs::write(scratch.path().join("config.json"), config.to_string())?;
    fs::write(scratch.path().join("manifest.json"), manifest.to_string())?;
    output_of(tar(archive, scratch.path()).args(["--mode=644", "manifest.json", "config.json", "layer.tar"])).map(drop)
}

fn tar(archive: &Path, directory: &Path) -> Command {
    let mut tar = Command::new("tar");
    tar.args(["--create", "--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner"]);
    tar.arg("--file").arg(archive).arg("--directory").arg(directory);
    tar
}
