//! The laws over a few hundred histories, and that the histories have in them all that they should.

use std::collections::BTreeSet;

use conversion_engine::Strategy;
use conversion_laws::{Case, Change, History, SEEDS_PER_WORLD, explain, search};

#[test]
fn the_laws_hold_through_every_kind_of_write_and_change() {
    // Two seeds of each world, since more worlds find more than more writes do.
    let mut counts = conversion_laws::Counts::default();
    for first in (0..300).map(|world| world * SEEDS_PER_WORLD) {
        let (more, breaches) = search(first..first + 2, 1);
        assert!(breaches.is_empty(), "{}", explain(breaches[0]));
        counts += more;
    }
    println!("{counts}");
    assert_eq!(counts.changes.keys().copied().collect::<BTreeSet<_>>(), Change::NAMES.into());
    assert_eq!(counts.writes.len(), 17, "a create, and eight clients at both endpoints");
    for case in [Case::EditedItem, Case::IdenticalItems, Case::DroppedAnnotations, Case::MovedApplier] {
        assert!(counts.cases.contains_key(&case), "never met: {}", case.name());
    }
}

#[test]
fn the_worlds_use_every_strategy() {
    let configs: String =
        (0..300).map(|world| History::draw(world * SEEDS_PER_WORLD).world.config().to_string()).collect();
    let is_unused = |strategy: &&Strategy| !configs.contains(&format!(r#""strategy":"{}""#, strategy.as_str()));
    assert_eq!(Strategy::ALL.iter().filter(is_unused).collect::<Vec<_>>(), [] as [&Strategy; 0]);
}
