//! Regular expressions as Go reads them. Matching takes linear time, and a pattern's size is bounded.

mod alphabet;
mod classes;
mod syntax;

use std::ops::Range;

use alphabet::Alphabet;
use regex_automata::Input;
use regex_automata::meta::{Cache, Regex};
use regex_syntax::hir::{Hir, HirKind};

use crate::budget;
use crate::error::ValueError;

const MAX_COMPILED_BYTES: usize = 8 << 20;
/// A search may hold the position of every group at every step of the pattern.
const MAX_STEPS_TIMES_GROUPS: u64 = 500_000;
/// A search seldom takes more than a small part of the steps that it may.
const STEPS_PER_UNIT: usize = 40;
const MAX_TABLE_BYTES: usize = 32 << 10;
const TOO_LARGE: &str = "it is too large; repeat less, or split it";

#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    regex: Regex,
    alphabet: Alphabet,
    /// Each named group's number. A name may occur twice.
    groups: Vec<(String, usize)>,
    steps: u64,
}

impl Pattern {
    pub fn compile(pattern: &str) -> Result<Self, String> {
        budget::spend(budget::RULE).map_err(|_| TOO_LARGE)?;
        let (tree, groups) = syntax::parse(pattern)?;
        let steps = steps(&tree);
        if steps.saturating_mul(tree.properties().explicit_captures_len() as u64 + 1) > MAX_STEPS_TIMES_GROUPS {
            return Err(TOO_LARGE.to_owned());
        }
        let alphabet = Alphabet::of(&tree).ok_or(TOO_LARGE)?;
        // The lazy DFA would keep megabytes for each pattern and thread.
        let config = Regex::config()
            .hybrid(false)
            .dfa(false)
            .auto_prefilter(false)
            .onepass_size_limit(Some(MAX_TABLE_BYTES))
            .nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let regex = Regex::builder().configure(config).build_from_hir(&alphabet.narrow(&tree)).map_err(|_| {
            budget::spend(MAX_COMPILED_BYTES / budget::BYTES_PER_UNIT).ok();
            TOO_LARGE
        })?;
        let compiled = Self { regex, alphabet, groups, steps };
        budget::spend((compiled.bytes() / budget::BYTES_PER_UNIT).saturating_add(pattern.len())).ok();
        Ok(compiled)
    }

    /// The memory that it keeps.
    pub fn bytes(&self) -> usize {
        self.regex.memory_usage() + self.alphabet.bytes()
    }

    /// Charges the object's budget for one search.
    pub fn charge_for(&self, text: &str) -> Result<(), ValueError> {
        let steps = usize::try_from(self.steps).unwrap_or(usize::MAX);
        budget::spend(steps.saturating_mul(text.len() + 1) / STEPS_PER_UNIT)
    }

    /// The steps of the pattern with its repetitions written out. A search takes at most that many for each byte.
    pub fn cost(&self) -> u64 {
        self.steps
    }

    pub fn is_match(&self, text: &str) -> bool {
        let text = self.alphabet.spell(text);
        self.regex.search_half_with(&mut self.cache(), &Input::new(&*text).earliest(true)).is_some()
    }

    /// The text of each group, by number.
    pub fn captures<'t>(&self, text: &'t str) -> Option<Vec<Option<&'t str>>> {
        let mut captures = self.regex.create_captures();
        self.regex.search_captures_with(&mut self.cache(), &Input::new(&*self.alphabet.spell(text)), &mut captures);
        captures.is_match().then(|| captures.iter().map(|span| text.get(span?.range())).collect())
    }

    /// Matches that do not overlap. Each takes a search of the rest of the text.
    pub fn find_all<'p>(&'p self, text: &'p str) -> impl Iterator<Item = Range<usize>> + 'p {
        let (text, mut cache, mut start, mut last_end) = (self.alphabet.spell(text), self.cache(), 0, None);
        std::iter::from_fn(move || {
            loop {
                let input = (start <= text.len()).then(|| Input::new(&*text).range(start..))?;
                let found = self.regex.search_with(&mut cache, &input)?.range();
                let next = text[found.end..].chars().next().map_or(1, char::len_utf8);
                start = found.end + if found.is_empty() { next } else { 0 };
                // An empty match straight after another does not count.
                if last_end.replace(found.end) != Some(found.start) || !found.is_empty() {
                    return Some(found);
                }
            }
        })
    }

    /// The number of the last group with this name.
    pub fn group(&self, name: &str) -> Option<usize> {
        self.groups.iter().rfind(|(known, _)| known == name).map(|(_, number)| *number)
    }

    pub fn group_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.groups.iter().map(|(name, _)| name.as_str())
    }

    /// Made for each search, since a kept one would stay as large as its longest text made it.
    fn cache(&self) -> Cache {
        self.regex.create_cache()
    }
}

