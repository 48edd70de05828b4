//! Builds a status's conditions afresh on each pass, keeping the transition time of those that did not change.

use conversion_api::Reason;
pub use conversion_api::events::shorten;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub const READY: &str = "Ready";

const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_NAMED: usize = 20;

/// Why a condition is as it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: Reason,
    pub message: String,
}

impl Cause {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: shorten(message.into(), MAX_MESSAGE_BYTES) }
    }
}

/// A condition that is true (`Ok`) or false (`Err`).
pub type Check = Result<Cause, Cause>;

pub struct Conditions<'a> {
    previous: &'a [Condition],
    generation: Option<i64>,
    now: Timestamp,
    list: Vec<Condition>,
}

impl<'a> Conditions<'a> {
    pub fn new(previous: &'a [Condition], generation: Option<i64>, now: Timestamp) -> Self {
        Self { previous, generation, now, list: Vec::new() }
    }

    pub fn set(&mut self, type_: &str, check: &Check) {
        let (status, cause) = match check {
            Ok(cause) => ("True", cause),
            Err(cause) => ("False", cause),
        };
        let unchanged = find(self.previous, type_).filter(|previous| previous.status == status);
        self.list.push(Condition {
            type_: type_.to_owned(),
            status: status.to_owned(),
            reason: cause.reason.to_string(),
            message: cause.message.clone(),
            observed_generation: self.generation,
            last_transition_time: unchanged.map_or(Time(self.now), |previous| previous.last_transition_time.clone()),
        });
    }

    /// Sets a condition that is present only while it is true.
    pub fn raise(&mut self, type_: &str, cause: Option<&Cause>) {
        if let Some(cause) = cause {
            self.set(type_, &Ok(cause.clone()));
        }
    }

    pub fn into_list(self) -> Vec<Condition> {
        self.list
    }
}

/// The conditions of an object whose pass could not read what it needs. Only `Ready` is known to have changed.
pub fn after_failed_read(
    previous: &[Condition],
    generation: Option<i64>,
    error: String,
    now: Timestamp,
) -> Vec<Condition> {
    let mut conditions = Conditions::new(previous, generation, now);
    conditions.set(READY, &Err(Cause::new(Reason::ReadFailed, error)));
    conditions.list.extend(previous.iter().filter(|condition| condition.type_ != READY).cloned());
    conditions.list
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The first few items, and how many are left out.
pub fn enumerate(items: &[impl ToString], separator: &str) -> String {
    let named = items.iter().take(MAX_NAMED).map(ToString::to_string);
    let rest = items.len().checked_sub(MAX_NAMED).filter(|rest| *rest > 0).map(|rest| format!("and {rest} more"));
    named.chain(rest).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let at = |previous: &[Condition], second, check: Check| {
            let mut conditions = Conditions::new(previous, Some(second), Timestamp::from_second(second).unwrap());
            conditions.set(READY, &check);
            conditions.into_list()
        };
        let first = at(&[], 1, Err(Cause::new(Reason::Rewriting, "")));
        let second = at(&first, 2, Err(Cause::new(Reason::Settling, "")));
        let third = at(&second, 3, Ok(Cause::new(Reason::Settling, "")));
        assert_eq!([&first, &second, &third].map(|list| list[0].last_transition_time.0.as_second()), [1, 1, 3]);
        assert_eq!((second[0].reason.as_str(), second[0].observed_generation), ("Settling", Some(2)));
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(shorten("ééééé".into(), 8), "éé...");
        assert!(enumerate(&[0; 23], ", ").ends_with("0, and 3 more"));
    }
}
