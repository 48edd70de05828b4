//! The laws of preservation on a real apiserver, which also shows that the stand-in of the fast test is true to it.

use anyhow::Result;
use conversion_laws::{Counts, SEEDS_PER_WORLD};
use conversion_laws_apiserver::play_world;
use e2e::shared;

#[test]
fn the_laws_hold_on_the_apiserver_and_its_stand_in_gives_the_same_objects() -> Result<()> {
    shared(async |bed| {
        let mut counts = Counts::default();
        for world in 0..2 {
            counts += play_world(bed, world * SEEDS_PER_WORLD).await?;
        }
        println!("{counts}");
        assert_eq!(counts.writes.len(), 17, "a create, and eight clients at both endpoints");
        assert!(!counts.changes.is_empty(), "{counts}");
        Ok(())
    })
}
