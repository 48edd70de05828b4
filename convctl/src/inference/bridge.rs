//! Chooses the strategy that converts between two fields, given that they mean the same.

use conversion_engine::Rule;
use conversion_engine::language::{
    ArrayToMapByKey, Duration, DurationUnit, EmbeddedDocument, FieldRename, ForEach, ListJoin, NumericScale,
    ObjectToScalar, Quantity, QuantityUnit, Reference, SingletonArrayToObject, TypeCoerce,
};
use conversion_engine::schema::{Kind, ListType};
use serde_json::Value;

use super::field::Field;
use super::names::{Words, has_plural};
use super::units::{self, Unit};
use super::{Both, enums};

/// The builder of a block that has `hubPath` and `spokePath`, with those left for later.
macro_rules! unplaced {
    ($block:ty) => {
        <$block>::builder().hub_path(".").spoke_path(".")
    };
}

pub(super) struct Bridge<'s> {
    /// The rule without its nested rules, and with `.` for each path.
    pub template: Rule,
    /// What the schemas leave open about the strategy or its parameters. The rule is then only offered.
    pub doubt: Option<&'static str>,
    /// What a reader should know of a rule that is not in doubt.
    pub remark: Option<&'static str>,
    /// The values at which nested rules start.
    pub contents: Option<Both<Field<'s>>>,
    /// The keys of those values that the strategy itself deals with.
    pub handled_keys: Vec<String>,
}

impl<'s> Bridge<'s> {
    pub fn between(fields: &Both<Field<'s>>) -> Option<Self> {
        let [hub, spoke] = fields;
        if fields.iter().all(is_scalar) {
            between_scalars(fields)
        } else if hub.is_record() && spoke.is_record() {
            Some(between_records(fields))
        } else if (hub.is_list() && spoke.is_list()) || (hub.is_map() && spoke.is_map()) {
            between_collections(fields)
        } else if hub.schema.kind == spoke.schema.kind {
            (!hub.is_record() && !spoke.is_record()).then(Self::rename)
        } else if fields.iter().any(|field| field.schema.kind == Kind::Any) {
            // A field without a type holds the other's value as it is.
            None
        } else {
            let ways =
                [Reshape { this: hub, other: spoke, on_hub: true }, Reshape { this: spoke, other: hub, on_hub: false }];
            let reshapes = [Reshape::keyed, Reshape::joined, Reshape::singleton, Reshape::embedded, Reshape::wrapped];
            reshapes.iter().find_map(|reshape| ways.iter().find_map(reshape))
        }
    }

    pub fn rename() -> Self {
        Self::new(unplaced!(FieldRename).build())
    }

    pub fn coercion() -> Self {
        Self::new(TypeCoerce::builder().path(".").build())
    }

    fn new(template: impl Into<Rule>) -> Self {
        Self { template: template.into(), doubt: None, remark: None, contents: None, handled_keys: Vec::new() }
    }

    fn doubting(self, doubt: &'static str) -> Self {
        self.doubting_unless(false, doubt)
    }

    fn doubting_unless(self, is_sure: bool, doubt: &'static str) -> Self {
        if is_sure { Self { remark: Some(doubt), ..self } } else { Self { doubt: Some(doubt), ..self } }
    }

    fn containing(self, contents: Both<Field<'s>>) -> Self {
        Self { contents: Some(contents), ..self }
    }
}

fn is_scalar(field: &Field<'_>) -> bool {
    field.schema.kind.is_scalar() || field.schema.kind == Kind::IntOrString
}

fn between_scalars<'s>(fields: &Both<Field<'s>>) -> Option<Bridge<'s>> {
    if let Some(remap) = enums::remap(fields.each_ref().map(|field| field.schema)) {
        let is_sure = enums::only_respells(&remap);
        return Some(Bridge::new(remap).doubting_unless(is_sure, "values are paired by spelling"));
    }
    let [hub, spoke] = fields;
    match (hub.schema.kind, spoke.schema.kind) {
        (Kind::Integer | Kind::Number, Kind::Integer | Kind::Number) => {
            if let [Some(hub), Some(spoke)] = fields.each_ref().map(|field| units::split(field.name()).1)
                && hub != spoke
            {
                return between_units(hub, spoke);
            }
        }
        (Kind::Integer, Kind::String | Kind::IntOrString) => return between_integer_and_text(hub, spoke),
        (Kind::String | Kind::IntOrString, Kind::Integer) => return between_integer_and_text(spoke, hub),
        _ => {}
    }
    Some(match (hub.schema.kind, spoke.schema.kind) {
        (one, other) if one == other => Bridge::rename(),
        (Kind::Boolean, _) | (_, Kind::Boolean) => Bridge::coercion().doubting("the other value spells true or false"),
        _ => Bridge::coercion(),
    })
}

