//! What Crossplane has for one XRD: its Compositions, their revisions, and the composites and claims that use them.

mod counterparts;
mod members;

use std::collections::{BTreeMap, BTreeSet};

use conversion_api::TargetKind;
use conversion_api::names::COUNTERPART_OF;
pub use counterparts::{Counterparts, DEFAULT_LABEL_KEY, Destination, Unmatched, name_for_version};
pub use members::{Member, Pins, read_members};
use serde::Deserialize;
use serde_json::Value;

use super::Observed;
use crate::cluster::{Cluster, Collection, RequestError};

/// Crossplane's label on a revision.
const COMPOSITION_NAME: &str = "crossplane.io/composition-name";

/// How far apart, in a template, an object's `apiVersion` and `kind` are looked for.
const NEAR_LINES: usize = 2;

pub type Labels = BTreeMap<String, String>;

/// A Composition, or one of its revisions.
#[derive(Debug)]
pub struct Composition {
    pub name: String,
    /// The XRD's version that it is for.
    pub version: String,
    pub labels: Labels,
    pub counterpart_of: Option<String>,
    /// Oldest first. A revision has none.
    pub revisions: Vec<Composition>,
    pub object: Value,
}

#[derive(Debug, Default)]
pub struct Crossplane {
    pub compositions: Vec<Composition>,
    pub default: Option<String>,
    pub enforced: Option<String>,
    /// The composites, and then the claims, each by name.
    pub members: Vec<Member>,
    /// The user may not list revisions, so no Composition has any here.
    pub unseen: Option<RequestError>,
    /// The Compositions, of any XRD, whose steps name one of this XRD's kinds, by the version that they name.
    emitting: BTreeMap<String, Vec<String>>,
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn labels(value: &Value) -> Labels {
    Labels::deserialize(value).unwrap_or_default()
}

impl Composition {
    /// `None` if it is another XRD's.
    fn of(object: Value, xrd: &Observed) -> Option<Self> {
        let (metadata, composes) = (&object["metadata"], &object["spec"]["compositeTypeRef"]);
        let version = composes["apiVersion"].as_str()?.strip_prefix(xrd.group())?.strip_prefix('/')?;
        Some(Self {
            name: text(&metadata["name"]).filter(|_| composes["kind"].as_str() == xrd.kinds().next())?,
            version: version.to_owned(),
            labels: labels(&metadata["labels"]),
            counterpart_of: text(&metadata["annotations"][COUNTERPART_OF]),
            revisions: Vec::new(),
            object,
        })
    }

    /// A revision's.
    pub fn number(&self) -> i64 {
        self.object["spec"]["revision"].as_i64().unwrap_or_default()
    }

    /// Whether this is the newest of its revisions, which is the Composition as it stands.
    fn is_at(&self, revision: &Self) -> bool {
        self.revisions.last().is_some_and(|newest| newest.name == revision.name)
    }
}

impl Crossplane {
    /// For a CRD, only the Compositions that emit its kind.
    pub async fn read(cluster: &Cluster, xrd: &Observed) -> Result<Self, RequestError> {
        let named = |role: &str| text(&xrd.definition["spec"][role]["name"]);
        let (default, enforced) = (named("defaultCompositionRef"), named("enforcedCompositionRef"));
        let mut crossplane = Self { default, enforced, ..Self::default() };
        let kind = |plural: &str| Collection::defined_by(&format!("{plural}.apiextensions.crossplane.io"), "v1");
        let mut pages = cluster.pages(kind("compositions"));
        while let Some(page) = RequestError::absent_as_none(pages.next_values().await)?.flatten() {
            for object in page {
                crossplane.add(object, xrd);
            }
        }
        for composition in &mut crossplane.compositions {
            let mut pages = cluster
                .pages(kind("compositionrevisions").labelled(format!("{COMPOSITION_NAME}={}", composition.name)));
            // Those of an earlier Composition of this name linger until they are collected.
            let is_own =
                |it: &Value| it["metadata"]["ownerReferences"][0]["uid"] == composition.object["metadata"]["uid"];
            let mut revisions = Vec::new();
            loop {
                match RequestError::absent_as_none(pages.next_values().await).map(Option::flatten) {
                    Ok(Some(page)) => {
                        revisions.extend(page.into_iter().filter(is_own).filter_map(|it| Composition::of(it, xrd)));
                    }
                    Ok(None) => break,
                    Err(failure) if failure.is_forbidden() => crossplane.unseen = Some(failure),
                    Err(failure) => return Err(failure),
                }
            }
            revisions.sort_by_key(Composition::number);
            composition.revisions = revisions;
        }
        if xrd.target.kind == TargetKind::Xrd {
            crossplane.members = read_members(cluster, xrd).await?;
        }
        Ok(crossplane)
    }

