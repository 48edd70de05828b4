//! The fields that one version does not show of the other, and whether the spoke's `hidden` lists just those.

use std::collections::BTreeSet;

use super::facts::SpokeFacts;
use super::lowering::Lowering;
use crate::finding::{Code, Note, Place};
use crate::language::Hidden;
use crate::path::Path;
use crate::side::{Pair, Side};

/// What is known of one version's fields. Paths are from the object's root.
#[derive(Debug, Default)]
pub(super) struct Visibility {
    /// Their values go nowhere.
    pub hidden: BTreeSet<Path>,
    /// Some of their values go nowhere, or analysis cannot tell. They may be listed, and need not be.
    pub partly_hidden: BTreeSet<Path>,
    /// An expression or a Fill reads them, so they show in other fields. A condition shows nothing of what it reads.
    pub read: BTreeSet<Path>,
    /// Objects that the other version lacks, under whose name the hidden fields inside are listed.
    pub left_behind: BTreeSet<Path>,
}

impl Lowering<'_> {
    /// Notes a field whose value the rule takes nowhere.
    pub fn hide(&mut self, side: Side, path: &Path) {
        let Visibility { hidden, partly_hidden, .. } = &mut self.facts.visibility[side];
        if self.draft.premises.is_empty() { hidden } else { partly_hidden }.insert(path.clone());
    }

    /// Notes fields that show in what the rule computes. `reads` start at the present scope.
    pub fn show_in_others(&mut self, side: Side, reads: &[Path]) {
        self.facts.visibility[side].read.extend(reads.iter().map(|path| self.draft.prefix[side].join(path)));
    }

    /// Notes a field of which the rule may not show every value.
    pub fn hide_in_part(&mut self, side: Side, path: &Path) {
        self.facts.visibility[side].partly_hidden.insert(path.clone());
    }
}

fn ancestors(path: &Path) -> impl Iterator<Item = Path> {
    (1..=path.len()).map(|length| path[..length].iter().collect())
}

fn has_at_or_inside(paths: &BTreeSet<Path>, outer: &Path) -> bool {
    paths.range(outer..).next().is_some_and(|next| next.starts_with(outer))
}

impl SpokeFacts {
    /// Returns the outermost hidden fields, and reports how `declared` differs from them.
    pub(super) fn settle_hidden(&mut self, declared: Option<&Hidden>, place: &Place) -> Hidden {
        let found = Pair::from_fn(|side| {
            let Visibility { mut hidden, mut partly_hidden, read, left_behind } =
                std::mem::take(&mut self.visibility[side]);
            self.field_map.unplaced[side].clone_from(&hidden);
            partly_hidden.extend(hidden.extract_if(.., |path| has_at_or_inside(&read, path)));
            let shown: BTreeSet<Path> = self.claimed[side].iter().chain(&read).cloned().collect();
            let is_whole =
                |path: &Path| hidden.contains(path) || left_behind.contains(path) && !has_at_or_inside(&shown, path);
            // Where the list has part of an object, the fields that it lacks are named, and otherwise the object.
            let unlisted = |listed: &BTreeSet<Path>| -> BTreeSet<Path> {
                let open = hidden.iter().filter(|path| !ancestors(path).any(|outer| listed.contains(&outer)));
                let name = |path: &Path| ancestors(path).find(|it| is_whole(it) && !has_at_or_inside(listed, it));
                open.map(|path| name(path).unwrap_or_else(|| path.clone())).collect()
            };
            if let Some(declared) = declared {
                let entries = declared.on(side);
                for path in unlisted(&entries.iter().filter_map(|text| Path::parse(text).ok()).collect()) {
                    self.report_unlisted(side, &path, place);
                }
                partly_hidden.extend(hidden.iter().cloned());
                self.report_needless(side, entries, &partly_hidden, place);
            }
            unlisted(&BTreeSet::new()).iter().map(Path::to_string).collect()
        });
        Hidden { hub: found.hub, spoke: found.spoke }
    }

    fn report_unlisted(&mut self, side: Side, path: &Path, place: &Place) {
        let (own, other, key) = (&self.versions[side], &self.versions[side.other()], side.name());
        let message = format!("{other} does not show {path} of {own}, and `hidden` does not list it");
        let remedy =
            format!("if {other} has it in another form, add a rule for it; otherwise add it to `hidden.{key}`");
        let note = Note::warning(Code::UnlistedHiddenField, message, remedy).about(path);
        self.report(&place.below(format_args!("hidden/{key}")), note);
    }

    fn report_needless(&mut self, side: Side, entries: &[String], hidden: &BTreeSet<Path>, place: &Place) {
        for (index, text) in entries.iter().enumerate() {
            let (own, other, key) = (&self.versions[side], &self.versions[side.other()], side.name());
            let (message, remedy) = match Path::parse(text) {
                Ok(path) if !path.is_empty() && has_at_or_inside(hidden, &path) => continue,
                Ok(path) => match ancestors(&path).find(|outer| hidden.contains(outer)) {
                    Some(outer) => (
                        format!("{text} is only a part of {outer}, which is hidden as a whole"),
                        format!("list {outer} in its place"),
                    ),
                    None => (
                        format!("{own} has no field at or under {text} that {other} does not show"),
                        format!("remove it from `hidden.{key}`"),
                    ),
                },
                Err(error) => {
                    (format!("`{text}` is not a path: {error}"), "write it like spec.ports[].name".to_owned())
                }
            };
            let note = Note::warning(Code::NothingHidden, message, remedy).about(text);
            self.report(&place.below(format_args!("hidden/{key}/{index}")), note);
        }
    }
}
