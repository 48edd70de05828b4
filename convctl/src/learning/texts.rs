//! Finds text that the reference makes of several values: a document, a joined list, or parts with separators.

use std::collections::BTreeMap;

use conversion_engine::language::{EmbeddedDocument, FieldsToScalar, Format, ListJoin, Omit};
use conversion_engine::schema::Kind;
use conversion_engine::{Path, Side};
use serde_json::Value;

use super::columns::{Column, Columns, INDEX};
use super::link::{Link, Role};
use super::values::{item_metadata, text};
use crate::agreement::spelling::{document, is_zero, mean_the_same};
use crate::compare::values_at;
use crate::leaves;

/// Shorter text is inside other text by chance.
const MIN_PART: usize = 3;

/// A field that the reference gives, and the conversions in which it has one text.
struct Whole<'w> {
    columns: &'w Columns<'w>,
    from: usize,
    path: &'w Path,
    texts: Vec<(usize, &'w str)>,
}

/// What is written where a part is absent.
#[derive(PartialEq)]
enum Absence {
    Unknown,
    /// Neither it nor the separator beside it.
    Nothing,
    Text(String),
}

/// The link that explains `destination` by `sources`, and any Omit that it needs.
pub fn links(columns: &Columns<'_>, from: usize, sources: &[&Path], destination: &Path) -> Vec<Link> {
    let column = columns.column(1 - from, destination);
    let text_in =
        |row: usize| if let [Value::String(text)] = &column[row][..] { Some((row, text.as_str())) } else { None };
    let texts = columns.rows(from).into_iter().filter_map(text_in).filter(|(_, text)| !text.is_empty()).collect();
    let whole = Whole { columns, from, path: destination, texts };
    let parts: Vec<&Path> =
        sources.iter().copied().filter(|source| whole.contains(columns.column(from, source))).collect();
    let found = (!parts.is_empty()).then(|| {
        whole
            .document(&parts)
            .or_else(|| whole.joined_list(&parts))
            .map(|link| vec![link])
            .or_else(|| whole.joined_parts(&parts))
    });
    found.flatten().into_iter().flatten().map(|link| Link { seen: whole.texts.len(), ..link }.turned(from)).collect()
}

