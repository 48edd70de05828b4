//! References to other objects, which projects reshape in the same few ways.

use serde_json::Value;

use super::Lower;
use super::moves::convey_both;
use crate::compile::{Field, Lowering};
use crate::document::Node;
use crate::finding::{Code, Note};
use crate::kind::Kind;
use crate::language::Reference;
use crate::path::Path;
use crate::plan::step::{Action, Function, Placement};
use crate::side::{Pair, Side};

/// In a key of `versions`, any group.
const ANY: &str = "*";

impl Lower for Reference {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let fields = cx.claim_pair(&self.hub_path, &self.spoke_path)?;
        Pair::from_fn(|side| cx.expect_kind(&fields[side], &[Kind::Object])).both()?;
        let carries = cx.scope(&fields, |cx| {
            for side in Side::BOTH {
                cx.note_reference(&fields[side]);
                self.lower_group(cx, side);
                lower_namespace(cx, side);
            }
            cx.splice("rules", &self.rules);
        });
        convey_both(cx, &fields, carries);
        Some(())
    }
}

/// A field that is newer than the rules is left out, because nobody has agreed to what bridging it loses.
fn only_on(cx: &Lowering<'_>, side: Side, key: &str) -> bool {
    cx.schema(side).properties.get(key).is_some_and(|field| !field.newly_declared)
        && !cx.schema(side.other()).properties.contains_key(key)
}

impl Reference {
    /// `apiVersion` on this side is `group` or `apiGroup` on the other.
    fn lower_group(&self, cx: &mut Lowering<'_>, side: Side) -> Option<()> {
        let group = ["group", "apiGroup"]
            .into_iter()
            .find(|key| only_on(cx, side, "apiVersion") && only_on(cx, side.other(), key))?;
        let fields = Pair::oriented(side, cx.claim(side, "", "apiVersion")?, cx.claim(side.other(), "", group)?);
        cx.transform(
            &fields,
            side,
            Box::new(|api_version| {
                Ok(Some(Node::string(api_version.expect_str()?.split_once('/').map_or("", |(group, _)| group))))
            }),
        );
        self.write_api_version(cx, &fields, side.other());
        cx.lossy(side, "the reference's version is dropped");
        let group = &fields[side.other()];
        let is_listed = |value: &Value| value.as_str().is_some_and(|it| self.versions.contains_key(it));
        let are_all_listed = !group.schema.enumeration.is_empty() && group.schema.enumeration.iter().all(is_listed);
        if !self.versions.contains_key(ANY) && !are_all_listed {
            cx.lossy(side.other(), "a group that `versions` does not list is dropped");
            let message = format!(
                "{} of {} is left out for a group that `versions` does not list",
                fields[side].full,
                cx.version(side)
            );
            let remedy = "give the usual version as the key \"*\" of `versions`";
            cx.report("versions", Note::warning(Code::UnlistedGroup, message, remedy).about(&group.full));
        }
        Some(())
    }

    /// The group is on the side `from`.
    fn write_api_version(&self, cx: &mut Lowering<'_>, fields: &Pair<Field>, from: Side) {
        let versions = self.versions.clone();
        let api_version = move |group: &str, kind: &str| {
            let keys = [format!("{group}/{kind}"), format!("{ANY}/{kind}"), group.to_owned(), ANY.to_owned()];
            let separator = if group.is_empty() { "" } else { "/" };
            keys.iter()
                .find_map(|key| versions.get(key))
                .map(|version| Node::string(&format!("{group}{separator}{version}")))
        };
        if !self.versions.keys().any(|key| key.contains('/')) {
            return cx.transform(fields, from, Box::new(move |group| Ok(api_version(&group.expect_str()?, ""))));
        }
        let (group, kind) = (fields[from].path.clone(), Path::from_iter(["kind"]));
        let (reads, writes) = (vec![group.clone(), kind.clone()], vec![fields[from.other()].path.clone()]);
        let function: Function = Box::new(move |source| {
            let kind = source.find(&kind).and_then(|kind| Some(kind.as_str()?.into_owned())).unwrap_or_default();
            let Some(group) = source.find(&group).filter(|group| !group.is_null()) else { return Ok(Vec::new()) };
            Ok(vec![api_version(&group.expect_str()?, &kind)])
        });
        cx.step(from, Action::Compute { reads, writes, function, placement: Placement::Set });
    }
}

/// A reference without `namespace` means the object's own.
fn lower_namespace(cx: &mut Lowering<'_>, side: Side) -> Option<()> {
    let field = only_on(cx, side, "namespace").then(|| cx.claim(side, "", "namespace"))??;
    cx.hide(side, &field.full);
    cx.step(side.other(), Action::Namespace { to: field.path });
    cx.lossy(side, "the reference's namespace comes back as the object's own");
    Some(())
}
