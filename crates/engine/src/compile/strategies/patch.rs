//! RFC 6902 operations for each direction.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Fitting, Lower};
use crate::budget;
use crate::compile::{Field, Lowering, MAX_KEYS, Use, is_deeper_than};
use crate::error::ValueError;
use crate::finding::{Code, Note};
use crate::kind::Kind;
use crate::language::{JsonPatch, Op, Operation};
use crate::path::Path;
use crate::plan::step::{Action, Function, Placement};
use crate::side::{Pair, Side};

/// Each `copy` can double the object.
const MAX_COPIED_BYTES: usize = 4 << 20;
/// A `copy` or a `move` can double its depth.
const MAX_DEPTH: usize = 2 * MAX_KEYS;

impl Lower for JsonPatch {
    fn lower(&self, cx: &mut Lowering<'_>) -> Option<()> {
        cx.unverifiable(self.lossless_override);
        let lists = Pair::new(("hubToSpoke", &self.hub_to_spoke), ("spokeToHub", &self.spoke_to_hub));
        let mut touched = BTreeSet::new();
        for (_, (parameter, operations)) in lists.into_sides() {
            for (index, operation) in operations.iter().enumerate() {
                if let Some(note) = operation.check() {
                    cx.report(&format!("{parameter}/{index}"), note);
                    return None;
                }
                touched.extend(operation.pointers().map(|pointer| enclosing_field(cx, pointer)));
            }
        }
        let mut outermost = Vec::from_iter(touched);
        outermost.dedup_by(|path, earlier| path.starts_with(earlier));
        let fields = Pair::from_fn(|side| {
            let declared: Vec<&Path> = outermost.iter().filter(|path| cx.schema(side).at(path).is_some()).collect();
            declared.into_iter().filter_map(|path| cx.resolve(side, "", path.clone())).collect::<Vec<Field>>()
        });
        for field in fields.hub.iter().chain(&fields.spoke) {
            cx.claim_field(field, Use::Moves);
            cx.hide_in_part(field.side, &field.full);
        }
        for field in fields.hub.iter().chain(&fields.spoke) {
            cx.refuse_newly_declared(field, fields[field.side.other()].iter());
        }
        for from in Side::BOTH {
            let outputs: Vec<_> =
                fields[from.other()].iter().map(|field| (field.path.clone(), Fitting::new(cx, field))).collect();
            let writes = outputs.iter().map(|(path, _)| path.clone()).collect();
            let (operations, inputs) = (lists[from].1.clone(), outermost.clone());
            let function: Function = Box::new(move |source| {
                let mut document = source.project(&inputs)?;
                // Server-side apply converts objects from which these fields have been removed.
                let is_partial = inputs.iter().all(|path| source.find(path).is_none());
                match budget::borrowing(|| apply(&operations, &mut document)) {
                    Err(_) if is_partial => return Ok(Vec::new()),
                    result => result?,
                }
                let patched = |path: &Path| path.iter().try_fold(&document, |value, key| value.get(key)).cloned();
                outputs.iter().map(|(path, fitting)| fitting.node(patched(path))).collect()
            });
            cx.step(from, Action::Compute { reads: outermost.clone(), writes, function, placement: Placement::Set });
        }
        Some(())
    }
}

/// The field that a pointer lies in: a list is edited as a whole.
fn enclosing_field(cx: &Lowering<'_>, pointer: &str) -> Path {
    let mut path = Path::default();
    for key in pointer.split('/').skip(1).map(|key| key.replace("~1", "/").replace("~0", "~")) {
        let may_be_list = |side: &Side| {
            cx.schema(*side).at(&path).is_some_and(|schema| matches!(schema.kind, Kind::Array | Kind::Any))
        };
        if !path.is_empty() && Side::BOTH.iter().any(may_be_list) {
            break;
        }
        path = path.child(&key);
    }
    path
}

fn apply(operations: &[Operation], document: &mut Value) -> Result<(), ValueError> {
    for (index, operation) in operations.iter().enumerate() {
        let cannot_apply = || ValueError::new(format!("operation {index} on {} cannot be applied", operation.path));
        budget::spend(budget::FIELD)?;
        let resolved = operation.on(document).map_err(|error| cannot_apply().showing(error))?;
        json_patch::patch_unsafe(document, &[resolved]).map_err(|error| cannot_apply().showing(error.kind))?;
        if let Some(value) = &operation.value {
            budget::hold(weight(value))?;
        }
        if matches!(operation.op, Op::Copy | Op::Move) {
            budget::borrowing(|| budget::hold(weight(document)))?;
        }
        if operation.op == Op::Copy && document.to_string().len() > MAX_COPIED_BYTES {
            return Err(ValueError::new(format!("the patch copies more than {} MiB", MAX_COPIED_BYTES >> 20)));
        }
        if matches!(operation.op, Op::Copy | Op::Move) && is_deeper_than(document, MAX_DEPTH) {
            return Err(ValueError::new(format!("the patch nests values more than {MAX_DEPTH} levels deep")));
        }
    }
    Ok(())
}

/// About the memory that a value takes.
fn weight(value: &Value) -> usize {
    budget::VALUE_BYTES
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(weight).sum(),
            Value::Object(fields) => {
                4 * budget::VALUE_BYTES + fields.iter().map(|(key, field)| key.len() + weight(field)).sum::<usize>()
            }
            _ => 0,
        }
}

impl Operation {
    fn check(&self) -> Option<Note> {
        if self.pointers().any(|pointer| pointer.matches('/').count() > MAX_KEYS) {
            let message = format!("a pointer has more than {MAX_KEYS} keys");
            return Some(Note::error(Code::LimitExceeded, message, "reach less deep"));
        }
        let remedy = "give `value` to add, replace and test, `from` to move and copy, and pointers such as /spec/size";
        let is_malformed = self.on(&Value::Null).is_err() || self.pointers().any(str::is_empty);
        is_malformed.then(|| Note::error(Code::InvalidParameter, "the operation is malformed", remedy))
    }

    fn pointers(&self) -> impl Iterator<Item = &str> {
        let from = self.from.as_deref().filter(|_| matches!(self.op, Op::Move | Op::Copy));
        from.into_iter().chain([self.path.as_str()])
    }

    /// The operation in its standard form, with negative indices counted in `document`.
    fn on(&self, document: &Value) -> Result<json_patch::PatchOperation, serde_json::Error> {
        let inserts = matches!(self.op, Op::Add | Op::Move | Op::Copy);
        let mut standard = json!({"op": self.op, "path": without_negatives(&self.path, document, inserts)});
        if let Some(from) = &self.from {
            standard["from"] = without_negatives(from, document, false).into();
        }
        if let Some(value) = &self.value {
            standard["value"] = value.clone();
        }
        serde_json::from_value(standard)
    }
}

/// For an insertion, -1 is the place after the last item.
fn without_negatives(pointer: &str, document: &Value, inserts: bool) -> String {
    let mut segments = pointer.split('/').peekable();
    let mut resolved = segments.next().unwrap_or_default().to_owned();
    while let Some(segment) = segments.next() {
        let position = segment.strip_prefix('-').and_then(|back| {
            let places =
                document.pointer(&resolved)?.as_array()?.len() + usize::from(inserts && segments.peek().is_none());
            places.checked_sub(back.parse().ok()?)
        });
        resolved =
            position.map_or_else(|| format!("{resolved}/{segment}"), |position| format!("{resolved}/{position}"));
    }
    resolved
}
