//! Follows docs/tutorial.md: saves each YAML block that starts with a file's name, and runs each `convctl` command.

use std::path::Path;
use std::process::Command;

use crate::project::{Project, Run};

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let project = Project::empty();
    // A release is checked by naming its binary.
    let convctl = std::env::var("TUTORIAL_CONVCTL").unwrap_or_else(|_| env!("CARGO_BIN_EXE_convctl").to_owned());
    assert!(Path::new(&convctl).is_file(), "there is no {convctl}");
    let binaries = Path::new(&convctl).parent().unwrap();
    let search_path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut commands = 0;
    for block in include_str!("../../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        if let Some((file, content)) = block.strip_prefix("yaml\n# ").and_then(|block| block.split_once('\n')) {
            project.write(file, format!("# {file}\n{content}"));
        }
        for step in block.strip_prefix("console").unwrap_or_default().split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let run = Run::of(
                Command::new("sh").args(["-c", command]).env("PATH", &search_path).current_dir(project.path("")),
            );
            let printed = run.stderr + &run.stdout;
            let mut rest = printed.as_str();
            for excerpt in shown.split("...\n").map(str::trim_end) {
                rest = rest.split_once(excerpt).unwrap_or_else(|| panic!("`{command}` printed:\n{printed}")).1;
            }
            assert!(run.code == Some(0) || shown.contains("error"), "`{command}` failed:\n{printed}");
            commands += 1;
        }
    }
    assert!(commands > 5);
}
