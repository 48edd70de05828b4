//! Makes each embedded resource of a result what the apiserver would hold. It fails a whole list for one that it
//! cannot read, and preservation must see what it would leave out.

use crate::document::Node;
use crate::error::{RuleError, ValueError};
use crate::kind::Kind;
use crate::path::{EACH, Path};
use crate::schema::{Malformed, Schema, coerce_metadata};

#[derive(Debug)]
pub(crate) struct EmbeddedResources {
    paths: Vec<Path>,
    is_preserved: bool,
}

impl EmbeddedResources {
    pub fn of(destination: &Schema, is_preserved: bool) -> Self {
        let mut paths = Vec::new();
        find(destination, &Path::default(), &mut paths);
        Self { paths, is_preserved }
    }

    pub(super) fn paths(&self) -> &[Path] {
        &self.paths
    }

    /// Returns how many had a value that the apiserver cannot read, which preservation then keeps.
    pub(super) fn coerce(&self, object: &mut Node<'_>) -> Result<u32, Box<RuleError>> {
        self.paths.iter().try_fold(0, |before, path| match coerce_at(object, path)? {
            malformed if malformed == 0 || self.is_preserved => Ok(before + malformed),
            _ => {
                let message = "the embedded resource's apiVersion, kind or metadata is malformed; correct it, or turn on preservation";
                Err(Box::<RuleError>::from(ValueError::new(message)).under(path))
            }
        })
    }
}

fn find(schema: &Schema, path: &Path, found: &mut Vec<Path>) {
    found.extend(schema.is_embedded_resource().then(|| path.clone()));
    for (key, inner) in schema.inner_by_key().filter(|(_, inner)| !inner.kind.is_scalar()) {
        find(inner, &path.child(key), found);
    }
}

fn coerce_at(node: &mut Node<'_>, path: &[String]) -> Result<u32, ValueError> {
    let Some((key, rest)) = path.split_first() else { return coerce_resource(node).map(u32::from) };
    if key != EACH {
        node.find(&[key]).map_or(Ok(0), |field| coerce_at(field, rest))
    } else if let Some(list) = node.as_list() {
        list.items.iter_mut().map(|item| coerce_at(item, rest)).sum()
    } else {
        node.as_object().into_iter().flat_map(|map| &mut map.fields).map(|(_, value)| coerce_at(value, rest)).sum()
    }
}

/// Returns whether anything in it was malformed.
fn coerce_resource(node: &mut Node<'_>) -> Result<bool, ValueError> {
    let Some(resource) = node.as_object() else { return Ok(false) };
    let mut is_malformed = false;
    for (key, kind) in [("apiVersion", Kind::String), ("kind", Kind::String), ("metadata", Kind::Object)] {
        if resource.get_mut(key).and_then(|field| field.kind()).is_some_and(|own| own != kind) {
            resource.remove(key);
            is_malformed = true;
        }
    }
    if let Some(metadata) = resource.get_mut("metadata") {
        let written = metadata.to_value()?;
        let mut held = written.clone();
        is_malformed |= coerce_metadata(&mut held, Malformed::Dropped);
        if held != written {
            *metadata = Node::from_value(&held);
        }
    }
    Ok(is_malformed)
}