fn between_units<'s>(hub: Unit, spoke: Unit) -> Option<Bridge<'s>> {
    let (factor, inverse) = (spoke.measured_in(hub)?, hub.measured_in(spoke)?);
    // Of the two, the whole number is the exact one.
    #[expect(clippy::cast_possible_truncation, reason = "it is a whole number, at most 1024 to the fourth")]
    let scale = unplaced!(NumericScale).factor((factor.max(inverse).round() as i64).into()).inverted(factor < inverse);
    // A `GB` is 1000 or 1024 `MB`.
    let is_sure = matches!(hub, Unit::Time(_));
    Some(Bridge::new(scale.build()).doubting_unless(is_sure, "the factor comes from the units in the names"))
}

fn between_integer_and_text<'s>(integer: &Field<'s>, text: &Field<'s>) -> Option<Bridge<'s>> {
    const TIMES: [&str; 8] = ["duration", "timeout", "interval", "period", "ttl", "delay", "age", "deadline"];
    const AMOUNTS: [&str; 7] = ["quantity", "size", "memory", "cpu", "storage", "capacity", "disk"];
    let [unit, text_unit] = [integer, text].map(|field| units::split(field.name()).1);
    let words = Words::of([text.name(), text.description(), text.schema.format.as_deref().unwrap_or_default()]);
    let is_number = |value: &Value| value.as_str().is_none_or(|text| text.parse::<i64>().is_ok());
    let is_free_text = text.schema.enumeration.is_empty();
    let duration = |unit: DurationUnit| Bridge::new(unplaced!(Duration).unit(unit).build());
    let quantity = |unit: QuantityUnit| Bridge::new(unplaced!(Quantity).unit(unit).build());
    match unit.filter(|_| unit != text_unit) {
        Some(_) if !is_free_text => None,
        Some(unit @ Unit::Time(_)) => {
            let is_sure = text.schema.format.as_deref().is_none_or(|format| format == "duration");
            Some(duration(unit.of_duration()?).doubting_unless(is_sure, "the text is a Go duration"))
        }
        Some(unit) => {
            let is_sure = text.schema.kind == Kind::IntOrString && !integer.name().ends_with(['B', 'b']);
            Some(quantity(unit.of_quantity()?).doubting_unless(is_sure, "the text is a quantity"))
        }
        None if !text.schema.enumeration.iter().all(is_number) => None,
        None if unit.is_some() || !is_free_text => Some(Bridge::coercion()),
        None if words.contains_any(&TIMES) => {
            Some(duration(DurationUnit::Seconds).doubting("the text is a Go duration, and the integer seconds"))
        }
        None if words.contains_any(&AMOUNTS) => {
            Some(Bridge::coercion().doubting("the text is a plain number, with no unit"))
        }
        None => Some(Bridge::coercion()),
    }
}

fn between_records<'s>(fields: &Both<Field<'s>>) -> Bridge<'s> {
    const GROUP_KEYS: [&str; 2] = ["group", "apiGroup"];
    let has = |field: &Field<'_>, key: &str| field.schema.properties.contains_key(key);
    let drops_version = |old: &Field<'_>, new: &Field<'_>| {
        has(old, "apiVersion")
            && !has(new, "apiVersion")
            && GROUP_KEYS.iter().any(|key| has(new, key) && !has(old, key))
    };
    let [hub, spoke] = fields;
    let bridge = if drops_version(hub, spoke) || drops_version(spoke, hub) {
        let handled_keys = GROUP_KEYS.into_iter().chain(["apiVersion", "namespace"]).map(str::to_owned).collect();
        Bridge { handled_keys, ..Bridge::new(unplaced!(Reference).build()) }
            .doubting_unless(true, "add `versions`, or a group alone gives no apiVersion")
    } else {
        Bridge::rename()
    };
    bridge.containing(fields.clone())
}

fn between_collections<'s>(fields: &Both<Field<'s>>) -> Option<Bridge<'s>> {
    let [Some(hub), Some(spoke)] = fields.each_ref().map(Field::element) else {
        return Some(Bridge::rename());
    };
    let elements = [hub, spoke];
    let fit = elements[0].schema.kind == elements[1].schema.kind || Bridge::between(&elements).is_some();
    let each = ForEach::builder().hub_items_path(".").spoke_items_path(".").rules(Vec::<Rule>::new());
    fit.then(|| Bridge::new(each.build()).containing(elements))
}

/// Two fields of different kinds, seen from the one that has the more structure.
struct Reshape<'f, 's> {
    this: &'f Field<'s>,
    other: &'f Field<'s>,
    on_hub: bool,
}

