//! Reads Go's syntax into the tree that the `regex` crates run. Their own syntax reads many patterns differently.
//!
//! It also takes what the first release took and Go does not: `\u`, the flags `x` and `u`, and any repetition.

use regex_syntax::hir::{Capture, Class, Dot, Hir, Look, Repetition};

const MAX_NESTING: usize = 250;
const FLAGS: &str = "imsUxu";

pub(super) type Parsed<T> = Result<T, &'static str>;

/// A bit for each of [`FLAGS`].
#[derive(Clone, Copy, Default)]
pub(super) struct Flags(u8);

impl Flags {
    pub fn has(self, flag: char) -> bool {
        FLAGS.find(flag).is_some_and(|bit| self.0 >> bit & 1 == 1)
    }
}

#[derive(Default)]
pub(super) struct Parser<'p> {
    pub rest: &'p str,
    pub flags: Flags,
    pub work: usize,
    last_group: u32,
    names: Vec<(String, usize)>,
}

/// A tree, and how deep it is.
type Part = (Hir, usize);

/// The tree, and the number of each named group.
pub(super) fn parse(pattern: &str) -> Parsed<(Hir, Vec<(String, usize)>)> {
    let mut parser = Parser { rest: pattern, ..Parser::default() };
    let (tree, _) = parser.alternatives(0)?;
    if parser.rest.is_empty() { Ok((tree, parser.names)) } else { Err("a ) closes nothing") }
}

fn deeper(depth: usize) -> Parsed<usize> {
    (depth < MAX_NESTING).then_some(depth + 1).ok_or("it nests too deeply")
}

impl<'p> Parser<'p> {
    /// Up to the end of the pattern, or of the group.
    fn alternatives(&mut self, nesting: usize) -> Parsed<Part> {
        let (mut alternatives, mut depth) = (Vec::new(), 0);
        loop {
            let mut parts = Vec::new();
            while !self.rest.is_empty() && !self.rest.starts_with(['|', ')']) {
                self.extend(&mut parts, nesting)?;
            }
            depth = parts.iter().map(|part| part.1).fold(depth, usize::max);
            alternatives.push(Hir::concat(parts.into_iter().map(|part| part.0).collect()));
            if !self.eat("|") {
                return Ok((Hir::alternation(alternatives), depth));
            }
        }
    }

    fn extend(&mut self, parts: &mut Vec<Part>, nesting: usize) -> Parsed<()> {
        if self.flags.has('x') && self.rest.starts_with(|c: char| c.is_whitespace() || c == '#') {
            let after_comment = self.rest.strip_prefix('#').map(|rest| rest.trim_start_matches(|c| c != '\n'));
            self.rest = after_comment.unwrap_or(self.rest).trim_start();
        } else if let Some((min, max)) = self.repetition() {
            let (repeated, depth) = parts.pop().ok_or("a repetition has nothing to repeat")?;
            max.is_none_or(|max| min <= max).then_some(()).ok_or("a repetition has its bounds reversed")?;
            let greedy = self.eat("?") == self.flags.has('U');
            parts.push((Hir::repetition(Repetition { min, max, greedy, sub: repeated.into() }), deeper(depth)?));
        } else if self.eat("(") {
            parts.extend(self.group(deeper(nesting)?)?);
        } else if self.eat(r"\Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            self.rest = rest;
            for c in quoted.chars().map(u32::from) {
                parts.push((Hir::class(Class::Unicode(self.range(c, c)?)), 0));
            }
        } else {
            parts.push((self.atom()?, 0));
        }
        Ok(())
    }

    fn atom(&mut self) -> Parsed<Hir> {
        let by_line = |line: Look, text: Look| if self.flags.has('m') { line } else { text };
        let looks = [
            ("^", by_line(Look::StartLF, Look::Start)),
            ("$", by_line(Look::EndLF, Look::End)),
            (r"\A", Look::Start),
            (r"\z", Look::End),
            (r"\b", Look::WordAscii),
            (r"\B", Look::WordAsciiNegate),
        ];
        if let Some((_, look)) = looks.into_iter().find(|(spelling, _)| self.eat(spelling)) {
            return Ok(Hir::look(look));
        }
        if self.eat(".") {
            return Ok(Hir::dot(if self.flags.has('s') { Dot::AnyChar } else { Dot::AnyCharExceptLF }));
        }
        let class = if self.eat("[") {
            self.brackets()?
        } else if let Some(class) = self.escaped_class()? {
            class
        } else {
            let c = self.character()?;
            self.range(c, c)?
        };
        Ok(Hir::class(Class::Unicode(class)))
    }

    /// The least and the most. A `{` that opens no well-formed count is a plain character.
    fn repetition(&mut self) -> Option<(u32, Option<u32>)> {
        let signs = [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))];
        if let Some((_, bounds)) = signs.into_iter().find(|(sign, _)| self.eat(sign)) {
            return Some(bounds);
        }
        let inside = self.rest.strip_prefix('{')?;
        let (counts, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',')?);
        let count = |digits: &str| {
            let is_plain = digits == "0" || (digits.starts_with(|c| c != '0') && !digits.contains(','));
            is_plain.then(|| digits.parse().unwrap_or(u32::MAX))
        };
        let bounds = match counts.split_once(',').unwrap_or((counts, counts)) {
            (min, "") => (count(min)?, None),
            (min, max) => (count(min)?, Some(count(max)?)),
        };
        self.rest = rest.strip_prefix('}')?;
        Some(bounds)
    }

    /// What follows a `(`. `None` if it only sets flags, which then hold to the end of the group around it.
    fn group(&mut self, nesting: usize) -> Parsed<Option<Part>> {
        let (outer, mut index) = (self.flags, Some(self.last_group + 1));
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let named = self.rest.split_once('>').filter(|(name, _)| is_name(name));
            let (name, rest) = named.ok_or("a group's name must be letters, digits and _")?;
            self.names.push((name.to_owned(), self.last_group as usize + 1));
            self.rest = rest;
        } else if self.eat("?") {
            index = None;
            if self.set_flags().ok_or("a (? is followed by nothing that RE2 knows")? == ')' {
                return Ok(None);
            }
        }
        self.last_group = index.unwrap_or(self.last_group);
        let (mut tree, depth) = self.alternatives(nesting)?;
        self.eat(")").then_some(()).ok_or("a ( is not closed")?;
        self.flags = outer;
        if let Some(index) = index {
            tree = Hir::capture(Capture { index, name: None, sub: tree.into() });
        }
        Ok(Some((tree, deeper(depth)?)))
    }

    /// Returns the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Option<char> {
        let (flags, rest) = self.rest.split_at(self.rest.find([':', ')'])?);
        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
        let bits = |flags: &str| flags.chars().try_fold(0, |bits, flag| Some(bits | 1 << FLAGS.find(flag)?));
        (self.flags, self.rest) = (Flags((self.flags.0 | bits(on)?) & !bits(off)?), rest);
        self.next().filter(|_| !flags.ends_with('-'))
    }

    /// What an escape takes: text in braces, or else this many characters.
    pub fn argument(&mut self, length: usize) -> Option<&'p str> {
        let (argument, rest) = match self.rest.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => self.rest.split_at_checked(length)?,
        };
        self.rest = rest;
        Some(argument)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    pub fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }
}
