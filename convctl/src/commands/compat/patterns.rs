//! Decides whether a new pattern refuses some text that the old one accepts.

use std::collections::{HashSet, VecDeque};

use anyhow::{Result, ensure};
use conversion_engine::go_pattern;
use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::util::start;
use regex_automata::{Anchored, MatchKind};

const MAX_AUTOMATON_BYTES: usize = 4 << 20;
const MAX_STATES: usize = 100_000;

/// A shortest such text. An error if a pattern is not valid, or too large to tell.
pub fn newly_refused(old: &str, new: &str) -> Result<Option<String>> {
    let (old, new) = (automaton(old)?, automaton(new)?);
    let start = start::Config::new().anchored(Anchored::Yes);
    let first = [old.start_state(&start)?, new.start_state(&start)?];
    let (mut pending, mut seen) = (VecDeque::from([(first, Vec::new())]), HashSet::from([first]));
    while let Some((states, text)) = pending.pop_front() {
        if old.is_match_state(old.next_eoi_state(states[0])) && !new.is_match_state(new.next_eoi_state(states[1])) {
            return Ok(Some(String::from_utf8(text)?));
        }
        // Letters first, so that the example can be read.
        for byte in (b'a'..=b'z').chain(b'!'..=u8::MAX).chain(0..b'!') {
            let next = [old.next_state(states[0], byte), new.next_state(states[1], byte)];
            if !old.is_dead_state(next[0]) && seen.insert(next) {
                pending.push_back((next, [&text[..], &[byte]].concat()));
            }
        }
        ensure!(seen.len() <= MAX_STATES, "the patterns are too large to compare");
    }
    Ok(None)
}

/// It accepts each whole text in which the pattern finds something.
fn automaton(pattern: &str) -> Result<dense::DFA<Vec<u32>>> {
    let config = dense::Config::new().match_kind(MatchKind::All).start_kind(StartKind::Anchored);
    let config = config.dfa_size_limit(Some(MAX_AUTOMATON_BYTES)).determinize_size_limit(Some(MAX_AUTOMATON_BYTES));
    Ok(dense::Builder::new().configure(config).build(&format!("(?s:.*)(?:{})(?s:.*)", go_pattern(pattern)))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_tighter_only_if_some_text_shows_it() {
        for (old, new, refused) in [
            ("^[a-z]+$", "^[a-z0-9]+$", None),
            ("^(a|b)+$", "^[ab][ab]*$", None),
            ("^a$", "a", None),
            ("^[a-z]+$", "^[a-z]{1,3}$", Some("aaaa")),
            ("b", "^b", Some("ab")),
            ("", "^.+$", Some("")),
            (r"^\d+(ms|s)$", r"^\d+s$", Some("0ms")),
            ("^(é|e)$", "^e$", Some("é")),
        ] {
            assert_eq!(newly_refused(old, new).unwrap().as_deref(), refused, "{old} to {new}");
        }
        assert!(newly_refused("a.{40}$", "(").is_err());
    }
}
