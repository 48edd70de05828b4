//! Rules that only arrange other rules: reuse, and exclusive cases.

use std::collections::BTreeMap;

use super::moves::{convey_both, for_each};
use super::{Lower, invalid};
use crate::compile::Lowering;
use crate::finding::{Note, suggest};
use crate::language::{Case, Include, Rules, Switch};
use crate::path::{EACH, Path};
use crate::plan::condition::Test;
use crate::side::{Pair, Side};

impl Lower for Include {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let paths: Vec<Path> = self.at.iter().filter_map(|text| cx.parse_path("at", text)).collect();
        if self.at.is_empty() { cx.include(&self.rule_set) } else { self.lower_at(cx, &paths) }
    }

    fn only_moves(&self) -> bool {
        true
    }

    fn check(&self, rules: &Rules) -> Vec<(String, Note)> {
        let (name, names) = (&self.rule_set, rules.rule_sets.iter().map(|set| set.name.as_str()));
        if names.clone().any(|known| known == name) {
            return Vec::new();
        }
        let remedy =
            if rules.rule_sets.is_empty() { "define it in `ruleSets`".to_owned() } else { suggest(name, names) };
        vec![invalid("ruleSet", format!("the config has no rule set `{name}`"), remedy)]
    }
}

impl Include {
    fn lower_at(&self, cx: &mut Lowering<'_>, paths: &[Path]) -> Option<()> {
        let claim =
            |cx: &mut Lowering<'_>, path: &Path| Pair::from_fn(|side| cx.claim(side, "at", &path.to_string())).both();
        // Paths through one list share one pass over it.
        let mut by_list = BTreeMap::<Path, Vec<Path>>::new();
        for path in paths {
            if let Some(each) = path.iter().position(|key| key == EACH) {
                by_list.entry(path[..each].iter().collect()).or_default().push(path[each + 1..].iter().collect());
            } else if path.is_empty() {
                cx.include(&self.rule_set)?;
            } else if let Some(fields) = claim(cx, path) {
                let carries = cx.scope(&fields, |cx| {
                    cx.include(&self.rule_set);
                });
                convey_both(cx, &fields, carries);
            }
        }
        for (list, inside) in by_list {
            let Some(fields) = claim(cx, &list) else { continue };
            let carries = for_each(cx, &fields, |cx| {
                self.lower_at(cx, &inside);
            })?;
            convey_both(cx, &fields, carries);
        }
        Some(())
    }
}

impl Lower for Switch {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let tests = self.cases.iter().enumerate().map(|(index, case)| match &case.when {
            Some(when) => cx.tests(when, &format!("cases/{index}/when")),
            None => Pair::from_fn(|_: Side| Test::Always),
        });
        let tests: Vec<_> = tests.collect();
        cx.choose(&tests, |cx, index| cx.splice(&format!("cases/{index}/rules"), &self.cases[index].rules));
        cx.unverifiable(self.lossless_override);
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let problem = |(index, case): (usize, &Case)| match &case.when {
            Some(when) => Some((format!("cases/{index}/when"), when.check()?)),
            None if index + 1 == self.cases.len() => None,
            None => Some(invalid(
                &format!("cases/{index}"),
                "a case without `when` hides those after it",
                "put it last, or give it a `when`",
            )),
        };
        self.cases.iter().enumerate().filter_map(problem).collect()
    }
}