    /// The objects that are not Synced because of a version: that of their Composition, or of a reference.
    pub fn left_behind(&self, storage: &str) -> Vec<&Member> {
        let stale = self.members.iter().filter(|member| member.stale_reference.is_some());
        let stale: BTreeSet<&String> = stale.map(|member| &member.composite).collect();
        let is_behind =
            |it: &&Member| stale.contains(&it.composite) || self.version_used_by(it).is_some_and(|it| it != storage);
        self.unsynced().filter(is_behind).collect()
    }

    fn add(&mut self, object: Value, xrd: &Observed) {
        let spec = object["spec"].as_object().into_iter().flatten().filter(|(key, _)| *key != "compositeTypeRef");
        let mut versions = Vec::new();
        spec.for_each(|(_, part)| find_named_versions(part, xrd, &mut versions));
        versions.sort();
        versions.dedup();
        for version in versions {
            self.emitting.entry(version).or_default().extend(text(&object["metadata"]["name"]));
        }
        self.compositions.extend(Composition::of(object, xrd));
    }

    pub fn composition(&self, name: &str) -> Option<&Composition> {
        self.compositions.iter().find(|composition| composition.name == name)
    }

    /// The revision of this name, after its Composition.
    pub fn revision(&self, name: &str) -> Option<(&Composition, &Composition)> {
        self.compositions.iter().find_map(|of| Some((of, of.revisions.iter().find(|revision| revision.name == name)?)))
    }

    /// The names of the Compositions for a version.
    pub fn composing(&self, version: &str) -> Vec<&str> {
        self.compositions.iter().filter(|it| it.version == version).map(|it| it.name.as_str()).collect()
    }

    pub fn emitting(&self, version: &str) -> Vec<&str> {
        self.emitting.get(version).into_iter().flatten().map(String::as_str).collect()
    }

    /// The Composition that Crossplane uses for an object.
    pub fn used_by(&self, member: &Member) -> Option<&Composition> {
        let Pins { composition, revision, is_manual, .. } = &member.shared_pins;
        let pinned = revision.as_deref().filter(|_| *is_manual).and_then(|name| self.revision(name));
        pinned.map(|(of, _)| of).or_else(|| self.composition(self.enforced.as_ref().or(composition.as_ref())?))
    }

    pub fn version_used_by(&self, member: &Member) -> Option<&str> {
        self.used_by(member).map(|composition| composition.version.as_str())
    }

    pub fn unsynced(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| !member.is_synced && !member.is_deleting)
    }
}

/// Adds each version at which a part of a Composition names one of the XRD's kinds: as an object, or in a template.
fn find_named_versions(part: &Value, xrd: &Observed, found: &mut Vec<String>) {
    let mut search = |with_version: &str, with_kind: &str| {
        if xrd.kinds().any(|kind| with_kind.split(|c: char| !c.is_alphanumeric()).any(|word| word == kind)) {
            let words = with_version.split(|c: char| !c.is_alphanumeric() && !"./-".contains(c));
            found.extend(words.filter_map(|word| word.strip_prefix(xrd.group())?.strip_prefix('/')).map(str::to_owned));
        }
    };
    match part {
        // A template may emit other kinds of the group, at other versions.
        Value::String(template) => {
            for lines in template.split("\n---").map(|document| document.lines().collect::<Vec<_>>()) {
                for (at, line) in lines.iter().enumerate().filter(|(_, line)| line.contains(xrd.group())) {
                    let near = lines[at.saturating_sub(NEAR_LINES)..].iter().take(at.min(NEAR_LINES) + 1 + NEAR_LINES);
                    search(line, &near.copied().collect::<Vec<_>>().join(" "));
                }
            }
        }
        Value::Array(items) => items.iter().for_each(|item| find_named_versions(item, xrd, found)),
        Value::Object(fields) => {
            search(part["apiVersion"].as_str().unwrap_or_default(), part["kind"].as_str().unwrap_or_default());
            fields.values().for_each(|field| find_named_versions(field, xrd, found));
        }
        _ => {}
    }
}
