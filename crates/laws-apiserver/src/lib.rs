//! Plays the histories of [`conversion_laws`] on a real apiserver, with the operator and a webhook server.
//!
//! Each request goes to both the stand-in and the apiserver. The model judges the stand-in, and the apiserver must
//! then show what the stand-in shows at every version, down to the annotations and the `managedFields`.

mod installation;
mod thing;
mod twin;

use anyhow::{Context, Result, anyhow};
use conversion_laws::{Change, Counts, History, Kinds, SEEDS_PER_WORLD, Step, World};
use conversion_testbed::Cluster;

use crate::{installation::Installation, thing::Thing};

/// Plays the histories that share the world of `seed`, one object each, so that the CRD changes once for all of them.
///
/// The cluster needs a running operator and a default server.
pub async fn play_world(cluster: &Cluster, seed: u64) -> Result<Counts> {
    let first = seed - seed % SEEDS_PER_WORLD;
    let History { mut world, steps } = History::draw(first);
    let group = format!("laws-{first}.example.test");
    let mut kinds = Kinds::new(&group);
    let mut compile = |world: &World| kinds.of(world).map_err(|errors| anyhow!("the config was refused: {errors}"));
    let kind = compile(&world)?;
    let mut installation =
        Installation::start(cluster, &group, &world).await.with_context(|| format!("seed {first}"))?;
    let mut things: Vec<_> = (first..first + SEEDS_PER_WORLD).map(|seed| Thing::new(seed, kind.clone())).collect();

    let changes = steps.iter().filter_map(|step| if let Step::Change(change) = step { Some(change) } else { None });
    for change in changes.map(Some).chain([None]) {
        for thing in &mut things {
            thing.write_until_change(&installation).await.with_context(|| thing.describe())?;
        }
        let Some(change) = change else { break };
        let next = world.after(change).context("a drawn change is possible")?;
        let kind = compile(&next)?;
        for thing in &mut things {
            thing.expect_change(change, kind.clone()).with_context(|| thing.describe())?;
        }
        let made = make_change(&mut installation, change, [&world, &next], &things).await;
        made.with_context(|| format!("seed {first}: {change:?}"))?;
        for thing in &mut things {
            thing.check_change(&installation).await.with_context(|| format!("{}: {change:?}", thing.describe()))?;
        }
        world = next;
    }
    installation.remove().await?;
    let mut counts = Counts::default();
    for thing in things {
        counts += thing.counts();
    }
    Ok(counts)
}

async fn make_change(
    installation: &mut Installation<'_>,
    change: &Change,
    [old, new]: [&World; 2],
    things: &[Thing],
) -> Result<()> {
    if change.migrates_first() {
        installation.migrate().await?;
    }
    if *change != Change::Migrate {
        installation.change_to(new).await?;
    }
    if change.migrates_afterwards(old) {
        installation.migrate().await?;
    }
    if let Change::Unserve { .. } = change {
        for thing in things {
            thing.clear_managers(installation).await?;
        }
    }
    Ok(())
}
