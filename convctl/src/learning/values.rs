//! Finds the simplest strategy that turns one field's values into another's.

use std::collections::BTreeSet;

use conversion_engine::language::{
    Duration, DurationUnit, Fraction, ItemMetadata, ListItem, NumericScale, Quantity, QuantityUnit, Reference,
    Serialization, TypeCoerce,
};
use conversion_engine::schema::Kind;
use conversion_engine::{Path, Rule, Side, duration_seconds, quantity_value};
use serde_json::{Map, Number, Value};

use super::columns::{Column, Columns, INDEX};
use super::link::{Link, Role};
use super::tables;
use crate::agreement::spelling::{is_zero, mean_the_same};
use crate::compare::values_at;
use crate::inference::Both;
use crate::leaves;

/// So many conversions rule out that a boolean or an enum matches another by chance.
pub const ENOUGH: usize = 10;
const DURATION_UNITS: [(DurationUnit, f64); 6] = [
    (DurationUnit::Seconds, 1.0),
    (DurationUnit::Milliseconds, 1e-3),
    (DurationUnit::Nanoseconds, 1e-9),
    (DurationUnit::Minutes, 60.0),
    (DurationUnit::Hours, 3600.0),
    (DurationUnit::Days, 86400.0),
];
const QUANTITY_UNITS: [(QuantityUnit, f64); 6] = [
    (QuantityUnit::Ones, 1.0),
    (QuantityUnit::Thousandths, 1e-3),
    (QuantityUnit::Ki, 1024.0),
    (QuantityUnit::Mi, 1_048_576.0),
    (QuantityUnit::Gi, 1_073_741_824.0),
    (QuantityUnit::Ti, 1_099_511_627_776.0),
];

/// A field that the reference was given, and one that it gave, in some of the conversions.
#[derive(Clone, Copy)]
pub struct Trial<'t> {
    pub columns: &'t Columns<'t>,
    pub from: usize,
    pub paths: Both<&'t Path>,
    pub rows: &'t [usize],
}

/// What the reference gives for a field: a value, or none.
pub type Given<'v> = Option<&'v Value>;

pub struct Fit {
    pub link: Link,
    /// The conversions in which the source had a value and the destination lacked it.
    pub misses: usize,
}

