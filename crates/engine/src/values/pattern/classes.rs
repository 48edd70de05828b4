//! The parts of a pattern that stand for one character: escapes, named classes and brackets.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use super::TOO_LARGE;
use super::syntax::{Parsed, Parser};

/// In ranges of characters, of which `\pL` has about 700.
const MAX_WORK: usize = 200_000;
const CHARACTERS_FOLDED_PER_UNIT: usize = 50;

impl Parser<'_> {
    /// What follows a `[`.
    pub fn brackets(&mut self) -> Parsed<ClassUnicode> {
        let (is_negated, mut ranges, mut is_first) = (self.eat("^"), Vec::new(), true);
        while std::mem::take(&mut is_first) || !self.eat("]") {
            let class = if let Some(class) = self.posix_class()? {
                class
            } else if let Some(class) = self.escaped_class()? {
                class
            } else {
                let first = self.character()?;
                let last = if !self.rest.starts_with("-]") && self.eat("-") { self.character()? } else { first };
                (first <= last).then_some(()).ok_or("a range of characters ends before it begins")?;
                self.range(first, last)?
            };
            ranges.extend(class.iter());
        }
        Ok(negated_if(is_negated, ClassUnicode::new(ranges)))
    }

    /// Such as `[:alpha:]`.
    fn posix_class(&mut self) -> Parsed<Option<ClassUnicode>> {
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(None);
        };
        self.rest = rest;
        let plain = name.strip_prefix('^').unwrap_or(name);
        let is_name = !plain.is_empty() && plain.chars().all(|c| c.is_ascii_lowercase());
        // An unknown name would be read as nested brackets, which hold the colon.
        let class = is_name.then(|| look_up(&format!("[[:{plain}:]]"))).flatten();
        let has_colon = |class: &ClassUnicode| class.iter().any(|range| range.start() == ':' && range.end() == ':');
        let class = class.filter(|class| !has_colon(class)).ok_or("a [:class:] has an unknown name")?;
        Ok(Some(negated_if(plain != name, self.folded(class)?)))
    }

    /// Such as `\d` or `\p{Greek}`.
    pub fn escaped_class(&mut self) -> Parsed<Option<ClassUnicode>> {
        let letter = self.rest.strip_prefix('\\').and_then(|rest| rest.chars().next());
        let Some(letter) = letter.filter(|letter| "dDsSwWpP".contains(*letter)) else { return Ok(None) };
        self.rest = &self.rest[2..];
        let mut is_negated = letter.is_ascii_uppercase();
        let class = match letter.to_ascii_lowercase() {
            'd' => look_up("[0-9]"),
            's' => look_up(r"[\t\n\f\r ]"),
            'w' => look_up("[0-9A-Za-z_]"),
            _ => {
                let name = self.argument(1).ok_or(r"a \p has no name")?;
                is_negated ^= name.starts_with('^');
                match name.strip_prefix('^').unwrap_or(name) {
                    "Cs" | "Surrogate" => Some(ClassUnicode::empty()),
                    name => look_up(&format!(r"\p{{{name}}}")),
                }
            }
        };
        Ok(Some(negated_if(is_negated, self.folded(class.ok_or(r"a \p class has an unknown name")?)?)))
    }

    /// One character, plain or escaped. It may be a surrogate, which no text has.
    pub fn character(&mut self) -> Parsed<u32> {
        let first = self.next().ok_or("a [ is not closed")?;
        if first != '\\' {
            return Ok(first.into());
        }
        let digits = self.rest.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        // A single digit other than 0 would refer back to a group.
        if digits > 1 || self.rest.starts_with('0') {
            let (octal, rest) = self.rest.split_at(digits);
            self.rest = rest;
            return u32::from_str_radix(octal, 8).map_err(|_| UNKNOWN_ESCAPE);
        }
        let hexadecimal = |digits: &str| {
            let code = u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'));
            code.filter(|code| *code <= u32::from(char::MAX))
        };
        match self.next().ok_or(UNKNOWN_ESCAPE)? {
            'x' => self.argument(2).and_then(hexadecimal),
            'u' => self.argument(4).and_then(hexadecimal),
            'U' => self.argument(8).and_then(hexadecimal),
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => Some(c.into()),
            // These stand for the codes from 7 on.
            c => (7..).zip(['a', '-', 't', 'n', 'v', 'f', 'r']).find(|(_, name)| *name == c).map(|(code, _)| code),
        }
        .ok_or(UNKNOWN_ESCAPE)
    }

    pub fn range(&mut self, first: u32, last: u32) -> Parsed<ClassUnicode> {
        let (first, last) = (char::from_u32(first).unwrap_or('\u{e000}'), char::from_u32(last).unwrap_or('\u{d7ff}'));
        self.folded(ClassUnicode::new((first <= last).then(|| ClassUnicodeRange::new(first, last))))
    }

    fn folded(&mut self, mut class: ClassUnicode) -> Parsed<ClassUnicode> {
        let folded = class.iter().filter(|_| self.flags.has('i')).map(ClassUnicodeRange::len).sum::<usize>();
        let work = class.ranges().len() + folded / CHARACTERS_FOLDED_PER_UNIT;
        self.work += work;
        crate::budget::spend(work).ok().filter(|()| self.work <= MAX_WORK).ok_or(TOO_LARGE)?;
        if folded > 0 {
            class.case_fold_simple();
        }
        Ok(class)
    }
}

const UNKNOWN_ESCAPE: &str = "a backslash is followed by nothing that RE2 knows";

fn negated_if(is_negated: bool, mut class: ClassUnicode) -> ClassUnicode {
    if is_negated {
        class.negate();
    }
    class
}

/// A class in the `regex-syntax` crate's own spelling, for the sake of its tables.
fn look_up(spelling: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(spelling).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => {
            Some(ClassUnicode::new(str::from_utf8(&only.0).ok()?.chars().map(|c| ClassUnicodeRange::new(c, c))))
        }
        _ => None,
    }
}
