//! What each of a target's versions is, as `versions` and `crossplane status` show it.

use serde::Serialize;

use super::{FieldManager, Observed};
use crate::output::{table, yes_or_no};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a column")]
pub struct VersionRow<'r> {
    name: &'r str,
    served: bool,
    /// For an XRD, referenceable.
    storage: bool,
    /// Whether objects may be stored in it.
    stored: bool,
    deprecated: bool,
    hub: bool,
    has_rules: bool,
    writers: Vec<&'r FieldManager>,
}

impl<'r> VersionRow<'r> {
    pub fn all(observed: &'r Observed) -> Vec<Self> {
        let row = |name: &'r str| Self {
            name,
            served: observed.is_served(name),
            storage: observed.storage() == name,
            stored: !observed.crds_that_store(name).is_empty(),
            deprecated: observed.is_deprecated(name),
            hub: observed.rules().is_some_and(|(_, rules)| rules.hub_version == name),
            has_rules: observed.has_rules_for(name),
            writers: observed.usage.iter().flat_map(|usage| usage.managers_at(name)).collect(),
        };
        observed.versions().map(row).collect()
    }

    pub fn tables(rows: &[Self]) -> String {
        let version = |it: &Self| {
            let flags = [it.served, it.storage, it.stored, it.deprecated, it.hub, it.has_rules];
            std::array::from_fn(|column| {
                column.checked_sub(1).map_or(it.name.to_owned(), |flag| yes_or_no(flags[flag]))
            })
        };
        let text =
            table(["VERSION", "SERVED", "STORAGE", "STORED", "DEPRECATED", "HUB", "RULES"], rows.iter().map(version));
        let writers = rows.iter().flat_map(|row| row.writers.iter().map(|writer| (row.name, writer.cells())));
        let writers: Vec<_> =
            writers.map(|(at, [name, objects, last, example])| [at.to_owned(), name, objects, last, example]).collect();
        if writers.is_empty() {
            return text;
        }
        format!("{text}\n{}", table(["WRITTEN AT", "BY", "OBJECTS", "LAST WRITE", "FOR EXAMPLE"], writers))
    }
}
