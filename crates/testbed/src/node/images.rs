//! Stands in for a registry: an image's tag says which local binary runs.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};

use crate::Cluster;

pub(super) struct Images {
    /// For every tag that is not listed.
    default: PathBuf,
    /// `None` for an image that cannot be pulled.
    by_tag: Mutex<HashMap<String, Option<PathBuf>>>,
}

impl Images {
    pub fn new(default: PathBuf) -> Self {
        Self { default, by_tag: Mutex::new(HashMap::from([("unpullable".to_owned(), None)])) }
    }

    pub fn pull(&self, image: &str) -> Result<PathBuf> {
        let by_tag = self.by_tag.lock().expect("no panic under this lock");
        let listed = image.rsplit_once(':').and_then(|(_, tag)| by_tag.get(tag));
        listed.map_or_else(|| Some(self.default.clone()), Clone::clone).context("cannot pull the image")
    }
}

impl Cluster {
    /// Containers that start from now on, from an image with this tag, run this program. With `None` they wait, as if
    /// the image could not be pulled.
    pub fn tag_image(&self, tag: &str, program: Option<&Path>) {
        let mut by_tag = self.egress.node.images.by_tag.lock().expect("no panic under this lock");
        by_tag.insert(tag.to_owned(), program.map(Path::to_owned));
    }
}
