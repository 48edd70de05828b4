//! Turns links between leaves into rules as a person would write them: one for a whole object or list, and others inside it.

use std::collections::BTreeMap;

use conversion_engine::language::{
    ArrayToMapByKey, Block, Case, ForEach, MapToArrayByKey, ObjectToSingletonArray, SingletonArrayToObject, Switch,
    When,
};
use conversion_engine::{Path, Rule, Side};

use super::columns::Columns;
use super::conditions::{self, Test};
use super::link::{Link, Role};
use super::literals;
use crate::inference::{Both, Proposal, Standing};
use crate::{leaves, output};

const ITSELF: &str = ".";

/// A field or container whose contents are unchanged.
struct Moved {
    paths: Both<Path>,
    seen: usize,
}

/// One list of rules in the making.
struct Scope<'s> {
    columns: &'s Columns<'s>,
    /// Where its paths start.
    base: Both<Path>,
    all: Vec<&'s Link>,
    left: Vec<&'s Link>,
    moved: Vec<Moved>,
    rules: Vec<Proposal>,
}

pub fn rules(columns: &Columns<'_>, links: &[Link]) -> Vec<Proposal> {
    Scope::rules(columns, Both::default(), links.iter().collect())
}

/// The side on which a ListItem has its list.
pub fn list_side(rule: &Rule) -> Option<usize> {
    if let Some(Block::ListItem(item)) = rule.block() { Some(usize::from(item.list_on == Side::Spoke)) } else { None }
}

fn evidence(seen: usize) -> String {
    format!("seen in {}", output::count(seen, "conversion"))
}

fn most_seen(links: &[&Link]) -> usize {
    links.iter().map(|link| link.seen).max().unwrap_or_default()
}

impl<'s> Scope<'s> {
    fn rules(columns: &'s Columns<'s>, base: Both<Path>, links: Vec<&'s Link>) -> Vec<Proposal> {
        let mut scope = Self { columns, base, all: links.clone(), left: links, moved: Vec::new(), rules: Vec::new() };
        scope.references();
        scope.containers();
        scope.conditions();
        let literals = scope.take(|link| link.role == Role::Literal);
        for link in scope.take(|link| !link.paths.iter().any(|path| leaves::is_key(path))) {
            match link.role {
                Role::Move => scope.moved.push(Moved { paths: link.paths.clone(), seen: link.seen }),
                _ => scope.rules.extend(scope.placed(&link.rules[0], link.seen)),
            }
        }
        scope.renames();
        scope.rules.sort_by(|one, other| one.paths().cmp(other.paths()));
        scope.literals(&literals);
        scope.rules
    }

