//! The fields that have no fields of their own: their values, and both spellings of each, written by hand.

use fastrand::Rng;
use serde_json::{Value, json};

use super::Form;

/// The value of every default, and of whatever a rule makes up. No client chooses it.
pub(crate) const DEFAULT: &str = "default";
/// The value of [`Leaf::Fixed`].
pub(crate) const FIXED: &str = "fixed";

/// Each comment gives the plain form and then the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Leaf {
    /// Every client sends it, so that `spec` and `status` are never empty.
    Fixed,
    Text,
    Flag,
    /// A list of scalars that apply merges.
    Set,
    /// `a`, `{name: a}`
    Wrapped,
    /// `1`, `"1"`
    Number,
    /// `Degraded` or `Healthy`, `Running`
    Phase,
    /// `1250`, `1`
    Millis,
    /// `"1.5"`, `1500`
    Quantity,
    /// `1h`, `3600`
    Duration,
    /// `[1h]`, `[3600]`
    Durations,
    /// `{repository: a, tag: b}`, `a:b`
    Image,
    /// `[a, b]`, `a,b`
    Words,
    /// `{cpu: a, ram: b}`, a map with `cpu` and `memory`
    Limits,
    /// A map with `owner`, a map with `team`
    Tags,
    /// `workers: 1 # why`, `{workers: 1}`
    Document,
    /// With `apiVersion`, with `group`
    Reference,
    /// `a`, `[{name: TZ, value: a}]`
    Variable,
    /// `[{size: a}, {size: b}]`, `{size: a}`
    Pools,
    /// A field, an annotation
    Annotation,
    /// A field, a label
    Label,
}

impl Leaf {
    pub const DRAWN: [Self; 20] = [
        Self::Text,
        Self::Flag,
        Self::Set,
        Self::Wrapped,
        Self::Number,
        Self::Phase,
        Self::Millis,
        Self::Quantity,
        Self::Duration,
        Self::Durations,
        Self::Image,
        Self::Words,
        Self::Limits,
        Self::Tags,
        Self::Document,
        Self::Reference,
        Self::Variable,
        Self::Pools,
        Self::Annotation,
        Self::Label,
    ];

    pub fn keeps_name(self) -> bool {
        matches!(self, Self::Fixed | Self::Number | Self::Phase | Self::Tags | Self::Durations | Self::Document)
    }

    /// Whether several plain values have one other form.
    pub fn is_lossy(self) -> bool {
        use Leaf::{Document, Duration, Durations, Image, Millis, Phase, Pools, Quantity};
        matches!(self, Phase | Millis | Quantity | Duration | Durations | Image | Document | Pools)
    }

    pub fn is_in_metadata(self) -> bool {
        matches!(self, Self::Annotation | Self::Label)
    }

    /// A plain value. Two with different numbers differ, unless the leaf has only a few values.
    pub fn draw(self, number: u32, rng: &mut Rng) -> Value {
        let text = format!("t{number}");
        match self {
            Self::Fixed => FIXED.into(),
            Self::Text | Self::Wrapped | Self::Variable | Self::Annotation | Self::Label => text.into(),
            Self::Flag => rng.bool().into(),
            Self::Set | Self::Words => json!([text]),
            Self::Pools => json!([{"size": text}, {"size": "spare"}]),
            Self::Number => number.into(),
            Self::Phase => ["Healthy", "Degraded", "Failed"][rng.usize(..3)].into(),
            Self::Millis => (u64::from(number) * 1000 + 250).into(),
            Self::Quantity => format!("{number}.5").into(),
            Self::Duration => format!("{number}h").into(),
            Self::Durations => json!([format!("{number}h")]),
            Self::Image if rng.bool() => json!({"repository": text}),
            Self::Image => json!({"repository": if rng.bool() { "web" } else { &text }, "tag": text}),
            Self::Limits if rng.bool() => json!({"cpu": text}),
            Self::Limits => json!({"cpu": "1", "ram": text}),
            Self::Tags => json!({["owner", "site"][rng.usize(..2)]: text}),
            Self::Document => format!("workers: {number} # why\n").into(),
            Self::Reference => json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": text}),
        }
    }

