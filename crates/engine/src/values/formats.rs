//! The string formats that the apiserver checks. Of those, `isbn`, `creditcard` and `rgbcolor` pass here unchecked.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

use crate::values::names::{is_dns_label, is_dns_name};
use crate::values::pattern::Pattern;
use crate::values::url::is_request_target;

const UNCHECKED: [&str; 6] = ["isbn", "isbn10", "isbn13", "creditcard", "rgbcolor", "password"];
const DATE: &str = r"\d{4}-\d\d-\d\d";

static PATTERNS: LazyLock<Vec<(&str, Pattern)>> = LazyLock::new(|| {
    let hex = |digits: &str| format!("[0-9a-fA-F]{{{digits}}}");
    let uuid = |version: &str, variant: &str| {
        [hex("8"), hex("4"), version.to_owned() + &hex("3"), variant.to_owned() + &hex("3"), hex("12")].join("-?")
    };
    let groups = |digits: &str, separator: &str, more: [u8; 3]| {
        more.map(|more| format!("{0}({separator}{0}){{{more}}}", hex(digits))).join("|")
    };
    let (letter, word) = (r"[0-9\pS\pL]", r#"([^\x00- \x7f()<>\[\]:;@\\,."]+\.)*[^\x00- \x7f()<>\[\]:;@\\,."]+"#);
    let units = "(ns|us|µs|ms|s|m|h|hr|d|w|wk)($|[^a-zµ].*)|(nano|micro|milli|sec|min|hour|day|week).*";
    [
        ("date", DATE.to_owned()),
        ("datetime", format!(r"(?i){DATE}t([01]\d|2[0-3]):[0-5]\d:[0-5]\d(.\d+)?(z|[+-]\d\d:\d\d)(t(?s:.*))?")),
        ("duration", format!(r"(?is)[+-]?0|.*\d\.?\s*({units})")),
        ("byte", "([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/][A-Za-z0-9+/=])".to_owned()),
        ("uuid", uuid(&hex("1"), &hex("1"))),
        ("uuid3", uuid("3", &hex("1"))),
        ("uuid4", uuid("4", "[89abAB]")),
        ("uuid5", uuid("5", "[89abAB]")),
        ("bsonobjectid", hex("24")),
        ("hexcolor", format!("#?({}|{})", hex("3"), hex("6"))),
        ("ssn", r"\d{3}[- ]\d\d[- ]\d{4}".to_owned()),
        ("mac", [groups("2", ":", [5, 7, 19]), groups("2", "-", [5, 7, 19]), groups("4", r"\.", [2, 3, 9])].join("|")),
        ("email", format!(r#" *(("[^"]+"|{word})@{word}|[^<>]*<("[^"]+"|{word})@{word}>) *(\([^()]*\) *)*"#)),
        ("hostname", format!(r"{letter}-?{letter}*|({letter}((-|{letter})*{letter})?\.)+\pL{{2,}}")),
    ]
    .into_iter()
    .map(|(format, pattern)| {
        (
            format,
            crate::budget::uncounted(|| Pattern::compile(&format!("^(?:{pattern})$")))
                .expect("our own patterns are valid"),
        )
    })
    .collect()
});

pub(crate) fn is_valid(format: &str, text: &str) -> bool {
    check(format, text).unwrap_or(true)
}

/// The apiserver ignores any other format.
pub(crate) fn is_known(format: &str) -> bool {
    UNCHECKED.contains(&format) || check(format, "").is_some()
}

fn check(format: &str, text: &str) -> Option<bool> {
    let format = format.replace('-', "");
    let matches = || PATTERNS.iter().find(|(name, _)| *name == format).map(|(_, pattern)| pattern.is_match(text));
    let bits = |address: &str| is_ipv4(address).then_some(32).or_else(|| address.parse::<Ipv6Addr>().ok().map(|_| 128));
    Some(match format.as_str() {
        "date" | "datetime" => matches()? && text[..10].parse::<jiff::civil::Date>().is_ok(),
        "hostname" => matches()? && text.len() <= 255 && text.split('.').all(|label| label.len() <= 63),
        "uri" => is_request_target(text),
        "ipv4" => bits(text).is_some() && text.contains('.'),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(address, length)| {
            length.parse::<u8>().is_ok_and(|parsed| !length.starts_with('+') && Some(parsed) <= bits(address))
        }),
        "k8sshortname" => is_dns_label(text),
        "k8slongname" => is_dns_name(text),
        _ => matches()?,
    })
}

/// With any leading zeros.
fn is_ipv4(text: &str) -> bool {
    let parts = text.split('.').map(|part| part.parse::<u8>().ok().filter(|_| !part.starts_with('+')));
    parts.collect::<Option<Vec<_>>>().is_some_and(|parts| parts.len() == Ipv4Addr::BITS as usize / 8)
}
