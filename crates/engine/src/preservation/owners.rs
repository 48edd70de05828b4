//! Questions to an object's `managedFields`, which are opened only when one is asked.

use std::cell::RefCell;

use super::entry::Segment;
use crate::document::Node;

pub(super) struct Owners<'a>(RefCell<Node<'a>>);

impl<'a> Owners<'a> {
    pub fn of(object: &mut Node<'a>) -> Self {
        Self(RefCell::new(object.find(&["metadata", "managedFields"]).map_or(Node::NULL, |found| found.clone())))
    }

    pub fn is_empty(&self) -> bool {
        !self.any(|_, _| true)
    }

    pub fn has_manager_at(&self, version: &str) -> bool {
        self.any(|at, _| at == version)
    }

    pub fn has_status_updater_at(&self, version: &str) -> bool {
        self.any(|at, entry| at == version && is(entry, "operation", "Update") && is(entry, "subresource", "status"))
    }

    /// Whether an apply to this object takes it through another version.
    pub fn span_versions_with_an_applier(&self) -> bool {
        let mut first = None;
        self.any(|_, entry| is(entry, "operation", "Apply"))
            && self.any(|at, _| first.get_or_insert_with(|| at.to_owned()) != at)
    }

    /// Whether a manager at one of these versions owns the field. One in a list is never found.
    pub fn own(&self, versions: impl Fn(&str) -> bool, path: &[Segment]) -> bool {
        self.any(|at, entry| versions(at) && fields(entry, path).is_some())
    }

    /// Whether a manager owns a field of this object that `counts`, by the manager's version and the field's key.
    pub fn own_inside(&self, counts: impl Fn(&str, &str) -> bool, path: &[Segment]) -> bool {
        self.any(|at, entry| {
            let owned = fields(entry, path).and_then(Node::as_object).into_iter().flat_map(|owned| &owned.fields);
            owned.filter_map(|(key, _)| key.strip_prefix("f:")).any(|key| counts(at, key))
        })
    }

    fn any(&self, mut holds: impl FnMut(&str, &mut Node<'a>) -> bool) -> bool {
        let mut entries = self.0.borrow_mut();
        entries.as_list().into_iter().flat_map(|list| &mut list.items).any(|entry| {
            let api_version = entry.find(&["apiVersion"]).map_or(Node::NULL, |found| found.clone());
            api_version.as_str().is_some_and(|text| holds(crate::plan::version_of(&text), entry))
        })
    }
}

fn is(entry: &mut Node<'_>, key: &str, value: &str) -> bool {
    entry.find(&[key]).is_some_and(|found| found.equals(&value.into()))
}

fn fields<'n, 'a>(entry: &'n mut Node<'a>, path: &[Segment]) -> Option<&'n mut Node<'a>> {
    path.iter().try_fold(entry.find(&["fieldsV1"])?, |node, segment| node.find(&[format!("f:{}", segment.key()?)]))
}
