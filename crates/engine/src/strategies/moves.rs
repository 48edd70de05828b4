//! Moving a value whole, and applying nested rules inside it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Lens;
use crate::analysis::{Depth, Field, Lowering};
use crate::finding::{Code, Note};
use crate::language::{NestedRules, Rules, When, is_default};
use crate::plan::carry::Carry;
use crate::plan::condition::Test;
use crate::schema::Kind;
use crate::side::{Pair, Side};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FieldRename {
    /// The field in the hub version.
    hub_path: String,
    /// The field in the spoke version.
    spoke_path: String,
    /// Rules for what is inside the field. Their paths start at it.
    #[serde(default, skip_serializing_if = "is_default")]
    rules: NestedRules,
}

impl Lens for FieldRename {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        let kinds = Pair::from_fn(|side| fields[side].schema.kind);
        let is_open = |side: Side| kinds[side] == Kind::Any || fields[side].schema.open;
        if kinds.hub != kinds.spoke && self.rules.is_empty() && !Side::BOTH.into_iter().any(is_open) {
            let message = format!("{} is {}, but {} is {}", fields.hub.full, kinds.hub, fields.spoke.full, kinds.spoke);
            return cx.refuse(
                "",
                Code::TypeMismatch,
                message,
                "use a strategy that converts the value, such as TypeCoerce",
            );
        }
        let depth = if kinds.hub == kinds.spoke { Depth::Surface } else { Depth::Deep };
        let carries = cx.contents(&fields, &self.rules, depth);
        convey_both(cx, &fields, carries);
        Some(())
    }

    fn only_moves(&self) -> bool {
        true
    }

    fn nested(&self) -> Vec<(String, &NestedRules)> {
        vec![("rules".to_owned(), &self.rules)]
    }
}

pub(super) fn convey_both(cx: &mut Lowering<'_>, fields: &Pair<Field>, carries: Pair<Carry>) {
    for (from, carry) in carries.into_sides() {
        cx.convey(fields, from, carry, None);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ForEach {
    /// The list or map in the hub version.
    hub_items_path: String,
    /// The list or map in the spoke version.
    spoke_items_path: String,
    /// Their paths start at the item; `.` is the item itself.
    rules: NestedRules,
    /// Leaves out the items that do not meet this condition.
    #[serde(default, skip_serializing_if = "is_default")]
    filter: Option<When>,
}

impl Lens for ForEach {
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

    fn nested(&self) -> Vec<(String, &NestedRules)> {
        vec![("rules".to_owned(), &self.rules)]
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