fn steps(tree: &Hir) -> u64 {
    let inner = tree.kind().subs().iter().map(steps).fold(0, u64::saturating_add);
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len() as u64,
        HirKind::Repetition(repeat) => inner.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1).into()),
        _ => inner.saturating_add(1),
    }
}

/// A Go pattern, as the `regex` and `regex-syntax` crates would spell it. One that is not valid is left as it is.
pub fn go_pattern(pattern: &str) -> String {
    syntax::parse(pattern).map_or_else(|_| pattern.to_owned(), |(tree, _)| tree.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of Go's `regexp`.
    #[test]
    fn a_pattern_finds_what_it_finds_in_go() {
        let cases: &[(&str, &str, &[&str])] = &[
            (r"[\--9]+", ",-./09:a", &["-./09"]),
            (r"[--a]+", ",-Aab", &["-Aa"]),
            (r"[#-[]+", "\"#A[\\", &["#A["]),
            (r"[\p{L}-.]+", "é-.,語", &["é-.", "語"]),
            (r"^[\p{L}\p{N}]{1,256}$", "é語𝐀٣a", &["é語𝐀٣a"]),
            (r"[^\000-\037]+", "a\tb", &["a", "b"]),
            (r"\p{^Greek}+", "aβc", &["a", "c"]),
            (r"[]a-]+|[^]]", "]a-b", &["]a-", "b"]),
            (r"[a&&b~~[]+", "a&~[]", &["a&~["]),
            (r"\d+\w\s", "٣1a 1é ", &["1a "]),
            (r"\b.", "é a", &["a"]),
            (r"(?i)k[^s]", "\u{212a}a k\u{17f}", &["\u{212a}a"]),
            (r"a(?i)b|c", "aB C Ab", &["aB", "C"]),
            (r"x{,2}y{01}\Q.*\E+", "x{,2}y{01}.**", &["x{,2}y{01}.**"]),
            (r"a*", "éaab", &["", "aa", ""]),
            (r"(?U)a+b+?", "aabb", &["aabb"]),
            (r"(?m)^.$", "a\r\nb\n", &["b"]),
            (r"[[:^alpha:][:digit:]]\<", "a< 1<", &["1<"]),
        ];
        for (pattern, text, expected) in cases {
            let found: Vec<_> = Pattern::compile(pattern).unwrap().find_all(text).map(|range| &text[range]).collect();
            assert_eq!(found, *expected, "{pattern}");
            let respelled = regex::Regex::new(&go_pattern(pattern));
            assert!(pattern.contains("256") || respelled.unwrap().is_match(text), "{pattern}");
        }
    }

    #[test]
    fn groups_hold_the_text_as_it_was_written() {
        let pattern = Pattern::compile(r"^(?P<a>\pL+)(-)?(?<a>\pN)$").unwrap();
        assert_eq!(pattern.captures("ñ語٣"), Some(vec![Some("ñ語٣"), Some("ñ語"), None, Some("٣")]));
        assert_eq!(pattern.group("a"), Some(3));
    }

    #[test]
    fn what_go_refuses_or_is_too_large_is_refused() {
        let large = ["(".repeat(300) + &")".repeat(300), r"\pL".repeat(1000), "(a{1000})".repeat(100)];
        let invalid = r"( ) [a [b-a] [a-\d] * a|+ \1 \8 \x{110000} \ \pX [[:nope:]] (?=a) (?P<>a) (?-) a{2,1} \C";
        for pattern in invalid.split(' ').chain(large.iter().map(String::as_str)) {
            assert!(Pattern::compile(pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn syntax_that_only_the_first_release_took_still_works() {
        for pattern in [r"\u00e9", r"\u{e9}", r"(?x) é # an e", "(?u)é**", "é{1,1001}", r"\p{Alphabetic}"] {
            assert!(Pattern::compile(pattern).unwrap().is_match("é"), "{pattern}");
        }
    }

    #[test]
    fn a_repeated_unicode_class_takes_little_memory() {
        assert!(Pattern::compile(r"^(?P<x>\pL{1,150})$").unwrap().regex.memory_usage() < 100 << 10);
    }
}
