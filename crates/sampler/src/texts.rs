//! Strings: those that a format or pattern asks for, and those that rules read in a special way.

use conversion_engine::schema::{Kind, Schema};
use fastrand::Rng;

use crate::draw::size_range;
use crate::{pattern, pick};

/// Go durations, some spelt as Go would not print them.
pub const DURATIONS: &[&str] = &["0s", "30s", "90s", "5m", "5m0s", "2m30s", "1h", "1h0m0s", "1.5h", "24h", "500ms"];
/// Kubernetes quantities, some not in their canonical spelling.
pub const QUANTITIES: &[&str] = &["0", "1", "2", "100m", "1500m", "0.5", "1k", "1e3", "128Mi", "1Gi", "1024Mi", "10G"];
/// Numbers and booleans as text.
pub const SCALARS: &[&str] = &["0", "1", "7", "42", "-3", "007", "1.5", "9007199254740993", "true", "false"];

pub(crate) const WORDS: &[&str] = &["alder", "birch", "cedar", "elm", "fir", "hazel", "larch", "oak", "pine", "yew"];
pub(crate) const KEYS: &[&str] = &["a", "b", "app", "name", "tier", "Zone", "0", "example.test/key", "a~b", "größe"];

const AWKWARD: &[&str] = &[
    "",
    "",
    " padded ",
    "two words",
    "a,b",
    "a;b",
    "a/b",
    "a:b",
    "a=b",
    "a.b",
    "50%",
    "null",
    "yes",
    "Größe",
    "日本語",
    "🌲",
    "two\nlines\n",
    "\"quoted\" \\ <&>",
    "key: value",
    r#"{"a":1}"#,
];

const FORMATS: &[(&str, &[&str])] = &[
    ("bsonobjectid", &["0123456789abcdef01234567"]),
    ("byte", &["b2Fr", "ZWxtcw==", "/+8="]),
    ("cidr", &["192.0.2.0/24", "2001:db8::/32"]),
    ("date", &["2024-02-29", "1999-12-31"]),
    ("date-time", &["2024-02-29T12:00:00Z", "1999-12-31T23:59:59Z", "2031-06-01T08:30:00.5+02:00"]),
    ("duration", DURATIONS),
    ("email", &["oak@example.test"]),
    ("hexcolor", &["#0a3", "#00AA33"]),
    ("hostname", &["example.test", "oak.example.test"]),
    ("ipv4", &["192.0.2.1", "198.51.100.255"]),
    ("ipv6", &["2001:db8::1", "::1"]),
    ("k8s-long-name", &["oak.example.test"]),
    ("k8s-short-name", WORDS),
    ("mac", &["00:00:5e:00:53:01"]),
    ("ssn", &["000-00-0000"]),
    ("uri", &["https://example.test/a?b=c"]),
    ("uuid", &["3f2b8c1e-5a47-4d09-9b6e-0c7d1e2f3a4b", "00000000-0000-4000-8000-000000000000"]),
    ("uuid3", &["00000000-0000-3000-8000-000000000000"]),
    ("uuid4", &["00000000-0000-4000-8000-000000000000"]),
    ("uuid5", &["00000000-0000-5000-8000-000000000000"]),
];

/// Go's types for durations and quantities leave no mark in a schema, but the field's name often tells.
const BY_NAME: &[(&[&str], &[&str])] = &[
    (&["timeout", "duration", "interval", "period", "ttl", "after", "before", "delay"], DURATIONS),
    (&["cpu", "memory", "storage", "size", "capacity"], QUANTITIES),
];

pub(crate) fn text(schema: &Schema, field: &str, rng: &mut Rng) -> String {
    if let Some((_, examples)) = FORMATS
        .iter()
        .find(|(format, _)| schema.format.as_ref().is_some_and(|own| own.replace('-', "") == format.replace('-', "")))
    {
        return (*pick(rng, examples)).to_owned();
    }
    let (least, most) = size_range(schema);
    // Everyday text is tried on a pattern too: `1Gi` says more about a rule than what a walk of the pattern gives.
    if let Some(matching) = schema.pattern.as_ref().filter(|_| rng.bool()).and_then(|it| pattern::text(it, least, rng))
    {
        return matching;
    }
    let field = field.to_lowercase();
    let suggested = BY_NAME.iter().find(|(endings, _)| endings.iter().any(|ending| field.ends_with(ending)));
    let pool = match (suggested, rng.u8(..10)) {
        (Some((_, pool)), 0..8) => pool,
        (None, 0..6) if schema.kind == Kind::IntOrString => QUANTITIES,
        (_, 0..6) => WORDS,
        (_, 6) => *pick(rng, &[DURATIONS, QUANTITIES]),
        (_, 7) => SCALARS,
        _ => AWKWARD,
    };
    let drawn = pick(rng, pool);
    drawn.chars().chain(std::iter::repeat('x')).take(drawn.chars().count().max(least).min(most)).collect()
}
