//! Prints proposals as a person would write them: short parameter blocks on one line, reasons in comments, and
//! rules that are only offered commented out.
//! A YAML serialiser can do neither.

use conversion_engine::Strategy;
use serde_json::Value;

use super::Proposal;
use super::bridge::Bridge;

const WIDTH: usize = 120;
const MAX_PLAIN_KEY: usize = 1000;

#[derive(Default)]
pub struct Printer {
    text: String,
    /// The column at which lines are being commented out.
    offered_at: Option<usize>,
}

impl Printer {
    pub fn line(&mut self, indent: usize, text: &str) {
        match self.offered_at {
            Some(column) => self.text.extend([&" ".repeat(column), "# ", &" ".repeat(indent - column), text, "\n"]),
            None => self.text.extend([&" ".repeat(indent), text, "\n"]),
        }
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
        self.rules_after(indent, &[], rules);
    }

    /// As [`Self::rules`], with rules that the user wrote first.
    pub fn rules_after(&mut self, indent: usize, written: &[Value], rules: &[Proposal]) {
        if !rules.is_empty() || !written.is_empty() {
            self.line(indent, "rules:");
        }
        for rule in written {
            self.item(indent + 2, rule);
        }
        let is_plain =
            |it: &&Proposal| it.is_written() && it.rules.is_empty() && it.template == Bridge::rename().template;
        let (mut renames, mut others): (Vec<_>, Vec<_>) = rules.iter().partition(is_plain);
        if renames.len() == 1 {
            others.splice(..0, renames.drain(..));
        } else if !renames.is_empty() {
            self.line(indent + 2, "- renames:");
        }
        for Proposal { paths, remark, .. } in renames {
            let [hub, spoke] = paths.each_ref().map(|path| scalar(&path.to_string()));
            let remark =
                if remark.0.is_empty() { String::new() } else { format!("  # {}", escape_controls(&remark.0)) };
            // YAML allows only so long a key without its own indicator.
            if hub.len() > MAX_PLAIN_KEY {
                self.line(indent + 6, &format!("? {hub}"));
                self.line(indent + 6, &format!(": {spoke}{remark}"));
            } else {
                self.line(indent + 6, &format!("{hub}: {spoke}{remark}"));
            }
        }
        others.sort_by_key(|rule| !rule.is_written());
        for rule in others {
            let outer = self.offered_at;
            match (&rule.remark.0[..], rule.is_written()) {
                ("", _) => {}
                (remark, true) => self.comment(indent + 2, 2, &format!("{}.", capitalised(remark))),
                (remark, false) => self.comment(indent + 2, 2, &format!("GUESS: {remark}.")),
            }
            self.offered_at = outer.or((!rule.is_written()).then_some(indent + 2));
            self.rule(indent + 2, rule);
            self.offered_at = outer;
        }
    }

    fn rule(&mut self, indent: usize, proposal: &Proposal) {
        let rule = Proposal { rules: Vec::new(), ..proposal.clone() }.rule();
        let (key, block) = (rule.strategy.block_key(), rule.short_parameters());
        let one_line = format!("- {key}: {}", flow_mapping(block.iter().map(|(key, value)| (key.as_str(), value))));
        if proposal.rules.is_empty() && indent + one_line.len() <= WIDTH && rule.strategy != Strategy::EnumRemap {
            self.line(indent, &one_line);
        } else {
            self.line(indent, &format!("- {key}:"));
            for (key, value) in &block {
                self.entry(indent + 4, key, value);
            }
            self.rules(indent + 4, &proposal.rules);
        }
        if let Some(when) = &rule.when {
            self.entry(indent + 2, "when", &serde_json::json!(when));
        }
    }

    /// A key and its value, with the items of a list on lines of their own unless they are few and short.
    pub fn entry(&mut self, indent: usize, key: &str, value: &Value) {
        let one_line = format!("{}: {}", scalar(key), flow(value));
        let has_objects = value.as_array().is_some_and(|items| items.iter().any(Value::is_object));
        if has_objects || indent + one_line.len() > WIDTH {
            self.block(indent, key, value);
        } else {
            self.line(indent, &one_line);
        }
    }

    /// A key, with each of its value's items or fields on a line of its own.
    pub fn block(&mut self, indent: usize, key: &str, value: &Value) {
        let is_short = |key: &String| key.len() < MAX_PLAIN_KEY / 6;
        match value {
            Value::Array(items) if !items.is_empty() => {
                self.line(indent, &format!("{}:", scalar(key)));
                for item in items {
                    self.item(indent + 2, item);
                }
            }
            Value::Object(fields) if !fields.is_empty() && fields.keys().all(is_short) => {
                self.line(indent, &format!("{}:", scalar(key)));
                fields.iter().for_each(|(key, field)| self.entry(indent + 2, key, field));
            }
            _ => self.line(indent, &format!("{}: {}", scalar(key), flow(value))),
        }
    }

    /// An item of a list, on one line if it fits.
    pub fn item(&mut self, indent: usize, item: &Value) {
        let one_line = format!("- {}", flow(item));
        let Some(fields) = item.as_object().filter(|_| indent + one_line.len() > WIDTH) else {
            return self.line(indent, &one_line);
        };
        let dash = self.text.len() + indent + if self.offered_at.is_some() { 2 } else { 0 };
        // A condition or a name says what the rest is about.
        let (first, rest): (Vec<_>, Vec<_>) =
            fields.iter().partition(|(key, _)| ["when", "name"].contains(&key.as_str()));
        first.into_iter().chain(rest).for_each(|(key, field)| self.entry(indent + 2, key, field));
        self.text.replace_range(dash..=dash, "-");
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

fn capitalised(text: &str) -> String {
    // A file's name keeps its spelling.
    let is_word = text.split(' ').next().is_some_and(|first| first.chars().all(|c| c.is_ascii_lowercase()));
    text.char_indices().map(|(at, c)| if at == 0 && is_word { c.to_ascii_uppercase() } else { c }).collect()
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
