//! `convctl lint` and `convert --in-place` on a generated repository, and on one of ten times its size.

use std::{fs, path::Path, process::Command, time::Instant};

use anyhow::{Result, ensure};
use conversion_testbed::output_of;
use conversion_workloads::{Rules, Version, Workload};

use crate::table;

const CRDS: usize = 200;
const MANIFESTS_PER_CRD: usize = 25;
const ITEMS: usize = 3;

pub fn run(convctl: &Path, rounds: u8) -> Result<()> {
    let mut seconds = Vec::new();
    for crds in [CRDS, CRDS * 10] {
        let (directory, mut times) = (tempfile::tempdir()?, [Vec::new(), Vec::new()]);
        write_tree(directory.path(), crds)?;
        for round in 0..rounds {
            // Each round converts the last one's result back.
            let to = [Version::V2, Version::V1][usize::from(round % 2)].name();
            let done = [format!("{crds} configs"), format!("converted {} objects", crds * MANIFESTS_PER_CRD)];
            let commands = [&["lint"][..], &["convert", "--in-place", ".", "--to", to]];
            for ((arguments, done), times) in commands.into_iter().zip(done).zip(&mut times) {
                let started = Instant::now();
                let printed = output_of(Command::new(convctl).args(arguments).current_dir(&directory))?;
                times.push(started.elapsed().as_secs_f64());
                ensure!(printed.contains(&done), "convctl {} did not say `{done}`", arguments[0]);
            }
        }
        seconds.push(times.map(|times| table::median(times.into_iter())));
    }
    let size = format!("{CRDS} CRDs and {} manifests, s", CRDS * MANIFESTS_PER_CRD);
    table::start("A repository", &["Command", &size, "Ten times as many, s", "Times"]);
    for (index, command) in ["`lint`", "`convert --in-place`"].into_iter().enumerate() {
        table::row(command, table::compared(seconds.iter().map(|both| both[index])));
    }
    Ok(())
}

fn write_tree(root: &Path, crds: usize) -> Result<()> {
    for index in 0..crds {
        let workload = Workload::new(format!("kind{index}"), [Rules::Renames(10), Rules::Cel][index % 2]);
        let folder = root.join(&workload.name);
        fs::create_dir_all(folder.join("objects"))?;
        fs::write(folder.join("crd.yaml"), serde_saphyr::to_string(&workload.crd())?)?;
        fs::write(folder.join("config.yaml"), serde_saphyr::to_string(&workload.config("default"))?)?;
        let manifest =
            serde_saphyr::to_string(&workload.object(Version::V1, ITEMS))?.replace("\nspec:\n", "\nspec:\n  # Why.\n");
        for number in 0..MANIFESTS_PER_CRD {
            fs::write(folder.join(format!("objects/{number}.yaml")), &manifest)?;
        }
    }
    Ok(())
}