    fn take(&mut self, is_wanted: impl Fn(&Link) -> bool) -> Vec<&'s Link> {
        self.left.extract_if(.., |link| is_wanted(link)).collect()
    }

    fn relative(&self, side: usize, path: &Path) -> Option<Path> {
        Some(path.strip_prefix(&self.base[side][..])?.iter().collect())
    }

    fn relatively(&self, rule: &Rule) -> Option<Rule> {
        rule.with_paths(|side, path| {
            Some(self.relative(usize::from(side == Side::Spoke), &Path::parse(path).ok()?)?.to_string())
        })
    }

    fn placed(&self, rule: &Rule, seen: usize) -> Option<Proposal> {
        Some(Proposal::of(self.relatively(rule)?, evidence(seen)))
    }

    /// The lists and maps that a path leads through from here.
    fn lists(&self, side: usize, link: &Link) -> Vec<Path> {
        leaves::containers(&link.paths[side]).into_iter().filter(|list| list.len() >= self.base[side].len()).collect()
    }

    /// A rule for two objects or lists. `starts` are where the paths of the rules inside it start.
    fn hold(
        &mut self,
        rule: impl Into<Rule>,
        paths: &Both<Path>,
        starts: Both<Path>,
        inside: Vec<&'s Link>,
        seen: usize,
    ) {
        let [Some(hub), Some(spoke)] = [0, 1].map(|side| self.relative(side, &paths[side])) else { return };
        let (rule, nested) = (rule.into(), Self::rules(self.columns, starts, inside));
        if nested.is_empty() && matches!(rule.block(), Some(Block::ForEach(each)) if each.filter.is_none()) {
            return self.moved.push(Moved { paths: paths.clone(), seen });
        }
        self.rules.push(Proposal::new(rule, [hub, spoke], Standing::Sure, evidence(seen)).holding(nested));
    }

    fn references(&mut self) {
        let is_here = |link: &&&Link| {
            link.role == Role::Reference
                && link.condition.is_none()
                && (0..2).all(|side| self.lists(side, link).is_empty())
        };
        for link in self.left.iter().filter(is_here).copied().collect::<Vec<_>>() {
            let mut inside =
                self.take(|it| it.is_pair() && (0..2).all(|side| it.paths[side].starts_with(&link.paths[side])));
            inside.retain(|it| *it != link);
            let rule =
                link.rules[0].with_paths(|_, _| Some(ITSELF.to_owned())).unwrap_or_else(|| link.rules[0].clone());
            self.hold(rule, &link.paths, link.paths.clone(), inside, link.seen);
        }
    }

    fn containers(&mut self) {
        // Pairs go first, since a literal may name any field of the item.
        self.left.sort_by_key(|link| !link.is_pair());
        while let Some(link) =
            self.left.iter().copied().find(|link| (0..2).any(|side| !self.lists(side, link).is_empty()))
        {
            let lists = [0, 1].map(|side| self.lists(side, link).into_iter().next());
            let is_wrapper = |side: usize| {
                let Some(list) = &lists[side] else { return false };
                let mut inside = self.left.iter().filter(|it| it.is_pair() && it.paths[side].starts_with(&list.each()));
                inside.all(|it| self.lists(side, it).len() > self.lists(1 - side, it).len())
                    && self.columns.schema(side, list).items.is_some()
                    && (lists[1 - side].is_none() || !self.columns.gives_several(side, list))
            };
            match ((0..2).find(|side| link.is_pair() && is_wrapper(*side)), &lists) {
                (Some(side), _) => lists[side].iter().for_each(|list| self.singleton(side, list)),
                (None, [Some(hub), Some(spoke)]) => self.items(&[hub.clone(), spoke.clone()]),
                _ => {}
            }
            self.left.retain(|it| !std::ptr::eq(*it, link));
        }
    }

    fn singleton(&mut self, side: usize, list: &Path) {
        let mut inside = self.take(|link| link.paths[side].starts_with(&list.each()));
        // The object is where the paths on the other side would start if nothing else had changed.
        let start = |link: &&Link| {
            let depth = link.paths[side][list.len()..].iter().filter(|key| !Path::is_each(key)).count();
            let mut path = link.paths[1 - side].to_vec();
            for _ in 0..depth {
                while path.pop().is_some_and(|key| Path::is_each(&key)) {}
            }
            let end = self.lists(1 - side, link).first().map_or(path.len(), |it| it.len().min(path.len()));
            Path::from_iter(&path[..end])
        };
        let starts: Vec<Path> = inside.iter().filter(|link| link.is_pair()).map(start).collect();
        let others = || inside.iter().filter(|link| link.is_pair()).map(|link| &link.paths[1 - side]);
        let object =
            starts.iter().filter(|start| others().all(|path| path.starts_with(start))).max_by_key(|it| it.len());
        let Some(object) = object.cloned().filter(|it| !it.is_empty()) else { return };
        inside.retain(|link| link.is_pair() || link.fields[1 - side].iter().all(|it| it.starts_with(&object)));

        let [lists, items, objects] = [(side, list), (side, &list.each()), (1 - side, &object)]
            .map(|(side, path)| self.columns.counts(side, path));
        let empty = (0..lists.len())
            .filter(|row| self.columns.observations[*row].from == side && lists[*row] > 0 && items[*row] == 0);
        let empty_as_object = empty.map(|row| objects[row] > 0).reduce(|one, other| one && other).unwrap_or_default();
        let (seen, item) = (most_seen(&inside), list.each());
        if side == 0 {
            let rule =
                SingletonArrayToObject::builder().hub_path(ITSELF).spoke_path(ITSELF).empty_as_object(empty_as_object);
            self.hold(rule.build(), &[list.clone(), object.clone()], [item, object], inside, seen);
        } else {
            let rule =
                ObjectToSingletonArray::builder().hub_path(ITSELF).spoke_path(ITSELF).empty_as_object(empty_as_object);
            self.hold(rule.build(), &[object.clone(), list.clone()], [object, item], inside, seen);
        }
    }

    fn items(&mut self, lists: &Both<Path>) {
        let items = lists.each_ref().map(Path::each);
        let mut inside = self.take(|link| (0..2).all(|side| link.paths[side].starts_with(&items[side])));
        let seen = most_seen(&inside);
        let is_own_key = |link: &Link, side: usize| {
            leaves::is_key(&link.paths[side]) && link.paths[side].len() == items[side].len() + 1
        };
        let keys: Vec<&Link> =
            inside.extract_if(.., |link| link.is_pair() && (0..2).any(|side| is_own_key(link, side))).collect();
        let key_field = |side: usize| {
            keys.iter().find(|it| it.paths[side].len() == items[side].len() + 1).and_then(|it| it.paths[side].last())
        };
        let rule: Option<Rule> = match [0, 1].map(|side| self.columns.schema(side, &lists[side]).items.is_some()) {
            [true, false] => key_field(0).map(|key| {
                ArrayToMapByKey::builder().hub_path(ITSELF).spoke_path(ITSELF).key_field(key).build().into()
            }),
            [false, true] => key_field(1).map(|key| {
                MapToArrayByKey::builder().hub_path(ITSELF).spoke_path(ITSELF).key_field(key).build().into()
            }),
            _ if inside.iter().all(|link| link.stays()) && lists[0] == lists[1] => {
                return self.moved.push(Moved { paths: lists.clone(), seen });
            }
            _ => Some(
                ForEach::builder()
                    .hub_items_path(ITSELF)
                    .spoke_items_path(ITSELF)
                    .rules(Vec::new())
                    .maybe_filter(self.filter(&items, &inside))
                    .build()
                    .into(),
            ),
        };
        if let Some(rule) = rule {
            self.hold(rule, lists, items.clone(), inside.clone(), seen);
        }
    }

    /// Where the reference leaves out the items that lack some field.
    fn filter(&self, items: &Both<Path>, inside: &[&Link]) -> Option<When> {
        let counts = [0, 1].map(|side| self.columns.counts(side, &items[side]));
        let [hub, spoke] = [0, 1].map(|from| {
            let rows = || (0..counts[0].len()).filter(move |row| self.columns.observations[*row].from == from);
            rows().find(|row| counts[1 - from][*row] < counts[from][*row])?;
            let ways = inside.iter().flat_map(|link| {
                (items[from].len() + 1..=link.paths[from].len()).map(|end| Path::from_iter(&link.paths[from][..end]))
            });
            ways.filter(|way| leaves::scope(way) == items[from]).find_map(|way| {
                let (present, field) = (self.columns.counts(from, &way), &way[items[from].len()..]);
                let with_text =
                    |row: usize| self.columns.column(from, &way)[row].iter().filter(|it| **it != "").count();
                if rows().all(|row| present[row] == counts[1 - from][row]) {
                    return Some(conditions::expression(field, &Test::Present));
                }
                let is_set = conditions::expression(field, &Test::Equals("".into())).replace(" == ", " != ");
                rows().all(|row| with_text(row) == counts[1 - from][row]).then_some(is_set)
            })
        });
        (hub.is_some() || spoke.is_some()).then(|| When::builder().maybe_hub(hub).maybe_spoke(spoke).build())
    }

    /// One Switch for each field that decides, or one rule with a condition.
    fn conditions(&mut self) {
        let mut deciders = BTreeMap::<_, Vec<(When, Vec<Rule>, usize)>>::new();
        for link in self.take(|link| link.is_pair() && link.condition.is_some()) {
            let Some(condition) = &link.condition else { continue };
            let Some((when, rule)) = condition.when(&self.base).zip(self.relatively(&link.rules[0])) else { continue };
            let cases = deciders.entry(&condition.paths).or_default();
            match cases.iter_mut().find(|case| case.0 == when) {
                Some(case) => case.1.push(rule),
                None => cases.push((when, vec![rule], link.seen)),
            }
        }
        for cases in deciders.into_values() {
            let seen = cases.iter().map(|case| case.2).sum();
            let rule = match &cases[..] {
                [(when, rules, _)] if rules.len() == 1 => with_condition(rules[0].clone(), Some(when.clone())),
                _ => {
                    let case = |(when, rules, _): (When, Vec<Rule>, _)| Case::builder().when(when).rules(rules).build();
                    Switch::builder().cases(cases.into_iter().map(case).collect()).build().into()
                }
            };
            self.rules.push(Proposal::of(rule, evidence(seen)));
        }
    }

    /// Moves the largest objects whose fields all move alike.
    fn renames(&mut self) {
        let mut moved = std::mem::take(&mut self.moved);
        let everything: Vec<Both<Path>> = moved.iter().map(|it| it.paths.clone()).collect();
        moved.retain(|it| self.relative(0, &it.paths[0]) != self.relative(1, &it.paths[1]));
        while let Some(Moved { paths, seen }) = moved.pop() {
            let shared =
                paths[0].iter().rev().zip(paths[1].iter().rev()).take_while(|(one, other)| one == other).count();
            let around =
                (1..=shared).rev().map(|cut| paths.each_ref().map(|path| Path::from_iter(&path[..path.len() - cut])));
            let paths = around.into_iter().find(|objects| self.moves_whole(objects, &everything)).unwrap_or(paths);
            let inside = moved.extract_if(.., |it| it.paths[0].starts_with(&paths[0]));
            let seen = inside.map(|it| it.seen).fold(seen, usize::max);
            self.rules.extend(self.placed(&Link::rename(paths.each_ref()), seen));
        }
    }

    fn moves_whole(&self, objects: &Both<Path>, moved: &[Both<Path>]) -> bool {
        let is_inside = |paths: &Both<Path>| {
            paths[0]
                .strip_prefix(&objects[0][..])
                .is_some_and(|rest| paths[1].strip_prefix(&objects[1][..]) == Some(rest))
        };
        let inside: Vec<_> = moved.iter().filter(|paths| is_inside(paths)).collect();
        let is_covered = |side: usize, path: &Path| inside.iter().any(|it| path.starts_with(&it[side]));
        let stays_out = |link: &&Link| {
            (0..2).all(|side| link.fields[side].iter().all(|it| !it.overlaps(&objects[side]) || is_covered(side, it)))
        };
        // The rule would also carry a field that both have, and that the reference does not.
        let carries_no_more = || {
            let mut fields = leaves::of(self.columns.schema(0, &objects[0])).into_iter();
            fields.all(|(path, _)| {
                is_covered(0, &objects[0].join(&path))
                    || leaves::at(self.columns.schema(1, &objects[1]), &path).is_none()
            })
        };
        (inside.len() > 1 || (0..2).all(|side| self.columns.schema(side, &objects[side]).properties.len() == 1))
            && (0..2).all(|side| {
                objects[side].len() >= self.base[side].len().max(1) && !leaves::is_in_metadata(&objects[side])
            })
            && self.all.iter().filter(|link| link.is_pair()).all(stays_out)
            && carries_no_more()
    }

    /// They go last, and in their order.
    fn literals(&mut self, links: &[&Link]) {
        let mut rules: Vec<(Rule, usize)> = Vec::new();
        for link in links {
            let when = link.condition.as_ref().map(|it| it.when(&self.base).ok_or(())).transpose();
            let (Some(rule), Ok(when)) = (self.relatively(&link.rules[0]), when) else { continue };
            let is_alone = links.iter().filter(|other| other.fields == link.fields).count() == 1;
            let rule = with_condition(rule, when);
            match rules
                .iter_mut()
                .filter(|_| is_alone)
                .find_map(|earlier| Some((literals::merged(&earlier.0, &rule)?, earlier)))
            {
                Some((both, earlier)) => *earlier = (both, earlier.1.min(link.seen)),
                None => rules.push((rule, link.seen)),
            }
        }
        self.rules.extend(rules.into_iter().map(|(rule, seen)| Proposal::of(rule, evidence(seen))));
    }
}

fn with_condition(mut rule: Rule, when: Option<When>) -> Rule {
    rule.when = when;
    rule
}
