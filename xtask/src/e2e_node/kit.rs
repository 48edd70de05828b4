//! What the suite takes to a cluster: the images, the packaged charts and convctl.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Package, Programs, output_of, write_image};

use super::step;
use crate::{
    dist::package_charts,
    image::{self, Profile, VERSION, target_dir},
};

pub const CHART: &str = "declarative-conversion-operator";
pub const STANDALONE_CHART: &str = "conversion-standalone";
/// A second tag of both images, to upgrade to.
pub const NEXT_TAG: &str = "next";
/// Holds `/sh` and `/cat`, for hook Jobs.
pub const SHELL_IMAGE: &str = "localhost/shell:e2e";

pub struct Kit(PathBuf);

impl Kit {
    pub fn build(profile: Profile, binaries: Option<&Path>) -> Result<Self> {
        step("Building the images and packaging the charts");
        let product = profile.product(binaries)?;
        // Installs now what the suite will run, because the node bed has no network.
        let (kit, programs) = (Self::built()?, Programs::find_or_install(&[Package::NODE, Package::HELM])?);
        if kit.0.exists() {
            fs::remove_dir_all(&kit.0)?;
        }
        image::assemble(&product, profile, &[VERSION, NEXT_TAG], &kit.0)?;
        let shell = [programs.program("sh")?, programs.program("cat")?];
        write_image(&kit.shell_image(), &[SHELL_IMAGE.into()], &shell, &[])?;
        ensure!(product.convctl.is_file(), "there is no {}", product.convctl.display());
        symlink(&product.convctl, kit.convctl())?;

        package_charts(&kit.0)?;
        Ok(kit)
    }

    /// The one that [`Self::build`] last made.
    pub fn built() -> Result<Self> {
        Ok(Self(target_dir()?.join("e2e-node")))
    }

    pub fn chart(&self, name: &str) -> String {
        self.0.join(format!("{name}-{VERSION}.tgz")).display().to_string()
    }

    pub fn convctl(&self) -> PathBuf {
        self.0.join("convctl")
    }

    /// Runs a shell command for each image, with the archive's path added.
    pub fn load_images(&self, command: &str) -> Result<()> {
        step("Loading the images");
        for archive in image::archives(&self.0).into_iter().chain([self.shell_image()]) {
            output_of(Command::new("sh").args(["-c", &format!(r#"{command} "$0""#)]).arg(&archive))
                .with_context(|| format!("cannot load {} with `{command}`", archive.display()))?;
        }
        Ok(())
    }

    fn shell_image(&self) -> PathBuf {
        self.0.join("shell.tar")
    }
}
