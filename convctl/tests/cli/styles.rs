//! Writes one manifest in a style drawn from a seed. Each key and scalar has a text before and after conversion.

use fastrand::Rng;

#[derive(Clone)]
pub enum Node {
    Number([i64; 2]),
    Text([&'static str; 2]),
    Mapping(Vec<([&'static str; 2], Node)>),
    List(Vec<Node>),
}

pub struct Style {
    rng: Rng,
    side: usize,
    step: usize,
    list_step: usize,
    is_json: bool,
    comments: usize,
    anchors: Vec<(usize, &'static str)>,
}

impl Style {
    /// The same seed gives the same style to either side.
    pub fn write(seed: u64, side: usize, root: &Node) -> String {
        let mut rng = Rng::with_seed(seed);
        let (step, is_json) = (rng.usize(2..=4), rng.u8(..8) == 0);
        let list_step = [0, step][rng.usize(..2)];
        let mut style = Self { rng, side, step, list_step, is_json, comments: 0, anchors: Vec::new() };
        let mut text = if is_json { style.flow(root, 0, seed.is_multiple_of(2)) + "\n" } else { style.block(root, 0) };
        if !is_json && style.rng.bool() {
            text = format!("# head\n---\nkind:   Other # stays\nlist: [ 1,2 ]\n--- # second\n{text}\n# foot\n...\n");
        }
        if style.rng.u8(..4) == 0 && !text.ends_with("second line\n") {
            text.pop();
        }
        if style.rng.u8(..3) == 0 {
            text = text.replace('\n', "\r\n");
        }
        if style.rng.u8(..5) == 0 { format!("\u{feff}{text}") } else { text }
    }

    /// It names the key that it must stay with.
    fn comment(&mut self, about: &str, one_in: u8) -> Option<String> {
        self.comments += 1;
        (self.rng.u8(..one_in) == 0 && !self.is_json).then(|| format!("# {} of {about}", self.comments))
    }

    fn beside(&mut self, about: &str) -> String {
        self.comment(about, 4).map(|it| " ".repeat(self.rng.usize(1..4)) + &it).unwrap_or_default()
    }

    fn above(&mut self, about: &str, column: usize) -> String {
        let blank = if self.rng.u8(..8) == 0 && !self.is_json { "\n" } else { "" };
        blank.to_owned() + &self.comment(about, 4).map(|it| format!("{:column$}{it}\n", "")).unwrap_or_default()
    }

    fn quoted(&mut self, text: &str, one_in: u8) -> String {
        match self.rng.u8(..one_in) {
            _ if self.is_json || text.contains(['\n', ',', '#']) => serde_json::to_string(text).expect("text is JSON"),
            0 => format!("\"{text}\""),
            1 => format!("'{text}'"),
            _ => text.to_owned(),
        }
    }

    fn scalar(&mut self, node: &Node) -> String {
        match node {
            Node::Number(numbers) => numbers[self.side].to_string(),
            Node::Text([old, new]) if old == new && old.starts_with("shared") && !self.is_json => {
                let known = self.anchors.iter().find(|(_, text)| text == old).map(|(name, _)| format!("*a{name}"));
                known.unwrap_or_else(|| {
                    self.anchors.push((self.comments, old));
                    format!("&a{} {old}", self.comments)
                })
            }
            Node::Text(texts) => self.quoted(texts[self.side], 4),
            Node::Mapping(_) => "{}".to_owned(),
            Node::List(_) => "[]".to_owned(),
        }
    }

    fn entries(node: &Node) -> Vec<(Option<[&'static str; 2]>, &Node)> {
        match node {
            Node::Mapping(entries) => entries.iter().map(|(key, value)| (Some(*key), value)).collect(),
            Node::List(items) => items.iter().map(|item| (None, item)).collect(),
            _ => Vec::new(),
        }
    }

    fn block(&mut self, node: &Node, column: usize) -> String {
        let mut text = String::new();
        for (key, value) in Self::entries(node) {
            let about = key.map_or("", |key| key[1]);
            let head = key.map_or("-".to_owned(), |key| self.quoted(key[self.side], 12) + ":");
            text += &(self.above(about, column) + &" ".repeat(column) + &head);
            let (choice, is_scalar) = (self.rng.u8(..8), Self::entries(value).is_empty());
            let rest = match value {
                Node::Text([lines, _]) if lines.contains('\n') && choice < 6 => {
                    let indented: Vec<_> = lines.lines().map(|it| " ".repeat(column + self.step) + it).collect();
                    format!(" |{}\n{}\n", self.beside(about), indented.join("\n"))
                }
                _ if is_scalar => {
                    " ".repeat(1 + usize::from(choice == 0)) + &self.scalar(value) + &self.beside(about) + "\n"
                }
                _ if choice < 2 => format!(" {}{}\n", self.flow(value, column, choice == 0), self.beside("")),
                _ if key.is_none() && choice < 7 => {
                    let body = self.block(value, column + 2);
                    let first = body.lines().next().unwrap_or_default().trim_start();
                    if first.is_empty() || first.starts_with('#') {
                        format!("\n{body}")
                    } else {
                        body[column + 1..].to_owned()
                    }
                }
                Node::List(_) if key.is_some() => {
                    self.beside(about) + "\n" + &self.block(value, column + self.list_step)
                }
                _ => self.beside(about) + "\n" + &self.block(value, column + self.step),
            };
            text += &rest;
        }
        text
    }

    fn flow(&mut self, node: &Node, column: usize, has_lines: bool) -> String {
        let entries = Self::entries(node);
        if entries.is_empty() {
            return self.scalar(node);
        }
        let [open, close] = if matches!(node, Node::List(_)) { ["[", "]"] } else { ["{", "}"] };
        let (pad, inner) = (["", " "][self.rng.usize(..2)], column + self.step);
        let (mut text, has_last_comma) = (open.to_owned(), has_lines && !self.is_json && self.rng.bool());
        for (position, (key, value)) in entries.iter().enumerate() {
            let about = key.map_or("", |key| key[1]);
            let lead = if has_lines {
                format!("\n{}{:inner$}", self.above(about, inner), "")
            } else {
                [pad, " "][position.min(1)].to_owned()
            };
            text += &lead;
            text.extend(key.map(|key| self.quoted(key[self.side], 12) + ": "));
            let stays_on_lines = has_lines && (self.is_json || self.rng.bool());
            text += &self.flow(value, inner, stays_on_lines);
            text += if position + 1 < entries.len() || has_last_comma { "," } else { "" };
            text.extend(has_lines.then(|| self.beside(if Self::entries(value).is_empty() { about } else { "" })));
        }
        let closing = if self.is_json { column } else { column + 1 };
        text + &if has_lines { format!("\n{:closing$}", "") } else { pad.to_owned() } + close
    }
}
