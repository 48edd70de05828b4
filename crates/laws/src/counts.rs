//! What a number of histories did, and how often each case of law 7 applied.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::AddAssign,
};

use crate::Case;

#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub histories: u64,
    /// By client, and whether it wrote to `/status`.
    pub writes: BTreeMap<(&'static str, bool), u64>,
    /// One for each object that a change met.
    pub changes: BTreeMap<&'static str, u64>,
    /// Steps to which a case applied.
    pub cases: BTreeMap<Case, u64>,
    /// Writes that were not made, by reason.
    pub skipped: BTreeMap<&'static str, u64>,
}

impl Counts {
    pub(crate) fn count_write(&mut self, client: &'static str, is_status: bool) {
        *self.writes.entry((client, is_status)).or_default() += 1;
    }

    pub(crate) fn count_change(&mut self, change: &'static str) {
        *self.changes.entry(change).or_default() += 1;
    }

    pub(crate) fn count_cases(&mut self, cases: &BTreeSet<Case>) {
        for case in cases {
            *self.cases.entry(*case).or_default() += 1;
        }
    }

    pub(crate) fn count_skipped(&mut self, reason: &'static str) {
        *self.skipped.entry(reason).or_default() += 1;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        fn add<K: Ord>(sum: &mut BTreeMap<K, u64>, more: BTreeMap<K, u64>) {
            for (key, count) in more {
                *sum.entry(key).or_default() += count;
            }
        }
        self.histories += other.histories;
        add(&mut self.writes, other.writes);
        add(&mut self.changes, other.changes);
        add(&mut self.cases, other.cases);
        add(&mut self.skipped, other.skipped);
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{} histories\nWrites", self.histories)?;
        for ((client, is_status), count) in &self.writes {
            writeln!(out, "{count:>9}  {client}{}", if *is_status { " of /status" } else { "" })?;
        }
        for (heading, counts) in [("Writes that were not made", &self.skipped), ("Changes", &self.changes)] {
            writeln!(out, "{heading}")?;
            counts.iter().try_for_each(|(name, count)| writeln!(out, "{count:>9}  {name}"))?;
        }
        writeln!(out, "Known limits")?;
        Case::ALL
            .iter()
            .try_for_each(|case| writeln!(out, "{:>9}  {}", self.cases.get(case).unwrap_or(&0), case.name()))
    }
}
