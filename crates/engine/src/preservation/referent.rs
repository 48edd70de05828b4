//! Ties what is kept of a reference, such as its namespace and uid, to the object that the reference names.

use serde::{Deserialize, Serialize};

use crate::document::Node;
use crate::plan::Checksum;

/// The length of the reference's path, and sums of its name, kind and group. A sum is 0 where there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Referent(usize, [u64; 3]);

impl Referent {
    pub fn of(reference: &mut Node<'_>, depth: usize) -> Self {
        let mut text = |key: &str| Some(reference.find(&[key])?.as_str()?.into_owned());
        let of_version = text("apiVersion").map(|it| it.split_once('/').map_or("", |(group, _)| group).to_owned());
        let parts = [text("name"), text("kind"), of_version.or_else(|| text("group")).or_else(|| text("apiGroup"))];
        Self(depth, parts.map(|part| part.map_or(0, |part| Checksum::default().then(&part).short())))
    }

    /// For the version of a kind, which is the same for every object of it.
    pub fn of_any_name(self) -> Self {
        Self(self.0, [0, self.1[1], self.1[2]])
    }

    pub fn depth(self) -> usize {
        self.0
    }

    /// A part that either lacks is no difference, since server-side apply converts partial objects.
    pub fn differs_from(self, other: Self) -> bool {
        self.1.into_iter().zip(other.1).any(|(own, other)| own != other && own != 0 && other != 0)
    }
}