impl<'s> Reshape<'_, 's> {
    /// `on_hub` is the rule for when the hub has the more structure.
    fn bridge(&self, on_hub: impl Into<Rule>) -> Option<Bridge<'s>> {
        let rule = on_hub.into();
        if self.on_hub { Some(rule) } else { rule.mirrored(&str::to_owned) }.map(Bridge::new)
    }

    fn oriented(&self, this: Field<'s>, other: Field<'s>) -> Both<Field<'s>> {
        if self.on_hub { [this, other] } else { [other, this] }
    }

    fn item(&self) -> Option<Field<'s>> {
        self.this.element().filter(|_| self.this.is_list())
    }

    fn keyed(&self) -> Option<Bridge<'s>> {
        let item = self.item().filter(Field::is_record)?;
        let value = self.other.element().filter(|value| self.other.is_map() && value.schema.kind == Kind::Object)?;
        let is_candidate = |key: &Field<'_>| key.schema.kind == Kind::String && value.child(key.name()).is_none();
        let candidates: Vec<Field<'_>> = item.children().filter(is_candidate).collect();
        let declared = match &self.this.schema.list_type {
            ListType::Map(keys) if keys.len() == 1 => candidates.iter().find(|key| key.name() == keys[0]),
            _ => None,
        };
        let key = declared.or_else(|| likeliest(&candidates, &item, &["name", "key", "id"]))?.name();
        let bridge = self.bridge(unplaced!(ArrayToMapByKey).key_field(key).build())?;
        let is_sure = declared.is_some() || candidates.len() == 1 && item.schema.required.iter().any(|it| it == key);
        let doubt = (!is_sure).then_some("the map's values lack this field, so it may be the key");
        Some(Bridge { doubt, handled_keys: vec![key.to_owned()], ..bridge }.containing(self.oriented(item, value)))
    }

    /// `hosts` as a string holds several, where `host` holds one.
    fn joined(&self) -> Option<Bridge<'s>> {
        self.item().filter(|item| item.schema.kind.is_scalar())?;
        let says_so = Words::of([self.other.name(), self.other.description()]).contains_any(&["comma", "csv"]);
        let holds_several = self.other.schema.kind == Kind::String
            && self.other.schema.enumeration.is_empty()
            && self.this.schema.max_size != Some(1)
            && (says_so || has_plural(self.other.name()));
        let bridge = self.bridge(unplaced!(ListJoin).separator(",").build())?;
        holds_several.then(|| bridge.doubting_unless(says_so, "commas separate the items"))
    }

    fn singleton(&self) -> Option<Bridge<'s>> {
        let item = self.item().filter(|item| item.schema.kind == self.other.schema.kind)?;
        let holds_one = self.this.schema.max_size == Some(1);
        let shares_a_field = item.children().any(|child| self.other.child(child.name()).is_some());
        let doubt = (!holds_one && !shares_a_field).then_some("the list's first item is the value");
        let bridge = self.bridge(unplaced!(SingletonArrayToObject).build())?;
        (holds_one || shares_a_field || !(item.is_record() || self.other.is_record()))
            .then(|| Bridge { doubt, ..bridge }.containing(self.oriented(item, self.other.clone())))
    }

    fn embedded(&self) -> Option<Bridge<'s>> {
        let says_so = Words::of([self.other.description()]).contains_any(&["yaml", "json"]);
        let is_document = self.this.schema.kind == Kind::Object
            && self.other.schema.kind == Kind::String
            && (self.this.schema.open || says_so);
        is_document.then(|| {
            Bridge::new(unplaced!(EmbeddedDocument).build()).doubting_unless(says_so, "the text is YAML or JSON")
        })
    }

    fn wrapped(&self) -> Option<Bridge<'s>> {
        let fits = |child: &Field<'_>| {
            child.schema.kind == self.other.schema.kind
                && child.content().schema.kind == self.other.content().schema.kind
                // An id is not a name, so the other field has to say that it is one.
                && (child.name() != "id" || Words::of([self.other.name()]).contains_any(&["id", "uuid"]))
        };
        let candidates: Vec<Field<'_>> =
            self.this.children().filter(|child| self.this.is_record() && fits(child)).collect();
        let key = likeliest(&candidates, self.this, &[self.other.name(), "value", "name", "enabled"])?.name();
        let bridge = self.bridge(unplaced!(ObjectToScalar).key(key).build())?;
        Some(bridge.doubting_unless(self.this.schema.properties.len() == 1, "this key holds the value"))
    }
}

/// The only candidate, else the only one that `object` requires, else the first with a usual name.
fn likeliest<'c, 's>(candidates: &'c [Field<'s>], object: &Field<'_>, usual: &[&str]) -> Option<&'c Field<'s>> {
    let is_required = |field: &&Field<'_>| object.schema.required.iter().any(|key| key == field.name());
    let required: Vec<&Field<'s>> = candidates.iter().filter(is_required).collect();
    match (candidates, &required[..]) {
        ([only], _) | (_, &[only]) => Some(only),
        _ => usual.iter().find_map(|name| candidates.iter().find(|field| field.name() == *name)),
    }
}
