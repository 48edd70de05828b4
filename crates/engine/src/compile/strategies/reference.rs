//! References to other objects, which projects reshape in the same few ways.

use super::Lower;
use super::moves::convey_both;
use crate::compile::Lowering;
use crate::document::Node;
use crate::kind::Kind;
use crate::language::Reference;
use crate::plan::step::Action;
use crate::side::{Pair, Side};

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
        let versions = self.versions.clone();
        cx.transform(
            &fields,
            side.other(),
            Box::new(move |group| {
                let group = group.expect_str()?;
                let separator = if group.is_empty() { "" } else { "/" };
                Ok(versions.get(&*group).map(|version| Node::string(&format!("{group}{separator}{version}"))))
            }),
        );
        cx.lossy(side, "the reference's version is dropped");
        cx.lossy(side.other(), "a group that `versions` does not list is dropped");
        Some(())
    }
}

/// A reference without `namespace` means the object's own.
fn lower_namespace(cx: &mut Lowering<'_>, side: Side) -> Option<()> {
    let field = only_on(cx, side, "namespace").then(|| cx.claim(side, "", "namespace"))??;
    cx.step(side.other(), Action::Namespace { to: field.path });
    cx.lossy(side, "the reference's namespace comes back as the object's own");
    Some(())
}
