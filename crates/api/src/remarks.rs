//! Tells rules apart by what they do, and not by what they say to a reader.

use conversion_engine::Rules;
use serde_json::{Value, json};

/// Whether the two differ at most in `unmappedFieldReason` and in the `reason` of rules, at any depth.
pub(crate) fn are_alike(a: &Rules, b: &Rules) -> bool {
    a == b || without_remarks(a) == without_remarks(b)
}

fn without_remarks(rules: &Rules) -> Value {
    let mut rules = json!(Rules { unmapped_field_reason: None, ..rules.clone() });
    for holders in ["spokes", "ruleSets"] {
        items(&mut rules, holders).for_each(remove_reasons);
    }
    rules
}

/// Goes only where rules can be, because a literal in a rule may have a `reason` that is data.
fn remove_reasons(holder: &mut Value) {
    for rule in items(holder, "rules").filter_map(Value::as_object_mut) {
        rule.remove("reason");
        for parameters in rule.values_mut() {
            remove_reasons(parameters);
            items(parameters, "cases").for_each(remove_reasons);
        }
    }
}

fn items<'v>(object: &'v mut Value, key: &str) -> impl Iterator<Item = &'v mut Value> + use<'v> {
    object.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(remark: Option<&str>, literal: &str) -> Rules {
        let rule = |strategy: &str, key: &str, parameters: Value| {
            let mut rule = json!({"strategy": strategy, key: parameters});
            if let Some(remark) = remark {
                rule["reason"] = json!(remark);
            }
            rule
        };
        let value = json!({"reason": literal, "rules": [{"reason": literal}]});
        let constant = rule("Constant", "constant", json!({"path": "a", "existsOn": "Hub", "value": value}));
        let switch = rule("Switch", "switch", json!({"cases": [{"rules": [constant]}]}));
        let each = rule("ForEach", "forEach", json!({"hubItemsPath": "b", "spokeItemsPath": "b", "rules": [switch]}));
        let rules = json!({
            "hubVersion": "v2",
            "unmappedFieldReason": remark,
            "spokes": [{"version": "v1", "rules": [each]}],
            "ruleSets": [{"name": "shared", "rules": [switch]}],
        });
        serde_json::from_value(rules).unwrap()
    }

    #[test]
    fn remarks_count_at_no_depth_and_a_literals_reason_does() {
        assert!(are_alike(&rules(None, "a"), &rules(Some("why"), "a")));
        assert!(are_alike(&rules(Some("why not"), "a"), &rules(Some("why"), "a")));
        assert!(!are_alike(&rules(None, "a"), &rules(None, "b")));
        assert!(!are_alike(&rules(None, "a"), &Rules { strict: true, ..rules(None, "a") }));
    }
}
