//! Named formats, such as `format.dns1123Label()`.

use super::call::{Item, optional, plain};
use super::{Call, Function, Opaque, Outcome, global, member};
use crate::values::formats::is_valid as has_format;
use crate::values::names::{is_dns_label, is_dns_name, is_label_value, is_qualified_name};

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
    ("byte", |text| has_format("byte", text)),
    ("date", |text| has_format("date", text)),
    ("datetime", |text| has_format("datetime", text)),
    ("dns1035Label", is_dns1035_label),
    ("dns1035LabelPrefix", |text| is_prefix(text, is_dns1035_label)),
    ("dns1123Label", is_dns_label),
    ("dns1123LabelPrefix", |text| is_prefix(text, is_dns_label)),
    ("dns1123Subdomain", is_dns_name),
    ("dns1123SubdomainPrefix", |text| is_prefix(text, is_dns_name)),
    ("labelValue", is_label_value),
    ("qualifiedName", is_qualified_name),
    ("uri", crate::values::url::is_request_target),
    ("uuid", |text| has_format("uuid", text)),
];

/// A place in `CHECKS`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::expression) struct Format(usize);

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

fn is_dns1035_label(text: &str) -> bool {
    is_dns_label(text) && text.starts_with(char::is_alphabetic)
}

/// Kubernetes puts one letter in place of a final dash and the byte before it.
fn is_prefix(text: &str, is_valid: Check) -> bool {
    match text.as_bytes() {
        [start @ .., _, b'-'] => is_valid(&format!("{}a", String::from_utf8_lossy(start))),
        _ => is_valid(text),
    }
}