impl Whole<'_> {
    fn contains(&self, source: &Column) -> bool {
        let (mut is_inside, mut is_telling) = (false, false);
        for (row, whole) in &self.texts {
            for part in source[*row].iter().filter(|it| !is_zero(it) && !it.is_object()).map(text) {
                if !whole.contains(&part) {
                    return false;
                }
                (is_inside, is_telling) = (is_inside || part.len() < whole.len(), is_telling || part.len() >= MIN_PART);
            }
        }
        is_inside && (is_telling || self.texts.len() > 50)
    }

    fn document(&self, parts: &[&Path]) -> Option<Link> {
        let shared = (0..=parts[0].len())
            .take_while(|end| parts.iter().all(|part| part.starts_with(&parts[0][..*end])))
            .last()?;
        let is_json = self.texts.iter().all(|(_, text)| serde_json::from_str::<Value>(text).is_ok());
        let read = |text: &str| if is_json { serde_json::from_str(text).ok() } else { document(text) };
        let holds = |path: &Path| {
            let matches = |(row, text): &&(usize, &str)| {
                let found = values_at(&self.columns.observations[*row].objects[self.from], path);
                found.first().is_some_and(|(_, value)| mean_the_same(Some(value), read(text).as_ref()))
            };
            leaves::containers(path).len() == leaves::containers(self.path).len()
                && self.texts.iter().take(20).filter(matches).count() * 2 >= self.texts.len().min(20)
        };
        let path = (1..=shared).rev().map(|end| parts[0][..end].iter().collect()).find(holds)?;
        let rule = EmbeddedDocument::builder().hub_path(path.to_string()).spoke_path(self.path.to_string());
        Some(Link::new(
            Role::Change,
            [&path, self.path],
            [rule.format(if is_json { Format::Json } else { Format::Yaml }).build()],
        ))
    }

    fn joined_list(&self, parts: &[&Path]) -> Option<Link> {
        let [part] = parts else { return None };
        let list = Some(leaves::parent(part)).filter(|list| list.each() == **part)?;
        let items = self.columns.column(self.from, part);
        let separator = self.texts.iter().find_map(|(row, whole)| {
            let [first, second, ..] = &items[*row][..] else { return None };
            Some(whole.strip_prefix(&text(first))?.split_once(&text(second))?.0).filter(|it| !it.is_empty())
        })?;
        if self.path.last()?.ends_with(INDEX) {
            return item_metadata([&list, self.path], Some(separator), None);
        }
        let rule =
            ListJoin::builder().hub_path(list.to_string()).spoke_path(self.path.to_string()).separator(separator);
        Some(Link::new(Role::Change, [&list, self.path], [rule.build()]))
    }

    fn joined_parts(&self, parts: &[&Path]) -> Option<Vec<Link>> {
        let scope = leaves::scope(parts[0]);
        // A group with a version after it is a Reference.
        let is_group = matches!(parts, [only] if only.last().is_some_and(|key| key == "group" || key == "apiGroup"));
        if is_group && self.path.last()? == "apiVersion"
            || parts.iter().any(|part| leaves::scope(part) != scope || leaves::is_key(part))
        {
            return None;
        }
        let value = |part: &Path, row: usize| {
            self.columns.column(self.from, part)[row].first().filter(|it| !is_zero(it)).map(text)
        };
        // The order of the parts and the text between them, as most conversions show it.
        let mut layouts = BTreeMap::<(Vec<&Path>, Vec<&str>), usize>::new();
        for (row, whole) in &self.texts {
            let Some(values) = parts.iter().map(|part| value(part, *row)).collect::<Option<Vec<_>>>() else { continue };
            let mut placed: Vec<_> = parts.iter().zip(&values).collect();
            placed.sort_by_key(|(_, value)| whole.find(*value));
            let mut rest = *whole;
            let before =
                placed.iter().map(|(_, value)| rest.split_once(*value).map(|(before, after)| (before, rest = after).0));
            if let Some(mut between) = before.collect::<Option<Vec<_>>>() {
                between.push(rest);
                *layouts.entry((placed.iter().map(|it| *it.0).collect(), between)).or_default() += 1;
            }
        }
        let all: usize = layouts.values().sum();
        let ((parts, between), _) =
            layouts.into_iter().max_by_key(|it| it.1).filter(|(_, count)| count * 2 > all && *count > 1)?;
        if between[1..parts.len()].contains(&"") {
            return None;
        }
        let absence = |position: usize| {
            let found =
                self.texts.iter().filter(|(row, _)| value(parts[position], *row).is_none()).find_map(|(row, whole)| {
                    let piece = |at: usize| Some(format!("{}{}", between[at], value(parts[at], *row)?));
                    let before = (0..position).map(piece).collect::<Option<String>>()?;
                    let after =
                        (position + 1..parts.len()).map(piece).collect::<Option<String>>()? + between[parts.len()];
                    let bare = if position == 0 {
                        format!("{}{}", between[0], &after[between[1].len()..])
                    } else {
                        format!("{before}{after}")
                    };
                    let middle = whole
                        .strip_prefix(&format!("{before}{}", between[position]))
                        .and_then(|it| it.strip_suffix(&after));
                    if *whole == bare { Some(Absence::Nothing) } else { middle.map(|it| Absence::Text(it.to_owned())) }
                });
            found.filter(|_| parts.len() > 1).unwrap_or(Absence::Unknown)
        };
        Some(self.parts_links(&parts, &between, &(0..parts.len()).map(absence).collect::<Vec<_>>()))
    }

    fn parts_links(&self, parts: &[&Path], between: &[&str], absences: &[Absence]) -> Vec<Link> {
        let separators: String = between[1..parts.len()]
            .iter()
            .filter_map(|it| it.chars().find(|c| !c.is_alphanumeric()))
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect();
        let class = if separators.is_empty() { ".".to_owned() } else { format!("[^{}]", escape(&separators)) };
        let (mut pattern, mut template, mut fields) =
            (format!("^{}", escape(between[0])), literal(between[0]), BTreeMap::new());
        let mut omits = Vec::new();
        for (position, (part, absence)) in parts.iter().zip(absences).enumerate() {
            let name = part.last().filter(|it| {
                it.starts_with(char::is_alphabetic)
                    && it.chars().all(|c| c.is_ascii_alphanumeric())
                    && !fields.contains_key(*it)
            });
            let name = name.cloned().unwrap_or_else(|| format!("part{position}"));
            let is_integer = self.columns.schema(self.from, part).kind == Kind::Integer;
            let group = format!("(?P<{name}>{})", if is_integer { r"-?\d+".to_owned() } else { format!("{class}+") });
            // An optional first part takes the separator after it, and any other the one before.
            let leads = absences[0] == Absence::Nothing;
            let before = if position == 0 || position == 1 && leads { "" } else { between[position] };
            let after = if position == 0 && leads { between[1] } else { "" };
            if absence == &Absence::Nothing {
                pattern.extend(["(?:", &escape(before), &group, &escape(after), ")?"]);
                template.extend([
                    r#"{{with index . ""#,
                    &name,
                    r#""}}"#,
                    &literal(before),
                    "{{.}}",
                    &literal(after),
                    "{{end}}",
                ]);
            } else {
                pattern.extend([
                    &*escape(before),
                    &group,
                    if *absence == Absence::Text(String::new()) { "?" } else { "" },
                ]);
                template.extend([&literal(before), "{{.", &name, "}}"]);
            }
            if let Absence::Text(value) = absence
                && !value.is_empty()
            {
                let value =
                    value.parse::<i64>().ok().filter(|_| is_integer).map_or_else(|| Value::from(&**value), Value::from);
                let rule = Omit::builder().paths(vec![part.to_string()]).exists_on(Side::Hub).value(value).build();
                omits.push(Link::new(Role::Literal, [part, self.path], [rule]));
            }
            fields.insert(name, part.to_string());
        }
        let end = between[parts.len()];
        let rule = FieldsToScalar::builder().hub_fields(fields).spoke_path(self.path.to_string());
        let rule = rule.pattern(format!("{pattern}{}$", escape(end))).join_template(template + &literal(end)).build();
        let fields = [parts.iter().copied().cloned().collect(), vec![self.path.clone()]];
        [Link { fields, ..Link::new(Role::Change, [parts[0], self.path], [rule]) }].into_iter().chain(omits).collect()
    }
}

fn escape(text: &str) -> String {
    regex_syntax::escape(text)
}

/// Text that a Go template writes as it is.
fn literal(text: &str) -> String {
    text.replace('{', r#"{{"{"}}"#)
}
