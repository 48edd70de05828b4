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

/// Every version but the hub, nearest first. One is written against another spoke if they share fields that the hub
/// lacks, and against its neighbour also where that takes fewer rules.
pub fn draft_spokes<'d>(definition: &Definition<'d>, hub: &'d str) -> Vec<SpokeDraft<'d>> {
    let draft = |version, against| SpokeDraft {
        version,
        against,
        inferred: infer(definition, [against, version], &Both::default()),
    };
    let mut spokes: Vec<SpokeDraft<'d>> = Vec::new();
    for link in outward_from(hub, definition.names()) {
        let (neighbour, direct) = (link[0], draft(link[1], hub));
        let may_share = !direct.inferred.unmatched[1].is_empty();
        let others = spokes.iter().map(|spoke| spoke.version).filter(|other| *other == neighbour || may_share);
        let chained = others.map(|other| draft(link[1], other)).filter_map(|chained| {
            let shared = shared_beyond_hub(&chained.inferred, &direct.inferred)?;
            let is_shorter = count(&chained.inferred.rules) < count(&direct.inferred.rules);
            (shared > 0 || is_shorter && chained.against == neighbour).then_some((shared, chained))
        });
        // Of equals this is the last, which is the neighbour.
        let best = chained.max_by_key(|(shared, _)| *shared);
        spokes.push(best.map_or(direct, |(_, chained)| chained));
    }
    spokes
}

/// Each version but the hub, after its neighbour on the way from the hub.
pub fn outward_from<'n>(hub: &'n str, names: impl Iterator<Item = &'n str>) -> Vec<Both<&'n str>> {
    let mut by_age: Vec<&str> = names.collect();
    by_age.sort_by_key(|name| age(name));
    let (older, newer) = by_age.split_at(by_age.iter().position(|name| *name == hub).unwrap_or_default());
    let older: Vec<&str> = [hub].into_iter().chain(older.iter().rev().copied()).collect();
    older.windows(2).chain(newer.windows(2)).map(|link| [link[0], link[1]]).collect()
}

/// How many of the fields that the hub lacks the other spoke has. `None` if it lacks one that the hub has, which would
/// then not reach the hub.
fn shared_beyond_hub(chained: &Inferred, direct: &Inferred) -> Option<usize> {
    let lacks = |other: &Inferred, path: &Path| other.unmatched[1].iter().any(|unmatched| path.starts_with(unmatched));
    let hides_nothing = chained.unmatched[1].iter().all(|path| lacks(direct, path));
    hides_nothing.then(|| direct.unmatched[1].iter().filter(|path| !lacks(chained, path)).count())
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
