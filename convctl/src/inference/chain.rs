//! Chooses the version that each spoke is written against.

use conversion_engine::Path;

use super::proposal::count;
use super::{Both, Definition, Inferred, infer};

pub struct SpokeDraft<'d> {
    pub version: &'d str,
    /// The hub, or a spoke that is nearer to it.
    pub against: &'d str,
    pub inferred: Inferred,
}

/// Every version but the hub, nearest first. One is written against its neighbour where that takes fewer rules.
pub fn draft_spokes<'d>(definition: &Definition<'d>, hub: &'d str) -> Vec<SpokeDraft<'d>> {
    let mut by_age: Vec<&str> = definition.names().collect();
    by_age.sort_by_key(|name| age(name));
    let (older, newer) = by_age.split_at(by_age.iter().position(|name| *name == hub).unwrap_or_default());
    let older: Vec<&str> = [hub].into_iter().chain(older.iter().rev().copied()).collect();

    let draft = |version, against| SpokeDraft {
        version,
        against,
        inferred: infer(definition, [against, version], &Both::default()),
    };
    let links = older.windows(2).chain(newer.windows(2)).map(|link| {
        let direct = draft(link[1], hub);
        let chained = (link[0] != hub).then(|| draft(link[1], link[0]));
        chained.filter(|chained| is_better(&chained.inferred, &direct.inferred)).unwrap_or(direct)
    });
    links.collect()
}

/// A field that the neighbour lacks would not reach the hub, even if the hub has it.
fn is_better(chained: &Inferred, direct: &Inferred) -> bool {
    let misses_hub = |path: &Path| direct.unmatched[1].iter().any(|unmatched| path.starts_with(unmatched));
    count(&chained.rules) < count(&direct.rules) && chained.unmatched[1].iter().all(misses_hub)
}

/// Orders `v1alpha1`, `v1beta1`, `v1`, `v2alpha1`. Other names go first.
fn age(version: &str) -> Option<(u32, usize, u32)> {
    let rest = version.strip_prefix('v')?;
    for (stage, word) in ["alpha", "beta"].into_iter().enumerate() {
        if let Some((major, minor)) = rest.split_once(word) {
            return Some((major.parse().ok()?, stage, minor.parse().ok()?));
        }
    }
    Some((rest.parse().ok()?, 2, 0))
}