    /// The other form of a plain value, if it has one.
    pub fn respell(self, plain: &Value) -> Option<Value> {
        let with_key = |old: &str, new: &str, value: Option<&str>| {
            let mut object = plain.as_object()?.clone();
            if let Some(moved) = object.remove(old) {
                object.insert(new.to_owned(), value.map_or(moved, Value::from));
            }
            Some(object.into())
        };
        Some(match self {
            Self::Fixed | Self::Text | Self::Flag | Self::Set | Self::Annotation | Self::Label => plain.clone(),
            Self::Wrapped => json!({"name": plain}),
            Self::Pools => plain.get(0)?.clone(),
            Self::Number => plain.to_string().into(),
            Self::Phase => if plain == "Failed" { "Stopped" } else { "Running" }.into(),
            Self::Millis => (plain.as_u64()? / 1000).into(),
            Self::Quantity if plain.as_str()?.ends_with('m') => first_number(plain)?.into(),
            Self::Quantity => (first_number(plain)? * 1000 + 500).into(),
            Self::Duration => (first_number(plain)? * 3600).into(),
            Self::Durations => {
                plain.as_array()?.iter().map(|item| Self::Duration.respell(item)).collect::<Option<_>>()?
            }
            Self::Image => format!("{}:{}", plain["repository"].as_str()?, plain["tag"].as_str()?).into(),
            Self::Words => plain.as_array()?.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join(",").into(),
            Self::Limits => with_key("ram", "memory", None)?,
            Self::Tags => with_key("owner", "team", None)?,
            Self::Document => json!({"workers": first_number(plain)?}),
            Self::Reference => with_key("apiVersion", "group", Some("apps"))?,
            Self::Variable => json!([{"name": "TZ", "value": plain}]),
        })
    }

    /// The plain value that the other form of this one stands for when nothing is kept.
    pub fn canonical(self, plain: &Value) -> Option<Value> {
        let other = self.respell(plain)?;
        Some(match self {
            Self::Phase if plain == "Degraded" => "Healthy".into(),
            Self::Pools => json!([other]),
            Self::Millis => (other.as_u64()? * 1000).into(),
            Self::Quantity => format!("{other}m").into(),
            Self::Duration => format!("{}h0m0s", first_number(plain)?).into(),
            Self::Durations => {
                plain.as_array()?.iter().map(|item| Self::Duration.canonical(item)).collect::<Option<_>>()?
            }
            Self::Document => format!("workers: {}\n", other["workers"]).into(),
            _ => plain.clone(),
        })
    }

    pub fn schema(self, form: Form) -> Value {
        let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
        let list = |item: &Value| json!({"type": "array", "items": item});
        let object = |properties: Value| json!({"type": "object", "properties": properties});
        match (self, form) {
            (Self::Pools, Form::Plain) => list(&Self::Pools.schema(Form::Other)),
            (Self::Pools, Form::Other) => object(json!({"size": text})),
            (Self::Flag, _) => json!({"type": "boolean"}),
            (Self::Set, _) => json!({"type": "array", "items": text, "x-kubernetes-list-type": "set"}),
            (Self::Wrapped, Form::Other) => object(json!({"name": text})),
            (Self::Number, Form::Plain) | (Self::Millis, _) | (Self::Quantity | Self::Duration, Form::Other) => integer,
            (Self::Durations | Self::Words, Form::Plain) => list(&text),
            (Self::Durations, Form::Other) => list(&integer),
            (Self::Image, Form::Plain) => object(json!({"repository": text, "tag": text})),
            (Self::Limits, Form::Plain) => object(json!({"cpu": text, "ram": text})),
            (Self::Limits | Self::Tags, _) => json!({"type": "object", "additionalProperties": text}),
            (Self::Document, Form::Other) => object(json!({"workers": integer})),
            (Self::Reference, Form::Plain) => object(json!({"apiVersion": text, "kind": text, "name": text})),
            (Self::Reference, Form::Other) => object(json!({"group": text, "kind": text, "name": text})),
            (Self::Variable, Form::Other) => list(&object(json!({"name": text, "value": text}))),
            _ => text,
        }
    }
}

fn first_number(text: &Value) -> Option<u64> {
    text.as_str()?.split(|letter: char| !letter.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
