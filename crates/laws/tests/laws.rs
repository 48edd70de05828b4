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
    // The model has no schema that rejects a zero, and no key made from an item. The engine's own laws have both.
    let unused: Vec<_> = Strategy::ALL.iter().filter(is_unused).collect();
    assert_eq!(unused, [&Strategy::OmitEmpty, &Strategy::ItemMetadata]);
}

/// Each of these needs several rare things to meet, and has shown a fault in the engine or in the model.
const RARE: &[u64] = &[
    73, 335, 701, 1661, 1762, 1783, 2123, 2211, 2221, 2385, 2468, 2843, 2940, 3121, 3136, 3387, 4475, 5051, 5411, 5561,
    6287, 7543, 7629, 7893, 8499, 9786, 9824, 10019, 10963, 11611, 11947, 12116, 13004, 13612, 14905, 15033, 15238,
    15405, 17992, 20463, 20678, 21634, 22174, 23682, 23738, 25017, 25375, 28085, 28145, 28387, 30399, 31075, 31958,
    32118, 33090, 34239, 34283, 34469, 34473, 34749, 36147, 36468, 36880, 36918, 37540, 38337, 39305, 39788, 40334,
    41120, 41286, 43107, 44194, 46568, 48282, 50862, 54577, 54851, 56361, 58983, 59303, 62242, 63122, 63681, 65063,
    68917, 70225, 71249, 74667, 74768, 76551, 77375, 79959, 80410, 83600, 84112, 84481, 86948, 89713, 90646, 94019,
    97241, 98690, 103_799,
];

#[test]
fn the_laws_hold_in_rare_histories() {
    for &seed in RARE {
        assert!(search(seed..seed + 1, 1).1.is_empty(), "{}", explain(seed));
    }
}
