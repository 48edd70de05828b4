//! Works out rules from two schemas, for `init` and `suggest`.
//!
//! Fields at the same path are the same field. Those that only one version has are paired by [`pairing`], and
//! [`bridge`] chooses the strategy for a pair. A wrong rule shows a client a wrong value, while a missing one only
//! hides a field, so a rule is written only on the strong evidence that [`certainty`] asks for. The rest are offered
//! as comments, and [`samples`] can move a rule from either kind to the other.

mod bridge;
mod certainty;
mod chain;
mod draft;
mod enums;
mod field;
mod names;
mod pairing;
mod proposal;
pub mod samples;
mod sharing;
mod units;
mod versioned;
pub mod yaml;

use bridge::Bridge;
pub use chain::{SpokeDraft, draft_spokes, outward_from};
use conversion_engine::{Path, SpokeReport, Strategy};
pub use draft::Draft;
pub use field::Definition;
use field::Field;
pub use proposal::{Proposal, Standing, count, written};
pub use sharing::{SharedRules, share_repeated_rules};

/// The hub's, then the spoke's.
pub type Both<T> = [T; 2];

#[derive(Debug, Default)]
pub struct Inferred {
    pub rules: Vec<Proposal>,
    /// The outermost fields for which the other version seems to have no counterpart.
    pub unmatched: Both<Vec<Path>>,
}

/// The rules between two versions, leaving alone the paths that other rules have `taken`.
pub fn infer(definition: &Definition<'_>, names: Both<&str>, taken: &Both<Vec<Path>>) -> Inferred {
    let [Some(hub), Some(spoke)] = names.map(|name| definition.root(name)) else { return Inferred::default() };
    let (roots, mut taken) = ([hub, spoke], taken.clone());
    let mut exchanges = versioned::exchanges(&roots, names);
    exchanges
        .retain(|rule| !taken.iter().zip(&rule.paths).any(|(taken, path)| taken.iter().any(|it| it.overlaps(path))));
    for (side, taken) in taken.iter_mut().enumerate() {
        taken.extend(exchanges.iter().map(|rule| rule.paths[side].clone()));
    }
    let mut inferred = Scope::infer(roots, &taken);
    inferred.rules.extend(exchanges);
    inferred.rules.sort_by(|one, other| one.paths.cmp(&other.paths));
    proposal::settle_holders(&mut inferred.rules);
    inferred
}

/// One list of rules in the making. Paths start at the whole object, a list item or a moved object.
struct Scope<'s, 't> {
    taken: &'t Both<Vec<Path>>,
    /// Fields whose path the other version lacks.
    orphans: Both<Vec<Field<'s>>>,
    /// The fields beside those that both have.
    shared: Vec<Path>,
    inferred: Inferred,
}

impl<'s, 't> Scope<'s, 't> {
    fn infer(roots: Both<Field<'s>>, taken: &'t Both<Vec<Path>>) -> Inferred {
        let mut scope = Self { taken, orphans: Both::default(), shared: Vec::new(), inferred: Inferred::default() };
        scope.align(roots.map(Field::into_root));

        let orphans = std::mem::take(&mut scope.orphans);
        let mut used = taken.clone();
        for pair in pairing::pair(&orphans, taken, &scope.shared) {
            for (paths, field) in used.iter_mut().zip(&pair.fields) {
                paths.push(field.path.clone());
            }
            scope.adopt(pair.fields, pair.bridge, Some((pair.evidence, pair.is_sure)));
        }
        for ((orphans, used), unmatched) in orphans.iter().zip(&used).zip(&mut scope.inferred.unmatched) {
            for orphan in orphans {
                collect_unused(orphan, used, unmatched);
            }
            unmatched.sort();
        }
        scope.inferred.rules.sort_by(|one, other| one.paths.cmp(&other.paths));
        scope.inferred
    }

