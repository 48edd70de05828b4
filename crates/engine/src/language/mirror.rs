//! A rule with hub and spoke exchanged. Parameters name their side, so most of this is a matter of spelling.

use serde_json::{Map, Value};

use super::Rule;

impl Rule {
    /// The rule that converts the same way once the spoke has become the hub. `rename_set` names the mirrored
    /// copy of each rule set that is included. `None` if the rule, or one nested in it, is malformed or does
    /// what no rule can do the other way round.
    pub fn mirrored(&self, rename_set: &dyn Fn(&str) -> String) -> Option<Self> {
        let Value::Object(mut rule) = serde_json::to_value(self).ok()? else { return None };
        let Value::Object(block) = rule.remove(self.strategy.block_key())? else { return None };
        let mut block = swap_sides(block, rename_set)?;
        self.lens().filter(|lens| lens.has_mirror())?.finish_mirror(&mut block);
        let strategy = self.strategy.mirror();
        let mut rule = swap_sides(rule, rename_set)?;
        rule.insert("strategy".to_owned(), strategy.as_str().into());
        rule.insert(strategy.block_key().to_owned(), block.into());
        serde_json::from_value(rule.into()).ok()
    }
}

fn swap_sides(parameters: Map<String, Value>, rename_set: &dyn Fn(&str) -> String) -> Option<Map<String, Value>> {
    let swap = |value: Value| match value {
        Value::Object(inner) => swap_sides(inner, rename_set).map(Value::Object),
        other => Some(other),
    };
    let mirror =
        |rule: Value| serde_json::to_value(serde_json::from_value::<Rule>(rule).ok()?.mirrored(rename_set)?).ok();
    // `rename_set` hears of every set, even after a rule that has no mirror.
    let all = |mirrored: Vec<Option<Value>>| mirrored.into_iter().collect::<Option<Value>>();
    parameters
        .into_iter()
        .map(|(key, value)| {
            let value = match (key.as_str(), value) {
                ("rules", Value::Array(rules)) => all(rules.into_iter().map(mirror).collect())?,
                ("mapping" | "cases", Value::Array(rows)) => all(rows.into_iter().map(swap).collect())?,
                ("when" | "filter" | "fallback", inner) => swap(inner)?,
                ("existsOn" | "listOn", Value::String(side)) => swap_words(&side).into(),
                ("ruleSet", Value::String(name)) => rename_set(&name).into(),
                (_, literal) => literal,
            };
            Some((swap_words(&key), value))
        })
        .collect()
}

fn swap_words(name: &str) -> String {
    [("hub", "spoke"), ("Hub", "Spoke"), ("restoreOn", "stashOn")].iter().fold(name.to_owned(), |name, (one, other)| {
        name.split(one).map(|part| part.replace(other, one)).collect::<Vec<_>>().join(other)
    })
}
