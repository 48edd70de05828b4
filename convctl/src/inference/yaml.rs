//! Prints proposals as a person would write them: short parameter blocks on one line, and guesses in comments.
//! A YAML serialiser can do neither.

use conversion_engine::Strategy;
use serde_json::Value;

use super::Proposal;

const WIDTH: usize = 120;

#[derive(Default)]
pub struct Printer(String);

impl Printer {
    pub fn line(&mut self, indent: usize, text: &str) {
        self.0.extend([&" ".repeat(indent), text, "\n"]);
    }

    /// Wraps `text`, and indents the lines after the first by `hang`.
    pub fn comment(&mut self, indent: usize, hang: usize, text: &str) {
        let mut line = "#".to_owned();
        for word in escape_controls(text).split(' ') {
            if indent + line.len() + word.len() >= WIDTH && !line.trim_start_matches('#').trim().is_empty() {
                self.line(indent, &std::mem::replace(&mut line, format!("#{}", " ".repeat(hang))));
            }
            line.extend([" ", word]);
        }
        self.line(indent, &line);
    }

    /// Prints the key `rules` and its list, unless that is empty.
    pub fn rules(&mut self, indent: usize, rules: &[Proposal]) {
        if !rules.is_empty() {
            self.line(indent, "rules:");
        }
        for rule in rules {
            self.rule(indent + 2, rule);
        }
    }

    fn rule(&mut self, indent: usize, rule: &Proposal) {
        if let Some(guess) = &rule.guess {
            self.comment(indent, 2, &format!("GUESS: {guess}."));
        }
        self.line(indent, &format!("- strategy: {}", rule.strategy()));
        let (key, block) =
            (rule.strategy().block_key(), Proposal { rules: Vec::new(), ..rule.clone() }.rule().short_parameters());
        // An empty list is all that is left of the nested rules, which are printed with their guesses.
        let block: Vec<_> = block.into_iter().filter(|(key, _)| key != "rules").collect();
        let one_line = format!("{key}: {}", flow_mapping(block.iter().map(|(key, value)| (key.as_str(), value))));
        if rule.rules.is_empty() && indent + 2 + one_line.len() <= WIDTH && rule.strategy() != Strategy::EnumRemap {
            return self.line(indent + 2, &one_line);
        }
        self.line(indent + 2, &format!("{key}:"));
        for (key, value) in &block {
            if let Value::Array(items) = value {
                self.line(indent + 4, &format!("{key}:"));
                for item in items {
                    self.line(indent + 6, &format!("- {}", flow(item)));
                }
            } else {
                self.line(indent + 4, &format!("{key}: {}", flow(value)));
            }
        }
        self.rules(indent + 4, &rule.rules);
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => flow_mapping(fields.iter().map(|(key, value)| (key.as_str(), value))),
        other => other.to_string(),
    }
}

fn flow_mapping<'v>(fields: impl Iterator<Item = (&'v str, &'v Value)>) -> String {
    let fields: Vec<String> = fields.map(|(key, value)| format!("{}: {}", scalar(key), flow(value))).collect();
    format!("{{{}}}", fields.join(", "))
}

/// Text, quoted unless every YAML reader takes it for text as it is.
pub fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 12] =
        ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c))
        && !KEYWORDS.contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { escape_controls(&Value::from(text).to_string()) }
}

/// YAML ends a line, and so a comment, at more characters than JSON escapes.
fn escape_controls(text: &str) -> String {
    let is_special =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    text.chars().map(|c| if is_special(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() }).collect()
}
