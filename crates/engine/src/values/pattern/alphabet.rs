//! Narrows Unicode to the few characters that a pattern can tell apart.
//!
//! An automaton over bytes takes 15 KB for each `\pL`, and a repetition multiplies that. So each character outside
//! ASCII is replaced, in the pattern and in the text, by the first that is as long and is in the same classes.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Repetition};

/// Where characters of two, three and four bytes begin, and where the surrogates end.
const BOUNDS: [char; 4] = ['\u{80}', '\u{800}', '\u{e000}', '\u{10000}'];
const MAX_WORK: usize = 1_000_000;

type Ranges = Vec<(char, char)>;

#[derive(Clone, Debug)]
pub(super) struct Alphabet {
    /// The first character of each run, and the letter that stands for the run.
    runs: Vec<(char, char)>,
    letters: Vec<char>,
}

impl Alphabet {
    /// `None` if the pattern has too many different classes.
    pub fn of(tree: &Hir) -> Option<Self> {
        let mut classes = BTreeSet::new();
        collect(tree, &mut classes);
        let edges = classes.iter().flatten().flat_map(|(first, last)| [Some(*first), char::from_u32(*last as u32 + 1)]);
        let starts = Vec::from_iter(edges.flatten().filter(|c| !c.is_ascii()).chain(BOUNDS).collect::<BTreeSet<_>>());

        // Runs share a kind for as long as no class has one and not the other.
        let mut kinds: Vec<usize> = starts.iter().map(|start| start.len_utf8()).collect();
        let (mut last_kind, mut work) = (4, 0);
        for class in &classes {
            let mut split = HashMap::new();
            for (first, last) in class {
                let inside =
                    starts.partition_point(|start| start < first)..starts.partition_point(|start| start <= last);
                work += inside.len();
                (work <= MAX_WORK).then_some(())?;
                for kind in &mut kinds[inside] {
                    *kind = *split.entry(*kind).or_insert_with(|| {
                        last_kind += 1;
                        last_kind
                    });
                }
            }
        }
        crate::budget::spend(work).ok();
        let mut letters = HashMap::new();
        let runs = starts.iter().zip(kinds).map(|(start, kind)| (*start, *letters.entry(kind).or_insert(*start)));
        let runs = runs.collect();
        Some(Self { runs, letters: Vec::from_iter(letters.into_values().collect::<BTreeSet<_>>()) })
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.runs[..]) + size_of_val(&self.letters[..])
    }

    /// The pattern, with only ASCII and this alphabet's letters in its classes.
    pub fn narrow(&self, tree: &Hir) -> Hir {
        let each = |parts: &[Hir]| parts.iter().map(|part| self.narrow(part)).collect();
        match tree.kind() {
            HirKind::Class(Class::Unicode(class)) => {
                let ascii = class.iter().filter(|range| range.start().is_ascii());
                let ascii = ascii.map(|range| ClassUnicodeRange::new(range.start(), range.end().min('\x7f')));
                let letters = class.iter().flat_map(|range| {
                    let from = &self.letters[self.letters.partition_point(|letter| *letter < range.start())..];
                    from.iter().take_while(|letter| **letter <= range.end()).map(|c| ClassUnicodeRange::new(*c, *c))
                });
                Hir::class(Class::Unicode(ClassUnicode::new(ascii.chain(letters))))
            }
            HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
                Hir::repetition(Repetition { min: *min, max: *max, greedy: *greedy, sub: self.narrow(sub).into() })
            }
            HirKind::Capture(Capture { index, sub, .. }) => {
                Hir::capture(Capture { index: *index, name: None, sub: self.narrow(sub).into() })
            }
            HirKind::Concat(parts) => Hir::concat(each(parts)),
            HirKind::Alternation(parts) => Hir::alternation(each(parts)),
            HirKind::Empty | HirKind::Look(_) | HirKind::Literal(_) | HirKind::Class(_) => tree.clone(),
        }
    }

    /// The text in this alphabet. Every character keeps its position.
    pub fn spell<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text.is_ascii() {
            return text.into();
        }
        let run = |c: char| self.runs.partition_point(|(start, _)| *start <= c).checked_sub(1);
        text.chars().map(|c| run(c).map_or(c, |run| self.runs[run].1)).collect()
    }
}

fn collect(tree: &Hir, classes: &mut BTreeSet<Ranges>) {
    match tree.kind() {
        HirKind::Literal(literal) => {
            classes.extend(String::from_utf8_lossy(&literal.0).chars().filter(|c| !c.is_ascii()).map(|c| vec![(c, c)]));
        }
        HirKind::Class(Class::Unicode(class)) => {
            classes.insert(class.iter().map(|range| (range.start(), range.end())).collect());
        }
        other => other.subs().iter().for_each(|inner| collect(inner, classes)),
    }
}