    /// Compares two fields that have the same path.
    fn align(&mut self, fields: Both<Field<'s>>) {
        let [hub, spoke] = &fields;
        let taken = || self.taken.iter().flatten();
        if hub.schema == spoke.schema {
            return;
        }
        if taken().any(|taken| hub.path.starts_with(taken)) {
            return self.orphans.iter_mut().zip(fields).for_each(|(orphans, field)| orphans.push(field));
        }
        let is_partly_taken = taken().any(|taken| taken.starts_with(&hub.path));
        let bridge = Bridge::between(&fields);
        let only_moves = bridge.as_ref().is_some_and(|bridge| bridge.template.strategy == Strategy::FieldRename);
        if hub.is_record() && spoke.is_record() && (only_moves || is_partly_taken) {
            return self.align_children(&fields);
        }
        match bridge {
            _ if is_partly_taken => {}
            Some(bridge) => self.adopt(fields, bridge, None),
            // The engine copies what it can between a map or an untyped value and an object.
            None if hub.schema.kind.holds(spoke.schema.kind) && !hub.is_list() => {}
            None if spoke.schema.kind.holds(hub.schema.kind) && !spoke.is_list() => {}
            None => self.inferred.unmatched.iter_mut().for_each(|unmatched| unmatched.push(hub.path.clone())),
        }
    }

    fn align_children(&mut self, [hub, spoke]: &Both<Field<'s>>) {
        for child in hub.children() {
            match spoke.child(child.name()) {
                Some(twin) => {
                    self.shared.push(child.path.clone());
                    self.align([child, twin]);
                }
                None => self.orphans[0].push(child),
            }
        }
        self.orphans[1].extend(spoke.children().filter(|child| hub.child(child.name()).is_none()));
    }

    /// `evidence` is why fields at two paths are one, and whether that is sure.
    fn adopt(&mut self, fields: Both<Field<'s>>, bridge: Bridge<'s>, evidence: Option<(&str, bool)>) {
        let mut rules = Vec::new();
        if let Some(contents) = bridge.contents {
            let handled: Vec<Path> = bridge.handled_keys.iter().map(|key| Path::from_iter([key])).collect();
            let inside = Scope::infer(contents.clone(), &[handled.clone(), handled]);
            for ((outer, inner), start) in self.inferred.unmatched.iter_mut().zip(inside.unmatched).zip(contents) {
                outer.extend(inner.iter().map(|path| start.path.join(path)));
            }
            rules = inside.rules;
        }
        let paths = fields.map(|field| field.path);
        let template = match bridge.template.strategy {
            Strategy::ForEach | Strategy::FieldRename if rules.is_empty() && paths[0] == paths[1] => return,
            Strategy::ForEach if rules.is_empty() => Bridge::rename().template,
            _ => bridge.template,
        };
        let standing = match (evidence, bridge.doubt) {
            (Some((_, false)), _) => Standing::UnsureField,
            (_, Some(_)) => Standing::UnsureValue,
            _ => Standing::Sure,
        };
        let reasons: Vec<&str> =
            evidence.map(|(why, _)| why).into_iter().chain(bridge.doubt).chain(bridge.remark).collect();
        self.inferred.rules.push(Proposal { rules, ..Proposal::new(template, paths, standing, reasons.join("; ")) });
    }
}

fn collect_unused(field: &Field<'_>, used: &[Path], unused: &mut Vec<Path>) {
    if !used.iter().any(|path| path.overlaps(&field.path)) {
        unused.push(field.path.clone());
    } else if !used.iter().any(|path| field.path.starts_with(path)) {
        field.children().for_each(|child| collect_unused(&child, used, unused));
    }
}

/// The fields that rules deal with already. Fill and Omit leave their fields free for another rule.
pub fn taken(report: &SpokeReport) -> Both<Vec<Path>> {
    let mut taken = Both::<Vec<Path>>::default();
    for rule in report.rules.iter().filter(|rule| !matches!(rule.strategy, Strategy::Fill | Strategy::Omit)) {
        for (taken, listed) in taken.iter_mut().zip([&rule.hub_paths, &rule.spoke_paths]) {
            taken.extend(listed.iter().filter_map(|path| Path::parse(path).ok()));
        }
    }
    taken
}