impl Trial<'_> {
    pub fn cells(&self) -> Both<&Column> {
        [self.columns.column(self.from, self.paths[0]), self.columns.column(1 - self.from, self.paths[1])]
    }

    /// The one with the fewest misses, of those that hold for enough values not to be chance.
    pub fn best(&self) -> Option<Fit> {
        let mut best: Option<Fit> = None;
        let strategies: [fn(&Self) -> Option<Fit>; 6] =
            [Self::unchanged, Self::coerced, Self::scaled, Self::with_unit, Self::reference, |it| tables::fit(it)];
        for fit in strategies.into_iter().filter_map(|strategy| strategy(self)) {
            if best.as_ref().is_none_or(|best| fit.misses < best.misses) {
                best = Some(fit);
            }
            if best.as_ref().is_some_and(|best| best.misses == 0) {
                break;
            }
        }
        let Fit { mut link, misses } = best?;
        // False may be said otherwise than true is, and only a table can follow that.
        if self.kinds()[0] == Kind::Boolean && link.role == Role::Change {
            link.rules.extend(
                tables::fit(self)
                    .into_iter()
                    .flat_map(|fit| fit.link.rules)
                    .filter(|rule| !link.rules.contains(rule))
                    .collect::<Vec<_>>(),
            );
        }
        let seen = link.seen;
        Some(Fit { link: Link { seen, ..self.in_other_place(link)? }.turned(self.from), misses })
    }

    /// A field of one item, or a label for each item, is no counterpart of a plain field.
    fn in_other_place(&self, link: Link) -> Option<Link> {
        let [source, destination] = self.paths;
        if destination.last().is_some_and(|key| key.ends_with(INDEX)) {
            let is_text = self.columns.schema(self.from, source).kind == Kind::String;
            let serialization = if is_text { Serialization::String } else { Serialization::Json };
            return item_metadata([source, destination], None, Some(serialization));
        }
        let ([], [list]) = (&leaves::containers(source)[..], &leaves::containers(destination)[..]) else {
            return Some(link);
        };
        if link.role != Role::Move
            || destination.len() != list.len() + 2
            || !self.columns.gives_several(1 - self.from, list)
        {
            return Some(link);
        }
        let (key, mut marks) = (destination.last()?, None::<Map<String, Value>>);
        for row in self.rows {
            let Some(value) = self.cells()[0][*row].first().filter(|it| !is_zero(it)) else { continue };
            let items = values_at(&self.columns.observations[*row].objects[1 - self.from], &list.each());
            let item = items.into_iter().find(|(_, item)| item[key] == *value)?.1.as_object()?;
            marks
                .get_or_insert_with(|| item.clone())
                .retain(|name, mark| name != key && item.get(name) == Some(mark) && !is_zero(mark));
        }
        let rule = ListItem::builder().hub_path(source.to_string()).spoke_path(list.to_string()).list_on(Side::Spoke);
        let rule = rule.marks(marks.filter(|it| !it.is_empty())?).value_key(key).build();
        Some(Link::new(Role::Item, [source, list], [rule]))
    }

    /// `None` unless each source value has a destination value that `holds`, often enough.
    fn count(&self, link: impl FnOnce() -> Link, holds: impl Fn(&Value, &Value) -> bool) -> Option<Fit> {
        let [sources, destinations] = self.cells();
        let (mut hits, mut misses, mut distinct, mut is_alone) = (0, 0, BTreeSet::new(), true);
        for &row in self.rows {
            let mut given = sources[row].iter().filter(|it| !is_zero(it)).peekable();
            match given.peek().copied() {
                None if destinations[row].iter().all(is_zero) => {
                    distinct.extend(sources[row].first().map(Value::to_string));
                }
                None => is_alone = false,
                Some(first) if given.all(|one| destinations[row].iter().any(|other| holds(one, other))) => {
                    hits += 1;
                    distinct.extend((distinct.len() < ENOUGH).then(|| first.to_string()));
                }
                Some(_) => misses += 1,
            }
            if hits == 0 && misses > 4 * ENOUGH {
                return None;
            }
        }
        let schema = self.columns.schema(self.from, self.paths[0]);
        let has_few_values = schema.kind == Kind::Boolean || !schema.enumeration.is_empty();
        let is_telling = match (has_few_values, schema.kind == Kind::Boolean) {
            _ if self.paths[0] == self.paths[1] && misses == 0 => true,
            (_, true) => is_alone && hits >= ENOUGH / 2 && self.rows.len() >= ENOUGH,
            (true, _) => is_alone && misses == 0 || distinct.len() > 1 && hits >= ENOUGH && (is_alone || misses == 0),
            _ => is_alone && misses == 0 || distinct.len() > 2,
        };
        (hits > 0 && is_telling).then(|| Fit { link: Link { seen: hits, ..link() }, misses })
    }

    fn texts(&self) -> Both<String> {
        self.paths.map(ToString::to_string)
    }

    fn kinds(&self) -> Both<Kind> {
        [self.columns.schema(self.from, self.paths[0]).kind, self.columns.schema(1 - self.from, self.paths[1]).kind]
    }

    pub fn unchanged(&self) -> Option<Fit> {
        let [one, other] = self.kinds();
        let link = || {
            let mut link = Link::new(Role::Move, self.paths, [Link::rename(self.paths)]);
            link.rules.extend(self.coercions().into_iter().filter(|_| one != other));
            link
        };
        let is_same_type =
            one == other || one.holds(other) && one != Kind::Number || other.holds(one) && other != Kind::Number;
        is_same_type
            .then(|| self.count(link, |one, other| !other.is_null() && mean_the_same(Some(one), Some(other))))?
    }

    fn coercions(&self) -> Vec<Rule> {
        let [hub, spoke] = self.texts();
        let rule = |fraction| {
            if hub == spoke {
                TypeCoerce::builder().path(&hub).on_fractional_integer(fraction).build().into()
            } else {
                TypeCoerce::builder().hub_path(&hub).spoke_path(&spoke).on_fractional_integer(fraction).build().into()
            }
        };
        [Fraction::Error, Fraction::Truncate, Fraction::Round, Fraction::Error].map(rule).into()
    }

    fn coerced(&self) -> Option<Fit> {
        let ([one, other], link) = (self.kinds(), || Link::new(Role::Change, self.paths, self.coercions()));
        let link = || Link { may_round: true, divisor: Some(1.0), ..link() };
        (one != other && one.is_scalar() && other.is_scalar())
            .then(|| self.count(link, |one, other| text(one) == text(other)))?
    }

    /// The first few rows in which each has one value that is not zero.
    fn examples(&self) -> impl Iterator<Item = Both<&Value>> {
        let [sources, destinations] = self.cells();
        let alone = |row: &usize| match (&sources[*row][..], &destinations[*row][..]) {
            ([one], [other]) if !is_zero(one) && !is_zero(other) => Some([one, other]),
            _ => None,
        };
        self.rows.iter().filter_map(alone).take(3).collect::<Vec<_>>().into_iter()
    }

    /// Tried only from the side with the larger unit, where nothing is rounded.
    fn scaled(&self) -> Option<Fit> {
        self.examples().find_map(|[one, other]| {
            let factor: f64 = format!("{:.9e}", other.as_f64()? / one.as_f64()?).parse().ok()?;
            let written = Some(factor)
                .filter(|it| it.abs() > 1.0 || *it < 0.0)
                .and_then(|it| it.to_string().parse::<Number>().ok())?;
            let [hub, spoke] = self.texts();
            let rule = |fraction| {
                let rule = NumericScale::builder().hub_path(&spoke).spoke_path(&hub).factor(written.clone());
                Rule::from(rule.maybe_on_fraction(fraction).build()).mirrored(&str::to_owned)
            };
            let rules = || [None, Some(Fraction::Truncate)].into_iter().filter_map(rule);
            let link = || Link { divisor: Some(factor), ..Link::new(Role::Change, self.paths, rules()) };
            let holds = |one: &Value, other: &Value| {
                one.as_f64().zip(other.as_f64()).is_some_and(|(one, other)| is_near(one * factor, other))
            };
            self.count(link, holds).filter(|fit| fit.link.seen > 1)
        })
    }

    /// Tried only from the side with the integer, where nothing is rounded.
    fn with_unit(&self) -> Option<Fit> {
        let ([hub, spoke], [one, _]) = (self.texts(), self.kinds());
        let fit = |read: fn(&str) -> Option<f64>, size: f64, rules: &dyn Fn() -> Vec<Rule>| {
            let holds = |one: &Value, other: &Value| {
                one.as_f64().zip(read(&text(other))).is_some_and(|(one, other)| is_near(one * size, other))
            };
            let link = || Link { may_round: true, divisor: Some(size), ..Link::new(Role::Change, self.paths, rules()) };
            (one == Kind::Integer && self.examples().any(|[one, other]| other.is_string() && holds(one, other)))
                .then(|| self.count(link, holds))?
        };
        let is_binary =
            || self.cells()[1].iter().flatten().any(|it| it.as_str().is_some_and(|text| text.ends_with('i')));
        let quantity = QUANTITY_UNITS.into_iter().filter_map(|(unit, size)| {
            let rule = |fraction| {
                let unit = if unit == QuantityUnit::Ones && is_binary() { QuantityUnit::Bytes } else { unit };
                Quantity::builder().hub_path(&hub).spoke_path(&spoke).unit(unit).on_fraction(fraction).build().into()
            };
            fit(quantity_value, size, &|| {
                [Fraction::Error, Fraction::Truncate, Fraction::Round, Fraction::Error].map(rule).into()
            })
        });
        let duration = DURATION_UNITS.into_iter().filter_map(|(unit, size)| {
            let rule = |(fraction, clamp)| {
                let rule = Duration::builder().hub_path(&hub).spoke_path(&spoke).unit(unit);
                rule.on_fractional_seconds(fraction).clamp(clamp).build().into()
            };
            let rounding = [Fraction::Truncate, Fraction::Round, Fraction::Error].map(|it| [(it, false), (it, true)]);
            fit(duration_seconds, size, &|| {
                [(Fraction::Error, false)].into_iter().chain(rounding.concat()).map(rule).collect()
            })
        });
        quantity.chain(duration).min_by_key(|fit| fit.misses)
    }

    /// The strategy knows its fields by their names, so here alone names count.
    fn reference(&self) -> Option<Fit> {
        let [source, destination] = self.paths.map(|path| path.last().map(String::as_str));
        if source != Some("apiVersion") || !matches!(destination, Some("group" | "apiGroup")) {
            return None;
        }
        let link = || {
            let [given, groups] = self.cells();
            let mut versions = std::collections::BTreeMap::new();
            let back = self.columns.rows(1 - self.from);
            let made = back.iter().filter_map(|row| {
                Some((groups[*row].first()?.as_str()?, given[*row].first()?.as_str()?.rsplit('/').next()?))
            });
            versions.extend(made.map(|(group, version)| (group.to_owned(), version.to_owned())));
            let usual = versions
                .iter()
                .find(|(group, _)| crate::generated::is_word(group.split('.').next().unwrap_or_default()));
            if let Some(usual) = usual.map(|(_, version)| version.clone()) {
                versions.retain(|_, version| *version != usual);
                versions.insert("*".to_owned(), usual);
            }
            let objects = self.paths.map(leaves::parent);
            let [hub, spoke] = objects.each_ref().map(ToString::to_string);
            let rule = Reference::builder().hub_path(hub).spoke_path(spoke).versions(versions).build();
            Link {
                fields: self.paths.map(|path| vec![path.clone()]),
                ..Link::new(Role::Reference, objects.each_ref(), [rule])
            }
        };
        self.count(link, |one, other| {
            one.as_str().and_then(|it| it.split_once('/')).is_some_and(|(group, _)| *other == group)
        })
    }
}

/// For a field of a list's items, and a label or an annotation whose key ends in the item's position.
pub fn item_metadata(
    [field, slot]: Both<&Path>,
    separator: Option<&str>,
    serialization: Option<Serialization>,
) -> Option<Link> {
    let [_, map, key] = &slot[..] else { return None };
    let rule = ItemMetadata::builder().path(field.to_string()).exists_on(Side::Hub).maybe_separator(separator);
    let rule = rule.maybe_serialization(serialization).maybe_label((map == "labels").then_some(key));
    let rule = rule.maybe_annotation((map == "annotations").then_some(key)).build();
    Some(Link { fields: [vec![field.clone()], vec![slot.clone()]], ..Link::new(Role::Change, [slot, slot], [rule]) })
}

fn is_near(one: f64, other: f64) -> bool {
    (one - other).abs() <= one.abs() * 1e-9
}

/// A scalar as Go would print it.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
