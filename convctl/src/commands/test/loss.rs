//! Which differences after a round trip are losses, and which of those the rules own up to.

use conversion_engine::Path;
use serde_json::Value;

use crate::compare::{Difference, Field, Step, differences};

/// The apiserver sets these itself, whatever conversion returns.
const SERVER_METADATA: [&str; 4] = ["resourceVersion", "uid", "creationTimestamp", "generation"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    Acknowledged,
    Unacknowledged,
}

pub struct LossFinder<'j> {
    pub acknowledged: Vec<&'j Path>,
    /// Whether null, an empty object and an empty list differ from an absent field. Only preservation can promise that.
    pub exact: bool,
}

impl LossFinder<'_> {
    pub fn losses<'v>(&self, original: &'v Value, returned: &'v Value) -> Vec<(Difference<'v>, Loss)> {
        let all = differences(original, returned).into_iter();
        all.filter(|difference| !is_set_by_server(&difference.field)).flat_map(|it| self.classify(it)).collect()
    }

    fn classify<'v>(&self, difference: Difference<'v>) -> Vec<(Difference<'v>, Loss)> {
        let Difference { field, before, after } = &difference;
        let is_blank = is_blank(*before) && is_blank(*after);
        if is_blank && !self.exact {
            return Vec::new();
        }
        // An object that went, or came, as a whole is judged by what is in it.
        let inside: Vec<_> = fields_of(&difference).into_iter().flat_map(|inner| self.classify(inner)).collect();
        if let Some((_, loss)) = inside.first() {
            let is_uniform = inside.iter().all(|(_, other)| other == loss);
            return if is_uniform { vec![(difference, *loss)] } else { inside };
        }
        if !fields_of(&difference).is_empty() {
            return Vec::new();
        }
        let covers = |path: &&Path| leads_to(path, field) && (path.len() <= field.0.len() || is_blank);
        let loss = if self.acknowledged.iter().any(covers) { Loss::Acknowledged } else { Loss::Unacknowledged };
        vec![(difference, loss)]
    }
}

fn is_set_by_server(field: &Field) -> bool {
    matches!(&field.0[..], [Step::Key(parent), Step::Key(key)] if parent == "metadata" && SERVER_METADATA.contains(&key.as_str()))
}

fn is_blank(value: Option<&Value>) -> bool {
    match value {
        None | Some(Value::Null) => true,
        Some(Value::Object(fields)) => fields.is_empty(),
        Some(Value::Array(items)) => items.is_empty(),
        Some(_) => false,
    }
}

/// One difference for each field of an object that only one side has.
fn fields_of<'v>(difference: &Difference<'v>) -> Vec<Difference<'v>> {
    let (fields, is_gone) = match (difference.before, difference.after) {
        (Some(Value::Object(fields)), None | Some(Value::Null)) => (fields, true),
        (None | Some(Value::Null), Some(Value::Object(fields))) => (fields, false),
        _ => return Vec::new(),
    };
    let inner = fields.iter().map(|(key, value)| {
        let field = Field([&difference.field.0[..], &[Step::Key(key.clone())]].concat());
        Difference { field, before: is_gone.then_some(value), after: (!is_gone).then_some(value) }
    });
    inner.collect()
}

/// Whether the two agree for as long as both go on.
pub fn leads_to(path: &Path, field: &Field) -> bool {
    let each = Path::default().each();
    path.iter()
        .zip(&field.0)
        .all(|(segment, step)| *segment == each[0] || matches!(step, Step::Key(key) if key == segment))
}
