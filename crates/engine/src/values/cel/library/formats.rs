//! Named formats, such as `format.dns1123Label()`.

use std::sync::LazyLock;

use chrono::NaiveDate;
use regex::Regex;

use super::call::{Item, optional, plain};
use super::{Call, Function, Opaque, Outcome, global, member, urls};

pub(super) const FUNCTIONS: &[Function] = &[
    global("format.named", 1..=1, |call| {
        Ok(optional(Format::named(call.text(0)?).map(|format| Box::new(Opaque::Format(format)) as Item<'_>)))
    }),
    member("validate", 1..=1, |call| validate(&call)),
    constant("format.byte"),
    constant("format.date"),
    constant("format.datetime"),
    constant("format.dns1035Label"),
    constant("format.dns1035LabelPrefix"),
    constant("format.dns1123Label"),
    constant("format.dns1123LabelPrefix"),
    constant("format.dns1123Subdomain"),
    constant("format.dns1123SubdomainPrefix"),
    constant("format.labelValue"),
    constant("format.qualifiedName"),
    constant("format.uri"),
    constant("format.uuid"),
];

type Check = fn(&str) -> bool;

const CHECKS: [(&str, Check); 13] = [
    ("byte", is_base64),
    ("date", is_date),
    ("datetime", is_date_and_time),
    ("dns1035Label", is_dns1035_label),
    ("dns1035LabelPrefix", |text| is_prefix(text, is_dns1035_label)),
    ("dns1123Label", is_dns1123_label),
    ("dns1123LabelPrefix", |text| is_prefix(text, is_dns1123_label)),
    ("dns1123Subdomain", is_subdomain),
    ("dns1123SubdomainPrefix", |text| is_prefix(text, is_subdomain)),
    ("labelValue", |text| text.is_empty() || is_name(text)),
    ("qualifiedName", is_qualified_name),
    ("uri", urls::is_request_target),
    ("uuid", |text| UUID.is_match(text)),
];

static UUID: LazyLock<Regex> = LazyLock::new(|| whole("[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}"));
static DATE: LazyLock<Regex> = LazyLock::new(|| whole("[0-9]{4}-[0-9]{2}-[0-9]{2}"));
/// Kubernetes takes any character before the fraction.
static TIME: LazyLock<Regex> =
    LazyLock::new(|| whole("([01][0-9]|2[0-3])(:[0-5][0-9]){2}(.[0-9]+)?([zZ]|[+-][0-9]{2}:[0-9]{2})"));

fn whole(pattern: &str) -> Regex {
    Regex::new(&format!("^{pattern}$")).expect("our own patterns are valid")
}

/// A place in `CHECKS`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::values::cel) struct Format(usize);

impl Format {
    fn named(name: &str) -> Option<Self> {
        CHECKS.iter().position(|(known, _)| *known == name).map(Self)
    }
}

const fn constant(name: &'static str) -> Function {
    global(name, 0..=0, |call| {
        let format = Format::named(call.function.name.trim_start_matches("format."));
        Ok(Opaque::Format(format.ok_or_else(|| call.mismatch())?).into())
    })
}

/// No value if the text is valid, else a list of complaints.
fn validate<'b, 'v>(call: &Call<'b, 'v>) -> Outcome<'b, 'v> {
    let Some(Opaque::Format(format)) = call.get(0) else { return Err(call.mismatch()) };
    let (name, is_valid) = CHECKS[format.0];
    if is_valid(call.text(1)?) {
        return Ok(optional(None));
    }
    Ok(optional(Some(plain(vec![format!("the text does not have the format {name}")])?.into_owned())))
}

fn is_word(text: &str, is_edge: fn(char) -> bool, between: &str) -> bool {
    text.starts_with(is_edge) && text.ends_with(is_edge) && text.chars().all(|c| is_edge(c) || between.contains(c))
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, |c| c.is_ascii_lowercase() || c.is_ascii_digit(), "-")
}

fn is_dns1123_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

fn is_dns1035_label(text: &str) -> bool {
    is_dns1123_label(text) && text.starts_with(char::is_alphabetic)
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

/// Kubernetes puts one letter in place of a final dash and the byte before it.
fn is_prefix(text: &str, is_valid: Check) -> bool {
    match text.as_bytes() {
        [start @ .., _, b'-'] => is_valid(&format!("{}a", String::from_utf8_lossy(start))),
        _ => is_valid(text),
    }
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/').map_or_else(|| is_name(text), |(prefix, name)| is_subdomain(prefix) && is_name(name))
}

fn is_base64(text: &str) -> bool {
    let digits = text.trim_end_matches('=');
    !digits.is_empty()
        && text.len().is_multiple_of(4)
        && text.len() - digits.len() <= 2
        && digits.chars().all(|c| c.is_ascii_alphanumeric() || "+/".contains(c))
}

fn is_date(text: &str) -> bool {
    DATE.is_match(text) && text.parse::<NaiveDate>().is_ok()
}

/// Kubernetes ignores whatever follows a second `T`.
fn is_date_and_time(text: &str) -> bool {
    let mut parts = text.split(['t', 'T']);
    parts.next().is_some_and(is_date) && parts.next().is_some_and(|time| TIME.is_match(time))
}
