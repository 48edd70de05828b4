//! Values that are unlikely to occur twice in an object, in the forms that Go types decode.

use conversion_engine::schema::{Kind, Schema};
use conversion_engine::{duration_seconds, quantity_value};
use fastrand::Rng;
use serde_json::{Value, json};

const TRIES: usize = 8;

/// What a field's values look like.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Form {
    Word,
    Integer,
    Duration,
    Quantity,
    Digits,
    Time,
    Url,
    Cidr,
    Address,
    GroupVersion,
    Document,
    Flag,
    Object,
    EmptyObject,
    /// Whatever fits the schema.
    Sampled,
    /// One of these, which samples have or the reference itself gave.
    Known(Vec<Value>),
}

impl Form {
    /// Those that fit a field, the likeliest first.
    pub fn candidates(name: &str, schema: &Schema) -> Vec<Self> {
        use Form::{Address, Cidr, Digits, Document, Duration, Flag, GroupVersion, Integer, Quantity, Time, Url, Word};
        let mut forms = match schema.kind {
            _ if !schema.enumeration.is_empty() => Vec::new(),
            Kind::Boolean | Kind::Array => Vec::new(),
            Kind::Integer | Kind::Number => vec![Integer],
            Kind::Object => vec![Self::Object, Self::EmptyObject],
            Kind::Any => vec![Self::Object, Word, Self::EmptyObject],
            Kind::String if name == "apiVersion" => vec![GroupVersion, Word],
            Kind::String | Kind::IntOrString => {
                vec![Word, Duration, Quantity, Digits, Time, Url, Cidr, Address, GroupVersion, Document, Flag, Integer]
            }
        };
        let mut rng = Rng::with_seed(0);
        forms.retain(|form| (0..3).all(|_| schema.validate(&form.any(schema, &mut rng)).is_empty()));
        forms.push(Self::Sampled);
        forms
    }

    /// The form of a text that stands for a number.
    pub fn of(value: &Value) -> Option<Self> {
        let text = value.as_str()?;
        let is_duration = duration_seconds(text).is_some() && text.ends_with('s');
        if is_duration {
            Some(Self::Duration)
        } else {
            quantity_value(text).map(|_| if text.parse::<i64>().is_ok() { Self::Digits } else { Self::Quantity })
        }
    }

    /// A value that is valid, unless the schema allows almost none.
    pub fn draw(&self, schema: &Schema, rng: &mut Rng) -> Value {
        let is_narrow = schema.minimum.is_some() || schema.maximum.is_some() || schema.pattern.is_some();
        let value = self.any(schema, rng);
        if is_narrow && !schema.validate(&value).is_empty() { Self::Sampled.any(schema, rng) } else { value }
    }

    /// As [`Self::draw`], but at the edges of the form: negative, fractional or very large.
    pub fn draw_odd(&self, schema: &Schema, rng: &mut Rng) -> Value {
        let odd = match self {
            // In any unit, this one shows whether a fraction is rounded or cut off.
            Self::Duration if rng.bool() => json!("41h40m40.7007s"),
            Self::Duration => json!(rng.choice(["1700ms", "2.2s", "-5s", "1m40s", "1000000h"])),
            Self::Quantity => json!(rng.choice(["1700m", "0.2", "1.7Gi", "1e3", "1024Mi", "10G"])),
            Self::Integer => json!(rng.choice([-7, 1, 17, 100_000_007])),
            Self::Digits => json!(rng.choice(["1.7", "2.2", "-7", "007"])),
            Self::GroupVersion => json!("v1"),
            _ => return self.draw(schema, rng),
        };
        if schema.validate(&odd).is_empty() { odd } else { self.draw(schema, rng) }
    }

    fn any(&self, schema: &Schema, rng: &mut Rng) -> Value {
        let (word, number) = (word(rng), rng.u32(101..10_000));
        match self {
            Self::Word => json!(word),
            // Some are round, which shows how a quantity is spelt.
            Self::Integer => json!(number * if rng.u8(..8) == 0 { 1024 } else { 1 }),
            Self::Duration => json!(format!("{number}{}", ["s", "s", "m", "h"][rng.usize(..4)])),
            Self::Quantity => json!(format!("{number}{}", ["Mi", "Gi", "k"][rng.usize(..3)])),
            Self::Digits => json!(number.to_string()),
            Self::Time => json!(format!("20{:02}-03-04T05:{:02}:{:02}Z", number % 37, number % 59, number % 53)),
            Self::Url => json!(format!("https://{word}.test/")),
            Self::Cidr => json!(format!("10.{}.{}.0/24", number / 256, number % 256)),
            Self::Address => json!(format!("10.{}.{}.1", number / 256, number % 256)),
            Self::GroupVersion => json!(format!("{word}.test/v{}", rng.u8(1..9))),
            Self::Document => json!(json!({"key": word}).to_string()),
            Self::Flag => json!(rng.bool().to_string()),
            Self::Object => json!({self::word(rng): word}),
            Self::EmptyObject => json!({}),
            Self::Known(values) => rng.choice(values).cloned().unwrap_or_default(),
            Self::Sampled => {
                let mut drawn = (0..TRIES).map(|_| conversion_sampler::generate(schema, rng.u64(..)));
                let first = drawn.next().unwrap_or_default();
                let says_something =
                    |it: &Value| !it.is_null() && (!schema.enumeration.is_empty() || *it != "" && *it != 0);
                if says_something(&first) { first } else { drawn.find(says_something).unwrap_or(first) }
            }
        }
    }
}

/// Valid as a name, a label and a key, and part of no other.
pub fn word(rng: &mut Rng) -> String {
    std::iter::once('q').chain((0..6).map(|_| rng.lowercase())).collect()
}

pub fn is_word(text: &str) -> bool {
    text.len() == 7 && text.starts_with('q') && text.bytes().all(|byte| byte.is_ascii_lowercase())
}
