//! What applying the files would do to the objects that a cluster stores.

use anyhow::{Context, Result, anyhow, ensure};
use conversion_api::wiring::Conversion;
use conversion_api::{Route, Target, TargetKind, TargetRef};
use conversion_engine::{ConvertError, Path, Plan, plan_for_live};
use serde_json::Value;

use super::loss::leads_to;
use super::report::{Issue, IssueType};
use crate::cluster::Cluster;
use crate::compare::{Difference, Field, quote};
use crate::input::TargetFile;
use crate::output;
use crate::versions::{Version, Versions};
use crate::views::{Views, alterations};

/// A field whose change is intended: `[VERSION:]PATH`.
#[derive(Clone, Debug)]
pub struct Accepted {
    version: Option<String>,
    path: Path,
}

impl Accepted {
    pub fn parse(text: &str) -> Result<Self> {
        // A quoted key may hold a colon.
        let prefixed = text.split_once(':').filter(|(version, _)| !version.contains(['.', '[']));
        let (version, path) = prefixed.map_or((None, text), |(version, path)| (Some(version.to_owned()), path));
        let path = Path::parse(path).map_err(|error| anyhow!("{error}; write it like v1:spec.ports[].name"))?;
        Ok(Self { version, path })
    }

    pub fn check(&self, versions: &Versions) -> Result<()> {
        self.version.iter().try_for_each(|name| versions.get(name).map(drop)).context("--accept-change")
    }

    fn covers(&self, version: &str, field: &Field) -> bool {
        self.version.as_ref().is_none_or(|own| own == version)
            && self.path.len() <= field.0.len()
            && leads_to(&self.path, field)
    }
}

/// How the files would convert and store the objects.
pub struct Proposed<'p> {
    pub views: Views<'p>,
    pub storage: &'p str,
    pub accepted: &'p [Accepted],
}

/// How a cluster converts and stores the objects today.
pub struct Present {
    versions: Versions,
    pub storage: String,
    /// The other versions that an object may still be stored in.
    earlier: Vec<String>,
    converter: Converter,
}

enum Converter {
    Relabelling,
    Rules(Plan),
    /// Only the storage version's view is then known.
    Unknown,
}

impl Present {
    pub async fn of(file: &TargetFile, cluster: &Cluster) -> Result<Self> {
        let target = cluster.target(&file.target.reference()).await?;
        let crd = match target.kind {
            TargetKind::Crd => None,
            TargetKind::Xrd => {
                Some(cluster.target(&TargetRef { kind: TargetKind::Crd, name: target.name.clone() }).await?)
            }
        };
        let Target { schemas, stored_versions, .. } = crd.as_ref().unwrap_or(&target);
        let storage = schemas.storage_version.clone();
        let converter = Converter::of(&target, cluster).await?;
        if matches!(converter, Converter::Unknown) {
            output::warn(format_args!(
                "the rules that convert {} today are not known, so stored objects are compared only at {storage}",
                target.name
            ));
        }
        let earlier = stored_versions.iter().filter(|version| **version != storage).cloned().collect();
        Ok(Self { versions: Versions::new(file.group(), &target.schemas), storage, earlier, converter })
    }

    pub fn serves_storage(&self) -> bool {
        self.versions.get(&self.storage).is_ok_and(|version| version.served)
    }

    fn views(&self) -> Views<'_> {
        let plan = if let Converter::Rules(plan) = &self.converter { Some(plan) } else { None };
        Views { versions: &self.versions, plan }
    }

    fn knows(&self, name: &str) -> Option<&Version> {
        let is_known = name == self.storage || !matches!(self.converter, Converter::Unknown);
        self.versions.get(name).ok().filter(|_| is_known && self.views().reaches(name))
    }

    /// What the files would alter in an object that was read at the storage version.
    pub fn compare(&self, proposed: &Proposed<'_>, object: &Value) -> Vec<Issue> {
        let mut comparison = Comparison { proposed, present: self, found: Vec::new() };
        comparison.of_stored(object, &self.storage, "");
        // No read says which version an object is stored in.
        for version in self.earlier.iter().filter_map(|name| self.knows(name)) {
            if let Ok(stored) = self.views().read(object, version) {
                comparison.of_stored(&stored, &version.name, &format!(", if it is still stored as {}", version.name));
            }
        }
        comparison.found
    }
}

