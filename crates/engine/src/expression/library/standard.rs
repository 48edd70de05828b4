//! CEL's conversions, and the functions of its core that belong to no other library here.

use cel::common::types::{CelDuration, CelString, CelTimestamp};

use super::call::plain;
use super::{Call, Function, Opaque, Outcome, built_in_global, built_in_member, global, time};

pub(super) const FUNCTIONS: &[Function] = &[
    global("bool", 1..=1, bool),
    built_in_global("bytes", 1..=1),
    built_in_global("double", 1..=1),
    built_in_global("dyn", 1..=1),
    global("int", 1..=1, int),
    global("string", 1..=1, string),
    built_in_global("type", 1..=1),
    built_in_global("uint", 1..=1),
    built_in_global("size", 1..=1),
    built_in_member("size", 0..=0),
];

fn bool<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    match call.get::<CelString>(0).map(CelString::inner) {
        Some(letter @ ("T" | "F")) => plain(letter == "T"),
        _ => call.built_in(),
    }
}

fn int<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    match call.get::<CelDuration>(0).and_then(|span| span.num_nanoseconds()) {
        Some(nanoseconds) => plain(nanoseconds),
        None => call.built_in(),
    }
}

fn string<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    match (call.get(0), call.get::<CelTimestamp>(0)) {
        (Some(Opaque::Address(address)), _) => plain(address.to_string()),
        (Some(Opaque::Network(network)), _) => plain(network.to_string()),
        (_, Some(moment)) => plain(time::print(moment.inner())),
        _ => call.built_in(),
    }
}
