//! Has the references between a claim and its composite follow the version, with no rule.

use super::{Plan, Version};
use crate::document::Node;
use crate::path::Path;
use crate::schema::ClaimKinds;
use crate::side::Side;

/// For one direction of one spoke.
#[derive(Debug)]
pub(crate) struct References {
    kinds: ClaimKinds,
    /// The fields of `spec` that no rule has taken over.
    fields: Vec<&'static str>,
    to: String,
}

fn path_of(field: &str) -> Path {
    ["spec", field, "apiVersion"].into_iter().collect()
}

impl References {
    pub fn follow(&self, object: &mut Node<'_>) {
        let mut text = |key: &str| Some(object.find(&[key])?.as_str()?.into_owned());
        let (Some(kind), Some(api_version)) = (text("kind"), text("apiVersion")) else { return };
        let field = self.kinds.reference_of(&kind).filter(|field| self.fields.contains(field));
        let Some((field, (group, _))) = field.zip(api_version.split_once('/')) else { return };
        let Some(named) = object.find(&["spec", field, "apiVersion"]) else { return };
        if named.as_str().is_some_and(|text| text.split_once('/').is_some_and(|(of, _)| of == group)) {
            *named = Node::string(&format!("{group}/{}", self.to));
        }
    }
}

impl Plan {
    /// `ruled` has, for each spoke, the paths that its rules name on either side.
    pub(crate) fn follow_references(&mut self, kinds: ClaimKinds, ruled: impl Iterator<Item = Vec<Path>>) {
        let names: Vec<String> = self.versions.iter().map(|version| version.name.clone()).collect();
        for (Version { name, link, .. }, ruled) in self.versions[1..].iter_mut().zip(ruled) {
            let Some((against, directions)) = link else { continue };
            // A rule about all of `spec` says nothing of these in particular.
            let is_free = |field: &&str| !ruled.iter().any(|path| path.len() > 1 && path.overlaps(&path_of(field)));
            let fields: Vec<_> =
                [ClaimKinds::CLAIM_REF, ClaimKinds::RESOURCE_REF].into_iter().filter(is_free).collect();
            for (from, to) in [(Side::Hub, &*name), (Side::Spoke, &names[*against])] {
                // A reference that was stale is not worth keeping: it would come back to unbind its claim.
                directions[from].unpreserved.extend(fields.iter().map(|field| path_of(field)));
                directions[from].references =
                    Some(References { kinds: kinds.clone(), fields: fields.clone(), to: to.clone() });
            }
        }
        self.claim_kinds = Some(Box::new(kinds));
    }
}