impl Converter {
    async fn of(target: &Target, cluster: &Cluster) -> Result<Self> {
        let id = match &target.conversion {
            Conversion::None => return Ok(Self::Relabelling),
            Conversion::Ours(wiring) => match &wiring.route {
                Route::Revision(id) => id,
                Route::Newest | Route::Closed => return Ok(Self::Unknown),
            },
            Conversion::Foreign(_) => return Ok(Self::Unknown),
        };
        let Some(revision) = cluster.find_revision(id).await? else { return Ok(Self::Unknown) };
        ensure!(revision.target == target.reference(), "ConversionRevision {id} is not for {}", target.name);
        Ok(plan_for_live(&revision.rules, &revision.schemas, &target.schemas).map_or(Self::Unknown, Self::Rules))
    }
}

struct Comparison<'c> {
    proposed: &'c Proposed<'c>,
    present: &'c Present,
    found: Vec<Issue>,
}

impl Comparison<'_> {
    fn of_stored(&mut self, stored: &Value, stored_as: &str, condition: &str) {
        let (present, future) = (self.present, self.proposed.views);
        if future.versions.get(stored_as).is_err() {
            let detail = format!("the file has no {stored_as}, which objects are stored in; see `convctl retire`");
            return self.add(IssueType::Error, "(stored object)".to_owned(), [stored_as; 2], detail);
        }
        let storage = future.versions.get(self.proposed.storage).ok();
        let rewritten = storage.filter(|storage| storage.name != stored_as).and_then(|storage| {
            let condition = format!(", once it is stored as {}{condition}", storage.name);
            let rewritten = future.read(stored, storage);
            let rewritten = rewritten.map_err(|error| self.refused([stored_as, &storage.name], &error, &condition));
            Some((rewritten.ok()?, condition))
        });
        for version in future.versions.iter().filter(|version| version.served && future.reaches(&version.name)) {
            let Some(today) = present.knows(&version.name).filter(|today| today.served) else { continue };
            // What cannot be read today has nothing to lose.
            let Ok(before) = present.views().shown(stored, today) else { continue };
            let ends = [stored_as, version.name.as_str()];
            let states = rewritten.iter().map(|(object, condition)| (object, condition.as_str()));
            for (object, condition) in [(stored, condition)].into_iter().chain(states) {
                match future.shown(object, version) {
                    Ok(after) => alterations(&before, &after).iter().for_each(|it| self.altered(ends, it, condition)),
                    Err(error) => self.refused(ends, &error, condition),
                }
            }
        }
    }

    fn altered(&mut self, ends: [&str; 2], Difference { field, before, after }: &Difference<'_>, condition: &str) {
        let version = ends[1];
        let change = format!("at {version} it is {} today, and would be {}{condition}", quote(*before), quote(*after));
        if self.proposed.accepted.iter().any(|accepted| accepted.covers(version, field)) {
            self.add(IssueType::AcceptedChange, field.to_string(), ends, change);
        } else {
            let detail = format!("{change}; correct the files, or pass --accept-change");
            self.add(IssueType::StoredChange, field.to_string(), ends, detail);
        }
    }

    fn refused(&mut self, ends: [&str; 2], error: &ConvertError, condition: &str) {
        let detail = match condition.strip_prefix(", ") {
            Some(condition) => format!("{condition}: {error}"),
            None => error.to_string(),
        };
        self.add(IssueType::Error, "(stored object)".to_owned(), ends, detail);
    }

    /// Only the first finding about a field at a version is kept: it is the one with the fewest conditions.
    fn add(&mut self, kind: IssueType, field: String, [from, to]: [&str; 2], detail: String) {
        if !self.found.iter().any(|issue| issue.field == field && issue.to == to) {
            self.found.push(Issue::new(kind, field, from, to, detail));
        }
    }
}
