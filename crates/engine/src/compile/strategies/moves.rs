//! Moving a value whole, and applying nested rules inside it.

use super::{Lower, invalid, strategies_between};
use crate::compile::{Depth, Field, Lowering};
use crate::finding::{Code, Note, pointer_segment};
use crate::kind::Kind;
use crate::language::{FieldRename, ForEach, NestedRules, Renames, Rules};
use crate::plan::carry::Carry;
use crate::plan::condition::Test;
use crate::side::{Pair, Side};

impl Lower for FieldRename {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        move_whole(cx, "", &fields, &self.rules)
    }

    fn only_moves(&self) -> bool {
        true
    }
}

impl Lower for Renames {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        for (hub, spoke) in &self.0 {
            cx.admit_rule(&cx.rule.place.clone()).then_some(())?;
            let parameter = pointer_segment(hub);
            let fields = Pair::new(cx.claim(Side::Hub, &parameter, hub), cx.claim(Side::Spoke, &parameter, spoke));
            fields.both().and_then(|fields| move_whole(cx, &parameter, &fields, &NestedRules::default()));
        }
        Some(())
    }

    fn only_moves(&self) -> bool {
        true
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        Vec::from_iter(
            self.0.is_empty().then(|| invalid("", "no field is named", "add a line such as `spec.new: spec.old`")),
        )
    }
}

/// Moves each of two claimed fields to the other. `parameter` is what holds `rules`.
pub(super) fn move_whole(
    cx: &mut Lowering<'_>,
    parameter: &str,
    fields: &Pair<Field>,
    rules: &NestedRules,
) -> Option<()> {
    let kinds = Pair::from_fn(|side| fields[side].schema.kind);
    let is_open = |side: Side| kinds[side] == Kind::Any || fields[side].schema.open;
    if kinds.hub != kinds.spoke && rules.is_empty() && !Side::BOTH.into_iter().any(is_open) {
        let message = format!("{} is {}, but {} is {}", fields.hub.full, kinds.hub, fields.spoke.full, kinds.spoke);
        return cx.refuse(
            parameter,
            Code::TypeMismatch,
            message,
            format!("use {}", strategies_between(kinds.hub, kinds.spoke)),
        );
    }
    let depth = if kinds.hub == kinds.spoke { Depth::Surface } else { Depth::Deep };
    let carries = cx.contents_by(format!("{parameter}/rules").trim_start_matches('/'), fields, rules, depth);
    convey_both(cx, fields, carries);
    Some(())
}

pub(super) fn convey_both(cx: &mut Lowering<'_>, fields: &Pair<Field>, carries: Pair<Carry>) {
    for (from, carry) in carries.into_sides() {
        cx.convey(fields, from, carry, None);
    }
}

impl Lower for ForEach {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let hub = cx.claim(Side::Hub, "hubItemsPath", &self.hub_items_path);
        let fields = Pair::new(hub, cx.claim(Side::Spoke, "spokeItemsPath", &self.spoke_items_path)).both()?;
        let mut carries = for_each(cx, &fields, |cx| cx.splice("rules", &self.rules))?;
        if let Some(filter) = &self.filter {
            let items = Pair::from_fn(|side| fields[side].each());
            for (from, test) in cx.looking_at(&items, |cx| cx.tests(filter, "filter")).into_sides() {
                if !matches!(test, Test::Always) {
                    cx.lossy(from, "items that do not pass the filter are dropped");
                    carries[from] =
                        Carry::Filtered(Box::new((test, std::mem::replace(&mut carries[from], Carry::Copy))));
                }
            }
        }
        convey_both(cx, &fields, carries);
        Some(())
    }

    fn only_moves(&self) -> bool {
        self.filter.is_none()
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        self.filter.iter().filter_map(|filter| Some(("filter".to_owned(), filter.check()?))).collect()
    }
}

/// Lowers rules for each item of two lists, or each value of two maps.
pub(super) fn for_each(
    cx: &mut Lowering<'_>,
    fields: &Pair<Field>,
    lower: impl FnOnce(&mut Lowering<'_>),
) -> Option<Pair<Carry>> {
    let are_maps = Side::BOTH.iter().all(|side| fields[*side].schema.values.is_some());
    if !are_maps {
        Pair::from_fn(|side| cx.expect_kind(&fields[side], &[Kind::Array])).both()?;
    }
    let each = cx.scope(&Pair::from_fn(|side| fields[side].each()), lower);
    let wrap = if are_maps { Carry::values } else { Carry::items };
    Some(Pair::new(wrap(each.hub), wrap(each.spoke)))
}
