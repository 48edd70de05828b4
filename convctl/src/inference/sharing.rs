//! Turns rules that repeat at several places into rule sets.

use std::collections::{BTreeSet, HashMap};

use conversion_engine::language::Include;
use conversion_engine::{Path, Strategy};

use super::proposal::{Proposal, Standing, count};

/// A set must spare the reader at least this many rules to be worth looking up.
const MIN_SAVING: usize = 3;

pub struct SharedRules {
    pub name: String,
    pub rules: Vec<Proposal>,
}

/// Replaces repeated rules in `lists` by Include rules, and returns the sets that those name.
pub fn share_repeated_rules(lists: &mut [&mut Vec<Proposal>], used_names: &[&str]) -> Vec<SharedRules> {
    let mut sets: Vec<SharedRules> = Vec::new();
    loop {
        let mut sites = HashMap::new();
        for list in lists.iter().map(|list| &**list).chain(sets.iter().map(|set| &set.rules)) {
            find_sites(list, None, &mut sites);
        }
        let savings = sites.into_iter().map(|(rules, names)| ((count(&rules) * (names.len() - 1)), names, rules));
        // The names only settle ties, so that every run gives the same result.
        let best = savings.max_by(|one, other| {
            (one.0, &other.1).cmp(&(other.0, &one.1)).then_with(|| spelled(&one.2).cmp(&spelled(&other.2)))
        });
        let Some((_, names, rules)) = best.filter(|(saving, ..)| *saving >= MIN_SAVING) else { break };

        let is_free = |name: &String| sets.iter().all(|set| set.name != *name) && !used_names.contains(&&**name);
        let numbered = (2..=sets.len() + used_names.len() + 1).map(|number| format!("{}{number}", names[0]));
        let name = [names[0].clone()].into_iter().chain(numbered).find(is_free).unwrap_or_default();
        let set = SharedRules { name, rules };
        for list in lists.iter_mut().map(|list| &mut **list).chain(sets.iter_mut().map(|set| &mut set.rules)) {
            replace_sites(list, false, &set);
        }
        sets.push(set);
    }
    for list in lists.iter_mut().map(|list| &mut **list).chain(sets.iter_mut().map(|set| &mut set.rules)) {
        fold_loops(list);
        merge_includes(list);
    }
    sets
}

fn spelled(rules: &[Proposal]) -> String {
    format!("{rules:?}")
}

/// The objects that a list's rules stay inside of, each with those rules as seen from it.
fn groups(list: &[Proposal], is_nested: bool) -> impl Iterator<Item = (Path, Vec<Proposal>)> {
    let ancestors = list.iter().flat_map(|rule| (0..rule.paths[0].len()).map(|length| &rule.paths[0][..length]));
    let mut starts: BTreeSet<&[String]> = ancestors.filter(|start| !start.is_empty()).collect();
    if is_nested && !list.is_empty() {
        starts.insert(&[]);
    }
    starts.into_iter().filter_map(|start| {
        let start = Path::from_iter(start);
        let relative = |rule: &Proposal| {
            let [hub, spoke] = rule.paths.each_ref().map(|path| path.strip_prefix(&start[..]).map(Path::from_iter));
            Some(Proposal { paths: [hub?, spoke?], ..rule.clone() })
        };
        let rules = list.iter().filter(|rule| touches(rule, &start)).map(relative).collect::<Option<Vec<_>>>()?;
        // Sharing a lone Include would only give its set a second name.
        let is_worth_a_set = count(&rules) > 1 || rules[0].strategy() != Strategy::Include;
        (is_worth_a_set && rules.iter().any(Proposal::is_written)).then_some((start, rules))
    })
}

fn touches(rule: &Proposal, start: &Path) -> bool {
    // A rule with its own paths reads from the top of its list, and is shared only with all of it.
    if rule.is_placed { start.is_empty() } else { rule.paths.iter().any(|path| path.overlaps(start)) }
}

/// Notes, for each group of rules, the name of each field that it is found in.
fn find_sites(list: &[Proposal], owner: Option<&str>, sites: &mut HashMap<Vec<Proposal>, Vec<String>>) {
    let name = |path: &Path| path.last().map_or(owner.unwrap_or("shared"), String::as_str).to_owned();
    for (start, rules) in groups(list, owner.is_some()) {
        sites.entry(rules).or_default().push(name(&start));
    }
    for rule in list.iter().filter(|rule| rule.is_written()) {
        find_sites(&rule.rules, Some(&name(&rule.paths[0])), sites);
    }
}

fn replace_sites(list: &mut Vec<Proposal>, is_nested: bool, set: &SharedRules) {
    let starts: Vec<Path> = groups(list, is_nested).filter(|group| group.1 == set.rules).map(|group| group.0).collect();
    list.retain(|rule| !starts.iter().any(|start| touches(rule, start)));
    for rule in list.iter_mut().filter(|rule| rule.is_written()) {
        replace_sites(&mut rule.rules, true, set);
    }
    let include = || Include::builder().rule_set(&set.name).build();
    list.extend(starts.into_iter().map(|start| Proposal::new(include(), [start.clone(), start], Standing::Sure, "")));
    list.sort_by(|one, other| (one.is_placed, &one.paths).cmp(&(other.is_placed, &other.paths)));
}

/// A ForEach that stays in place and only includes one set is that Include at `list[]`.
fn fold_loops(list: &mut Vec<Proposal>) {
    for mut rule in std::mem::take(list) {
        fold_loops(&mut rule.rules);
        let includes_one_set =
            |inner: &Proposal| inner.as_include().is_some() && inner.template == rule.rules[0].template;
        if rule.strategy() == Strategy::ForEach
            && rule.paths[0] == rule.paths[1]
            && rule.rules.iter().all(includes_one_set)
        {
            let item = rule.paths[0].each();
            list.extend(
                rule.rules
                    .into_iter()
                    .map(|inner| Proposal { paths: inner.paths.map(|path| item.join(&path)), ..inner }),
            );
        } else {
            list.push(rule);
        }
    }
}

/// Leaves one Include for each set, with all its places in `at`.
fn merge_includes(list: &mut Vec<Proposal>) {
    let mut rest = std::mem::take(list);
    while !rest.is_empty() {
        let mut rule = rest.remove(0);
        merge_includes(&mut rule.rules);
        if let Some(mut include) = rule.as_include().filter(|_| !rule.paths[0].is_empty()).cloned() {
            let others = rest.extract_if(.., |other| other.template == rule.template);
            include.at = [rule.clone()].into_iter().chain(others).map(|site| site.paths[0].to_string()).collect();
            rule.template = include.into();
        }
        list.push(rule);
    }
}
