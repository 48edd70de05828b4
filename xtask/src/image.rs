//! `cargo xtask image`: the Dockerfile's images from a local build, with no container engine and no registry.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use conversion_testbed::{Product, output_of, write_image};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const OPERATOR: &str = "declarative-conversion-operator";
pub const WEBHOOK_SERVER: &str = "declarative-conversion-webhook-server";
/// Of an uncompressed release image.
const SIZE_LIMIT: u64 = 60_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// The profile to build the binaries in.
    #[arg(long, value_enum, default_value_t = Profile::Release)]
    profile: Profile,
    /// Take that profile's binaries from this directory, and build nothing.
    #[arg(long, value_name = "DIRECTORY")]
    binaries: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    /// The binaries in this directory or, without one, from a build in this profile.
    pub fn product(self, binaries: Option<&Path>) -> Result<Product> {
        // An xtask that is itself a release build asks for that profile already.
        let release = (self == Self::Release && cfg!(debug_assertions)).then_some("--release");
        binaries.map_or_else(|| Product::build(release.as_slice()), Product::in_directory)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let product = options.profile.product(options.binaries.as_deref())?;
    assemble_all(&product, options.profile, &target_dir()?.join("images"))
}

/// The operator's, the webhook server's and `convctl`'s.
pub fn assemble_all(product: &Product, profile: Profile, directory: &Path) -> Result<()> {
    assemble(product, profile, &[VERSION], directory)?;
    // `convctl compat` runs Git.
    let git = output_of(Command::new("sh").args(["-c", "command -v git"])).context("the convctl image needs git")?;
    let image = Image { name: "convctl", binary: &product.convctl, others: vec![git.trim().into()] };
    image.write(profile, &[VERSION], &directory.join("convctl.tar"))
}

/// Cargo's, wherever it was told to put it.
pub fn target_dir() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("xtask runs from a target directory")?.to_owned())
}

/// Where [`assemble`] puts the images.
pub fn archives(directory: &Path) -> [PathBuf; 2] {
    [OPERATOR, WEBHOOK_SERVER].map(|image| directory.join(format!("{image}.tar")))
}

pub fn assemble(product: &Product, profile: Profile, tags: &[&str], directory: &Path) -> Result<()> {
    fs::create_dir_all(directory)?;
    let images = [(OPERATOR, &product.operator), (WEBHOOK_SERVER, &product.webhook_server)];
    for ((name, binary), archive) in images.into_iter().zip(archives(directory)) {
        Image { name, binary, others: Vec::new() }.write(profile, tags, &archive)?;
    }
    Ok(())
}

struct Image<'i> {
    name: &'i str,
    binary: &'i Path,
    /// The programs that the binary runs.
    others: Vec<PathBuf>,
}

impl Image<'_> {
    fn write(self, profile: Profile, tags: &[&str], archive: &Path) -> Result<()> {
        let (Self { name, binary, others }, stripped) = (self, tempfile::tempdir()?);
        ensure!(binary.is_file(), "there is no {}", binary.display());
        let program = if profile == Profile::Dev { strip(binary, stripped.path())? } else { binary.to_owned() };
        let names: Vec<String> = tags.iter().map(|tag| format!("{name}:{tag}")).collect();
        write_image(archive, &names, &[vec![program], others].concat(), &[])?;
        let size = fs::metadata(archive)?.len();
        println!("{}: {} in {}", names[0], megabytes(size), archive.display());
        ensure!(profile == Profile::Dev || size < SIZE_LIMIT, "{name} must be under {}", megabytes(SIZE_LIMIT));
        Ok(())
    }
}

/// A copy without symbols, under the same name in `directory`.
fn strip(program: &Path, directory: &Path) -> Result<PathBuf> {
    let copy = directory.join(program.file_name().unwrap_or_default());
    output_of(Command::new("strip").arg("-o").arg(&copy).arg(program))?;
    Ok(copy)
}

fn megabytes(bytes: u64) -> String {
    format!("{}.{} MB", bytes / 1_000_000, bytes / 100_000 % 10)
}
