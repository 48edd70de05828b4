//! `cargo xtask dist`: the files of a release, in `target/dist`.

use std::{
    env::consts::ARCH,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use conversion_api::names::sha256_hex;
use conversion_testbed::{Package, Programs, cargo, chart, documents, output_of, workspace_root};

use crate::image::{self, Profile, VERSION, target_dir};

/// `convctl`, and all that it needs.
const CRATES: [&str; 5] =
    ["conversion-engine", "conversion-sampler", "conversion-api", "conversion-migration", "convctl"];
const CHECKSUMS: &str = "SHA256SUMS";

#[derive(clap::Args)]
pub struct Options {
    /// What to build. By default, all.
    parts: Vec<Part>,
    /// Fail unless this Git tag names the version of the crates and the charts.
    #[arg(long)]
    tag: Option<String>,
    /// Also archive each convctl that is in a folder of this directory, such as macos-aarch64/convctl.
    #[arg(long, value_name = "DIRECTORY")]
    untested: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// Statically linked, for this machine's processor.
    Convctl,
    /// For this machine's processor.
    Images,
    Charts,
    Crates,
    /// The dependencies, as CycloneDX.
    Sbom,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(tag) = &options.tag {
        check_tag(tag)?;
    }
    let directory = target_dir()?.join("dist");
    fs::create_dir_all(&directory)?;
    for part in Part::value_variants().iter().filter(|it| options.parts.is_empty() || options.parts.contains(it)) {
        match part {
            Part::Convctl => archive(&static_convctl()?, &format!("linux-{ARCH}"), &directory),
            Part::Images => images(&directory),
            Part::Charts => package_charts(&directory),
            Part::Crates => crates(&directory),
            Part::Sbom => sbom(&directory),
        }?;
    }
    for platform in options.untested.as_deref().map_or(Ok(Vec::new()), entries)? {
        let [binary] = &entries(&platform)?[..] else { bail!("{} must hold one file", platform.display()) };
        archive(binary, &format!("{}-untested", name_of(&platform)), &directory)?;
    }
    let checksums = checksums(&directory)?;
    print!("{checksums}");
    Ok(fs::write(directory.join(CHECKSUMS), checksums)?)
}

fn check_tag(tag: &str) -> Result<()> {
    ensure!(tag == format!("v{VERSION}"), "the tag is {tag}, but Cargo.toml has version {VERSION}; change one");
    for directory in entries(&workspace_root().join("charts"))? {
        let chart = documents(&fs::read_to_string(directory.join("Chart.yaml"))?)?.pop().unwrap_or_default();
        let agrees = chart["version"] == VERSION && chart["appVersion"] == VERSION;
        ensure!(agrees, "set version and appVersion of {} to {VERSION}", directory.display());
    }
    Ok(())
}

fn entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(command.current_dir(workspace_root()).status()?.success(), "{command:?} failed");
    Ok(())
}

fn static_convctl() -> Result<PathBuf> {
    let build = ["rustc", "--release", "--locked", "--package=convctl", "--bin=convctl"];
    succeed(cargo().args(build).args(["--", "-Ctarget-feature=+crt-static"]))?;
    Ok(target_dir()?.join("release/convctl"))
}

fn archive(binary: &Path, platform: &str, directory: &Path) -> Result<()> {
    let content = tempfile::tempdir()?;
    fs::copy(binary, content.path().join(name_of(binary)))?;
    fs::copy(workspace_root().join("LICENSE"), content.path().join("LICENSE"))?;
    // A file that has come through a workflow's storage has lost its mode.
    let mut tar = Command::new("tar");
    tar.args(["--create", "--gzip", "--owner=0", "--group=0", "--mode=755", "--file"]);
    tar.arg(directory.join(format!("convctl-{VERSION}-{platform}.tar.gz")));
    succeed(tar.arg("--directory").arg(content.path()).args([&name_of(binary), "LICENSE"]))
}

fn images(directory: &Path) -> Result<()> {
    let built = tempfile::tempdir()?;
    image::assemble_all(&Profile::Release.product(None)?, Profile::Release, built.path())?;
    for image in entries(built.path())? {
        let name = name_of(&image).replace(".tar", &format!("-image-{VERSION}-linux-{ARCH}.tar"));
        fs::copy(image, directory.join(name))?;
    }
    Ok(())
}

pub fn package_charts(directory: &Path) -> Result<()> {
    let charts = entries(&workspace_root().join("charts"))?;
    chart::helm(|helm| _ = helm.arg("package").args(&charts).arg("--destination").arg(directory)).map(drop)
}

fn crates(directory: &Path) -> Result<()> {
    succeed(cargo().args(["package", "--locked", "--no-verify"]).args(CRATES.map(|name| format!("--package={name}"))))?;
    for file in CRATES.map(|name| format!("{name}-{VERSION}.crate")) {
        fs::copy(target_dir()?.join("package").join(&file), directory.join(file))?;
    }
    Ok(())
}

fn sbom(directory: &Path) -> Result<()> {
    let mut syft = Command::new(Programs::find_or_install(&[Package::SYFT])?.program("syft")?);
    syft.env("SYFT_CHECK_FOR_APP_UPDATE", "false").current_dir(workspace_root());
    syft.args(["scan", "file:Cargo.lock", "--output=cyclonedx-json", "--source-name", image::OPERATOR]);
    let text = output_of(syft.args(["--source-version", VERSION]))?;
    let text = text.replace(&format!("{}/", workspace_root().display()), "");
    Ok(fs::write(directory.join(format!("sbom-{VERSION}.cdx.json")), text)?)
}

/// As `sha256sum` writes and checks them.
fn checksums(directory: &Path) -> Result<String> {
    let files = entries(directory)?.into_iter().filter(|file| name_of(file) != CHECKSUMS);
    files.map(|file| Ok(format!("{}  {}\n", sha256_hex(&fs::read(&file)?), name_of(&file)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_tag_of_the_crates_and_the_charts_is_taken() {
        check_tag(&format!("v{VERSION}")).unwrap();
        assert!(check_tag("v99.0.0").unwrap_err().to_string().contains(VERSION));
    }

    #[test]
    fn an_archive_holds_a_program_and_sha256sum_accepts_the_checksums() -> Result<()> {
        let directory = tempfile::tempdir()?;
        let run = |script: &str| output_of(Command::new("sh").args(["-c", script]).current_dir(&directory));
        fs::write(directory.path().join("convctl"), "#!/bin/sh\necho ran")?;
        archive(&directory.path().join("convctl"), "here", directory.path())?;
        for _ in 0..2 {
            fs::write(directory.path().join(CHECKSUMS), checksums(directory.path())?)?;
        }
        assert_eq!(run("sha256sum --check SHA256SUMS")?.lines().count(), 2);
        assert_eq!(run("rm convctl; tar -xf convctl-*-here.tar.gz && ./convctl")?.trim(), "ran");
        Ok(())
    }
}
