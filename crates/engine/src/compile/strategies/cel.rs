//! Fields computed by an expression for each direction.

use std::sync::Arc;

use serde_json::Value;

use super::{Fitting, Lower};
use crate::compile::{Field, Lowering};
use crate::error::ValueError;
use crate::finding::Code;
use crate::language::Cel;
use crate::path::Path;
use crate::plan::step::{Action, Function, Placement, UnclaimedKeys};
use crate::side::{Pair, Side};

impl Lower for Cel {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        let paths = Pair::new(&self.hub_paths, &self.spoke_paths);
        let sources = Pair::new(("hubToSpoke", &self.hub_to_spoke), ("spokeToHub", &self.spoke_to_hub));
        let fields = Pair::from_fn(|side| {
            let parameter = format!("{}Paths", side.name());
            if paths[side].is_empty() {
                return cx.refuse(&parameter, Code::InvalidParameter, "no field is named", "list at least one");
            }
            let claim = |(index, path): (usize, &String)| cx.claim(side, &format!("{parameter}/{index}"), path);
            paths[side].iter().enumerate().map(claim).collect::<Vec<_>>().into_iter().collect::<Option<Vec<Field>>>()
        });
        let expressions =
            Pair::from_fn(|side| cx.expression(sources[side].0, sources[side].1, &cx.schema(side).clone()));
        let (fields, expressions) = (fields.both()?, expressions.both()?);
        for field in fields.hub.iter().chain(&fields.spoke) {
            cx.refuse_newly_declared(field, std::iter::empty());
            cx.hide_in_part(field.side, &field.full);
        }
        for (from, expression) in expressions.into_sides() {
            let inputs: Vec<_> = fields[from].iter().map(|field| field.path.clone()).collect();
            let outputs: Vec<_> =
                fields[from.other()].iter().map(|field| (field.path.clone(), Fitting::new(cx, field))).collect();
            let reads = inputs.iter().chain(expression.reads()).cloned().collect();
            let writes: Vec<Path> = outputs.iter().map(|(path, _)| path.clone()).collect();
            let (checked, claimed) = (Arc::clone(&expression), writes.clone());
            let find: UnclaimedKeys = Box::new(move |source| {
                checked
                    .evaluate(source)
                    .map(|result| unclaimed_keys(&result, &Path::default(), &claimed))
                    .unwrap_or_default()
            });
            cx.step(from, Action::FindUnclaimed(find));
            let function: Function = Box::new(move |source| {
                let result = match expression.evaluate(source) {
                    // Server-side apply converts objects from which these fields have been removed.
                    Err(_) if inputs.iter().all(|path| source.find(path).is_none_or(|found| found.is_null())) => {
                        return Ok(Vec::new());
                    }
                    result => result?,
                };
                if !result.is_object() {
                    return Err(ValueError::new("the expression must give a map from paths to values"));
                }
                outputs.iter().map(|(path, fitting)| fitting.node(look_up(&result, path).cloned())).collect()
            });
            cx.step(from, Action::Compute { reads, writes, function, placement: Placement::Set });
        }
        for from in Side::BOTH {
            cx.lossy(from, "nothing shows that its two expressions agree");
        }
        Some(())
    }
}

/// As nested keys, or else as one key that spells the path.
fn look_up<'v>(result: &'v Value, path: &Path) -> Option<&'v Value> {
    let nested = path.iter().try_fold(result, |value, key| value.get(key)).filter(|_| !path.is_empty());
    nested.or_else(|| result.get(path.to_string()))
}

/// The keys at and under `outer` in a result that [`look_up`] never comes to.
fn unclaimed_keys(result: &Value, outer: &Path, claimed: &[Path]) -> Vec<Path> {
    let under = |(key, value): (&String, &Value)| {
        let path = outer.child(key);
        if claimed.iter().any(|own| *own == path || outer.is_empty() && own.to_string() == *key) {
            Vec::new()
        } else if claimed.iter().any(|own| own.starts_with(&path)) && (value.is_object() || value.is_null()) {
            unclaimed_keys(value, &path, claimed)
        } else {
            vec![Path::parse(key).ok().filter(|_| outer.is_empty()).unwrap_or(path)]
        }
    };
    result.as_object().into_iter().flatten().flat_map(under).collect()
}
