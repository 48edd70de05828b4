//! Translating values through a table.

use serde_json::Value;

use super::{Location, Lower, invalid};
use crate::compile::{Field, Lowering};
use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Code, Level, Note};
use crate::json::ValueIndex;
use crate::kind::Kind;
use crate::language::{EnumRemap, Row, Rules, Unmapped};
use crate::schema::quote_values;
use crate::side::{Pair, Side};

impl Row {
    fn on(&self, side: Side) -> &Value {
        Pair::new(&self.hub, &self.spoke)[side]
    }
}

impl Lower for EnumRemap {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = self.location().claim(cx)?;
        for from in Side::BOTH {
            self.check_column(cx, &fields[from]);
            self.report_losses(cx, &fields, from);
            let (to, policy) = (from.other(), self.policy(from));
            let (index, results, kind) = (ValueIndex::of(&self.column(from)), self.column(to), fields[to].schema.kind);
            let fallback = self.fallback.as_ref().map(|row| row.on(to).clone());
            cx.transform(
                &fields,
                from,
                Box::new(move |node| {
                    let listed = node.to_value().ok().and_then(|value| results.get(index.last_position(&value)?));
                    match (listed.or(fallback.as_ref().filter(|_| policy == Unmapped::Fallback)), policy) {
                        (Some(result), _) => Ok(Some(Node::from_value(result))),
                        (None, Unmapped::Drop) => Ok(None),
                        (None, Unmapped::Keep) if node.kind().is_some_and(|own| kind.holds(own)) => Ok(Some(node)),
                        (None, _) => {
                            Err(ValueError::new("the value is not in the rule's mapping").showing(node.to_value()?))
                        }
                    }
                }),
            );
        }
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let lacks_fallback =
            self.fallback.is_none() && Side::BOTH.iter().any(|side| self.policy(*side) == Unmapped::Fallback);
        let fallback =
            lacks_fallback.then(|| invalid("fallback", "the policy Fallback has no row to use", "give `fallback`"));
        self.location().check().into_iter().chain(fallback).collect()
    }
}

impl EnumRemap {
    fn location(&self) -> Location<'_> {
        Location([&self.path, &self.hub_path, &self.spoke_path])
    }

    fn policy(&self, from: Side) -> Unmapped {
        Pair::new(self.on_unmapped_hub_value, self.on_unmapped_spoke_value)[from]
    }

    fn column(&self, side: Side) -> Vec<Value> {
        self.mapping.iter().map(|row| row.on(side).clone()).collect()
    }

    fn check_column(&self, cx: &mut Lowering<'_>, field: &Field) {
        let side = field.side;
        let rows = self.mapping.iter().enumerate().map(|(index, row)| (format!("mapping/{index}"), row));
        for (parameter, row) in rows.chain(self.fallback.iter().map(|row| ("fallback".to_owned(), row))) {
            cx.check_value(
                Level::Strict,
                &format!("{parameter}/{}", side.name()),
                row.on(side),
                &field.schema,
                &field.full,
            );
        }
        let unlisted = self.unlisted(field).unwrap_or_default();
        if unlisted.is_empty() || self.policy(side) != Unmapped::Error {
            return;
        }
        let lacking =
            format!("{} allows {}, which the mapping does not list", cx.version(side), quote_values(&unlisted));
        let note = if cx.is_preserved() {
            let message = format!("{lacking}, so {} will not show the field", cx.version(side.other()));
            let key = Pair::new("onUnmappedHubValue", "onUnmappedSpokeValue")[side];
            Note::warning(Code::RejectedValue, message, format!("add a row for each, or say `{key}: Drop`"))
        } else {
            Note::strict(
                Code::RejectedValue,
                format!("{lacking}, so reading such an object will fail"),
                "add a row for each",
            )
        };
        cx.report("mapping", note.about(&field.full));
    }

    /// The values that the schema allows and the table lacks, if they can be counted.
    fn unlisted(&self, field: &Field) -> Option<Vec<Value>> {
        let allowed = match (&field.schema.enumeration[..], field.schema.kind) {
            ([], Kind::Boolean) => vec![true.into(), false.into()],
            ([], _) => return None,
            (values, _) => values.to_vec(),
        };
        let listed = ValueIndex::of(&self.column(field.side));
        Some(allowed.into_iter().filter(|value| !listed.contains(value)).collect())
    }

    fn report_losses(&self, cx: &mut Lowering<'_>, fields: &Pair<Field>, from: Side) {
        let (own, other) = (self.column(from), self.column(from.other()));
        let (own_index, other_index) = (ValueIndex::of(&own), ValueIndex::of(&other));
        match self.policy(from) {
            Unmapped::Error => {}
            Unmapped::Drop => cx.lossy(from, "unlisted values are dropped"),
            Unmapped::Fallback => cx.lossy(from, "unlisted values all become the fallback"),
            Unmapped::Keep => {
                let kept_returns = self.policy(from.other()) == Unmapped::Keep;
                let is_safe = match self.unlisted(&fields[from]) {
                    Some(kept) => kept.iter().all(|value| kept_returns && !other_index.contains(value)),
                    None => kept_returns && other.iter().all(|value| own_index.contains(value)),
                };
                if !is_safe {
                    cx.lossy(from, "an unlisted value that is kept may come back as another");
                }
            }
        }
        let repeated = own.iter().enumerate().find(|(index, value)| own_index.last_position(value) != Some(*index));
        if let Some((_, value)) = repeated {
            let why = format!("{value} stands for several values, and always becomes the last of them");
            match from {
                Side::Spoke => cx.lossy(from, why.clone()),
                Side::Hub => cx.inexact(from, &why),
            }
            if !cx.is_preserved() {
                // The direction that really forgets is the one into the repeated value.
                cx.loses_silently(from.other());
                cx.report(
                    "mapping",
                    Note::warning(
                        Code::InexactRoundTrip,
                        why,
                        "put the row that should win last, then list this code in `accept`",
                    ),
                );
            }
        }
    }
}
