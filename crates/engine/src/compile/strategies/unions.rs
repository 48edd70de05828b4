//! Objects in which one of several fields is set.

use std::sync::Arc;

use serde_json::Value;

use super::moves::move_whole;
use super::{Lower, invalid};
use crate::compile::{Field, Lowering, Use};
use crate::document::Node;
use crate::error::ValueError;
use crate::finding::{Level, Note};
use crate::kind::Kind;
use crate::language::{Branch, BranchMap, Rules};
use crate::path::Path;
use crate::plan::condition::{BranchTest, Test};
use crate::side::{Pair, Side};

const MAX_BRANCHES: usize = 256;

impl Lower for BranchMap {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let unions = Pair::new(
            cx.field(Side::Hub, "hubPath", &self.hub_path),
            cx.field(Side::Spoke, "spokePath", &self.spoke_path),
        );
        let unions = unions.both()?;
        Pair::from_fn(|side| cx.expect_kind(&unions[side], &[Kind::Object])).both()?;
        let fields = self.branches.iter().enumerate().map(|(index, branch)| {
            let parameter = |side: Side| format!("branches/{index}/{}Branch", side.name());
            Pair::from_fn(|side| cx.field_of(&unions[side], &parameter(side), branch.key(side))).both()
        });
        let fields: Vec<Pair<Field>> = fields.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?;
        if let Some(key) = self.discriminator() {
            let named = Pair::from_fn(|side| cx.field_of(&unions[side], "discriminator", key)).both()?;
            self.lower_discriminator(cx, &named)?;
        }
        let [hub, spoke] = Side::BOTH.map(|side| self.tests(&unions[side]));
        let tests: Vec<_> = hub.into_iter().zip(spoke).map(|(hub, spoke)| Pair::new(hub, spoke)).collect();
        cx.choose(&tests, |cx, index| {
            for side in Side::BOTH {
                cx.claim_field(&fields[index][side], Use::Moves);
            }
            move_whole(cx, &format!("branches/{index}"), &fields[index], &self.branches[index].rules);
        });
        if let Some(shared) = self.repeated_branch(Side::Spoke) {
            cx.lossy(Side::Hub, format!("several branches become `{shared}`"));
        }
        Some(())
    }

    fn check(&self, _: &Rules) -> Vec<(String, Note)> {
        let problem = match (self.branches.len(), self.repeated_branch(Side::Hub)) {
            (0, _) => invalid("branches", "there is no branch", "list at least one"),
            (count, _) if count > MAX_BRANCHES => {
                invalid("branches", format!("there are over {MAX_BRANCHES} branches"), "split the union between rules")
            }
            (_, Some(key)) => invalid("branches", format!("the hub's branch `{key}` is listed twice"), "keep one"),
            _ => return Vec::new(),
        };
        vec![problem]
    }
}

impl BranchMap {
    fn discriminator(&self) -> Option<&str> {
        self.discriminator.as_deref().filter(|key| !key.is_empty())
    }

    /// One for each branch. Where several have one field, the discriminator chooses, and otherwise the first is taken.
    fn tests(&self, union: &Field) -> Vec<Test> {
        let side = union.side;
        let mut keys: Vec<&str> = self.branches.iter().map(|branch| branch.key(side)).collect();
        keys.sort_unstable();
        keys.dedup();
        let reads: Arc<[Path]> =
            keys.iter().copied().chain(self.discriminator()).map(|key| union.path.child(key)).collect();
        let test = |(index, branch): (usize, &Branch)| {
            let sharing = self.branches[index + 1..].iter().filter(|other| other.key(side) == branch.key(side));
            let unless = sharing
                .map(|other| other.discriminator_value(side))
                .filter(|it| *it != branch.discriminator_value(side));
            Test::Branch(Box::new(BranchTest {
                reads: Arc::clone(&reads),
                branches: keys.len(),
                own: keys.partition_point(|key| *key < branch.key(side)),
                unless: unless.map(Value::from).collect(),
            }))
        };
        self.branches.iter().enumerate().map(test).collect()
    }

    /// A value that names no listed branch is kept, for the rules of its own branch.
    fn lower_discriminator(&self, cx: &mut Lowering<'_>, fields: &Pair<Field>) -> Option<()> {
        for from in Side::BOTH {
            let field = &fields[from];
            cx.expect_kind(field, &[Kind::String])?;
            cx.claim_field(field, Use::Moves);
            let mut rows: Vec<[String; 2]> = Vec::new();
            for (index, branch) in self.branches.iter().enumerate() {
                let row = [from, from.other()].map(|side| branch.discriminator_value(side).to_owned());
                let parameter = format!("branches/{index}/{}DiscriminatorValue", from.name());
                cx.check_value(Level::Strict, &parameter, &row[0].as_str().into(), &field.schema, &field.full);
                if rows.iter().any(|earlier| earlier[0] == row[0] && earlier[1] != row[1]) {
                    cx.lossy(from.other(), format!("the discriminators of several branches become `{}`", row[0]));
                }
                rows.push(row);
            }
            cx.transform(
                fields,
                from,
                Box::new(move |said| {
                    let said = said.expect_str()?;
                    match rows.iter().find(|row| row[0] == said) {
                        Some([_, other]) => Ok(Some(Node::string(other))),
                        None if rows.iter().any(|row| row[1] == said) => {
                            Err(ValueError::new("the discriminator has a value of the other version").showing(said))
                        }
                        None => Ok(Some(Node::string(&said))),
                    }
                }),
            );
        }
        Some(())
    }
}
