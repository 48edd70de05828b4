//! A rule that inference proposes.

use std::hash::{Hash, Hasher};

use conversion_engine::language::{Block, Include};
use conversion_engine::{Path, Rule, Side, Strategy};
use serde::{Serialize, Serializer};

use super::Both;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proposal {
    /// The rule without its nested rules, and with `.` for each path. Sharing compares rules that differ in those.
    pub(super) template: Rule,
    pub(super) paths: Both<Path>,
    /// The template has its own paths, and `paths` are empty.
    pub(super) is_placed: bool,
    pub(super) rules: Vec<Proposal>,
    pub(super) standing: Standing,
    pub(super) remark: Remark,
}

/// How sure a rule is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Standing {
    /// It is written.
    Sure,
    /// The two fields are one, but how its value changes is a guess. It is offered as a comment.
    UnsureValue,
    /// That the two fields are one is a guess. It is offered as a comment.
    UnsureField,
}

/// What a rule rests on, or nothing. Rules that differ only in this are equal.
#[derive(Clone, Debug, Default, Eq)]
pub struct Remark(pub String);

impl PartialEq for Remark {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Hash for Remark {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

impl Proposal {
    /// A rule without nested rules.
    pub fn new(template: impl Into<Rule>, paths: Both<Path>, standing: Standing, remark: impl Into<String>) -> Self {
        Self {
            template: template.into(),
            paths,
            is_placed: false,
            rules: Vec::new(),
            standing,
            remark: Remark(remark.into()),
        }
    }

    /// A sure rule that has its paths already.
    pub fn of(rule: Rule, remark: String) -> Self {
        let [hub, spoke] =
            Side::BOTH.map(|side| rule.paths(side).iter().filter_map(|it| Path::parse(it).ok()).collect::<Vec<_>>());
        if let ([hub], [spoke], None) = (&hub[..], &spoke[..], &rule.when)
            && let Some(template) =
                rule.with_paths(|_, _| Some(".".to_owned())).filter(|_| rule.strategy != Strategy::Fill)
        {
            return Self::new(template, [hub.clone(), spoke.clone()], Standing::Sure, remark);
        }
        // It may read anything in its list of rules, so it has no place of its own.
        Self { is_placed: true, ..Self::new(rule, Both::default(), Standing::Sure, remark) }
    }

    #[must_use]
    pub fn holding(self, rules: Vec<Self>) -> Self {
        Self { rules, ..self }
    }

    pub fn paths(&self) -> &Both<Path> {
        &self.paths
    }

    pub fn is_written(&self) -> bool {
        self.standing == Standing::Sure
    }

    /// Whether it stays in place and only holds other rules.
    pub(super) fn only_holds_rules(&self) -> bool {
        matches!(self.strategy(), Strategy::ForEach | Strategy::FieldRename) && self.paths[0] == self.paths[1]
    }

    pub(super) fn strategy(&self) -> Strategy {
        self.template.strategy
    }

    pub(super) fn as_include(&self) -> Option<&Include> {
        if let Some(Block::Include(include)) = self.template.block() { Some(include) } else { None }
    }

    /// The rule that it proposes, with those nested in it that are as sure.
    pub fn rule(&self) -> Rule {
        if self.is_placed {
            return self.template.clone();
        }
        let [hub, spoke] = &self.paths;
        let placed = self.template.with_paths(|side, _| Some(if side == Side::Hub { hub } else { spoke }.to_string()));
        // An Include has its places already.
        let rule = placed.unwrap_or_else(|| self.template.clone());
        rule.with_nested(self.as_sure_inside().map(Self::rule).collect()).unwrap_or(rule)
    }

    /// As it is serialised, but with `strategy` at every depth.
    pub fn long_form(&self) -> serde_json::Value {
        let (mut rule, key) = (serde_json::json!(self), self.strategy().block_key());
        rule["strategy"] = self.strategy().as_str().into();
        if let Some(nested) = rule[key].get_mut("rules") {
            *nested = self.as_sure_inside().map(Self::long_form).collect();
        }
        rule
    }

    fn as_sure_inside(&self) -> impl Iterator<Item = &Self> {
        self.rules.iter().filter(|inner| inner.is_written() || !self.is_written())
    }
}

impl Serialize for Proposal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.rule().short_form().serialize(serializer)
    }
}

/// How many rules these are, with those nested in them.
pub fn count(rules: &[Proposal]) -> usize {
    rules.iter().map(|rule| 1 + count(&rule.rules)).sum()
}

/// The rules that are sure enough to be written.
pub fn written(proposals: &[Proposal]) -> Vec<Rule> {
    proposals.iter().filter(|proposal| proposal.is_written()).map(Proposal::rule).collect()
}

/// A rule that only holds others is as sure as the surest of them, and goes with the last.
pub(super) fn settle_holders(proposals: &mut Vec<Proposal>) {
    proposals.retain_mut(|proposal| {
        settle_holders(&mut proposal.rules);
        let surest = proposal.rules.iter().map(|inner| inner.standing).min();
        match surest {
            Some(standing) if proposal.only_holds_rules() => proposal.standing = standing,
            None if proposal.only_holds_rules() => return false,
            _ => {}
        }
        true
    });
}
