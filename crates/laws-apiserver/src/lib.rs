//! Plays the histories of [`conversion_laws`] on a real apiserver, with the operator and a webhook server.
//!
//! Each request goes to both the stand-in and the apiserver. The model judges the stand-in, and the apiserver must
//! then show what the stand-in shows at every version, down to the annotations and the `managedFields`.

mod installation;
mod thing;
mod twin;

use anyhow::{Context, Result, anyhow};
use conversion_laws::{Counts, History, Kinds, SEEDS_PER_WORLD, Step, World};
use conversion_testbed::Cluster;
use tokio::sync::RwLock;

use crate::{installation::Installation, thing::Thing};

/// Plays the histories that share the world of `seed`, one object each, so that the CRD changes once for all of them.
///
/// The cluster needs a running operator and a default server.
pub async fn play_world(cluster: &Cluster, seed: u64) -> Result<Counts> {
    play_world_between_outages(cluster, seed, &RwLock::default()).await
}

/// [`play_world`], of which no step is under way while the caller holds `outage` for writing. No request may fail, so
/// the caller must hold it while it kills a replica or an apiserver.
pub async fn play_world_between_outages(cluster: &Cluster, seed: u64, outage: &RwLock<()>) -> Result<Counts> {
    let first = seed - seed % SEEDS_PER_WORLD;
    let History { mut world, steps } = History::draw(first);
    let group = format!("laws-{first}.example.test");
    let mut kinds = Kinds::new(&group);
    let mut compile = |world: &World| kinds.of(world).map_err(|errors| anyhow!("the config was refused: {errors}"));
    let kind = compile(&world)?;
    let mut installation = {
        let _step = outage.read().await;
        Installation::start(cluster, &group, &world).await.with_context(|| format!("seed {first}"))?
    };
    let mut things: Vec<_> = (first..first + SEEDS_PER_WORLD).map(|seed| Thing::new(seed, kind.clone())).collect();

    let changes = steps.iter().filter_map(|step| if let Step::Change(change) = step { Some(change) } else { None });
    for change in changes.map(Some).chain([None]) {
        for thing in &mut things {
            let _step = outage.read().await;
            thing.write_until_change(&installation).await.with_context(|| thing.describe())?;
        }
        let Some(change) = change else { break };
        let next = world.after(change).context("a drawn change is possible")?;
        let kind = compile(&next)?;
        let _step = outage.read().await;
        installation.change(change, &world, &next).await.with_context(|| format!("seed {first}: {change:?}"))?;
        for thing in &mut things {
            thing
                .change(&installation, change, kind.clone())
                .await
                .with_context(|| format!("{}: {change:?}", thing.describe()))?;
        }
        world = next;
    }
    let _step = outage.read().await;
    installation.remove().await?;
    let mut counts = Counts::default();
    for thing in things {
        counts += thing.counts();
    }
    Ok(counts)
}
