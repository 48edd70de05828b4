//! Timestamps and durations. The crate carries the IANA zones in the binary.

use cel::common::types::{CelString, CelTimestamp};
use cel::common::value::CowVal;
use chrono::{DateTime, FixedOffset, SecondsFormat, TimeDelta};

use super::call::plain;
use super::{Call, Function, Outcome, global, member};
use crate::expression::meter::spend;
use crate::values::duration::parse_nanoseconds;

pub(super) const FUNCTIONS: &[Function] = &[
    global("duration", 1..=1, duration),
    global("timestamp", 1..=1, timestamp),
    member("getDate", 0..=1, part),
    member("getDayOfMonth", 0..=1, part),
    member("getDayOfWeek", 0..=1, part),
    member("getDayOfYear", 0..=1, part),
    member("getFullYear", 0..=1, part),
    member("getHours", 0..=1, part),
    member("getMilliseconds", 0..=1, part),
    member("getMinutes", 0..=1, part),
    member("getMonth", 0..=1, part),
    member("getSeconds", 0..=1, part),
];

/// Why a call of this function with this literal could never succeed.
pub(in crate::expression) fn refusal(function: &str, text: &str) -> Option<String> {
    match function {
        "duration" => parse_nanoseconds(text).err().map(|error| error.to_string()),
        "timestamp" => DateTime::parse_from_rfc3339(&as_rfc3339(text)).err().map(|error| error.to_string()),
        _ => None,
    }
}

fn duration<'b, 'v>(call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    let Some(text) = call.get::<CelString>(0) else { return call.built_in() };
    spend(|| text.len() as u64)?;
    let nanoseconds = parse_nanoseconds(text).map_err(|error| call.failure(&error.to_string()))?;
    plain(cel::Value::Duration(TimeDelta::nanoseconds(nanoseconds)))
}

/// Go also reads an hour of one digit, and a comma before the fraction.
fn as_rfc3339(text: &str) -> String {
    let text = text.replacen(',', ".", 1);
    match text.split_once('T') {
        Some((date, time)) if time.find(':') == Some(1) => format!("{date}T0{time}"),
        _ => text,
    }
}

fn timestamp<'b, 'v>(mut call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    if let Some(text) = call.get::<CelString>(0).map(|text| as_rfc3339(text)) {
        call.arguments[0] = CowVal::owned(CelString::from(text));
    }
    call.built_in()
}

/// As Go writes it: in its own offset, and with no zeros at the end of the fraction.
pub(super) fn print(moment: &DateTime<FixedOffset>) -> String {
    let text = moment.to_rfc3339_opts(SecondsFormat::Nanos, true);
    let (time, offset) = text.split_at(text.rfind(['Z', '+', '-']).unwrap_or_default());
    format!("{}{offset}", time.trim_end_matches('0').trim_end_matches('.'))
}

/// Given no zone, the crate would read the clock in the offset that the timestamp was written with.
fn part<'b, 'v>(mut call: Call<'b, 'v>) -> Outcome<'b, 'v> {
    if let Some(utc) = call.get::<CelTimestamp>(0).map(|moment| moment.inner().to_utc()) {
        let shift = call.get::<CelString>(1).and_then(|zone| offset(zone));
        if shift.is_some() {
            call.arguments.truncate(1);
        }
        // Years end at 9999 and a shift at under four, so the sum is far inside chrono's range.
        call.arguments[0] = CowVal::owned(CelTimestamp::from((utc + shift.unwrap_or_default()).fixed_offset()));
    }
    call.built_in()
}

/// A zone such as `+02:00`. Unlike the crate, the apiserver takes any number of hours and minutes.
fn offset(zone: &str) -> Option<TimeDelta> {
    let (hours, minutes) = zone.split_once(':')?;
    let (hours, minutes) = (i64::from(hours.parse::<i16>().ok()?), i64::from(minutes.parse::<i16>().ok()?));
    Some(TimeDelta::minutes(hours * 60 + if zone.starts_with('-') { -minutes } else { minutes }))
}
