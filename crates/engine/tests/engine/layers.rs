//! Each module of the engine uses only those that `lib.rs` declares before it, so no two import each other.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn sources(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.with_extension("rs")] };
    entries.flat_map(|entry| sources(&entry.unwrap().path())).collect()
}

#[test]
fn each_module_uses_only_those_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let names = |pattern: &str, text: &str| -> Vec<String> {
        Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
    };
    let layers = names(r"(?m)^(?:pub )?mod (\w+);", &fs::read_to_string(root.join("lib.rs")).unwrap());
    assert_eq!(layers.len() + 1, fs::read_dir(&root).unwrap().count(), "{layers:?}");

    let mut upward = Vec::new();
    for (position, layer) in layers.iter().enumerate() {
        for file in sources(&root.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            // A name that `lib.rs` exports again, or a `{`, would hide which module is meant.
            let used = names(r"\b(?:crate|super::super)::(\w+|\{)", &code.join("\n"));
            let forbidden = used.into_iter().filter(|name| !layers[..=position].contains(name));
            upward.extend(forbidden.map(|name| format!("{} uses crate::{name}", file.display())));
        }
    }
    assert_eq!(upward, Vec::<String>::new());
}
