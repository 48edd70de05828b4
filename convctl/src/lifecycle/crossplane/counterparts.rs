//! Which Composition of the new version replaces each of the old. Crossplane picks at random among those that match a
//! selector, so an object that is merely unpinned could change its implementation.

use std::collections::BTreeSet;

use conversion_api::names::COUNTERPART_OF;

use super::{Composition, Crossplane, Labels, Pins};

pub const DEFAULT_LABEL_KEY: &str = "xrd-api-version";

pub struct Counterparts<'c> {
    crossplane: &'c Crossplane,
    to: &'c str,
    /// The label in which Compositions have their version.
    label_key: &'c str,
    /// The user's choices: from a Composition or a revision to a Composition.
    chosen: &'c [(String, String)],
}

/// What an object is to use.
#[derive(Clone, Copy, Debug)]
pub struct Destination<'c> {
    pub composition: &'c Composition,
    /// Under the policy `Manual`.
    pub revision: Option<&'c str>,
}

/// Why there is no clear counterpart. Each holds the name of what lacks one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmatched {
    Missing(String),
    /// An object is held at an earlier revision, which its Composition's counterpart is no copy of.
    Revision(String),
    Ambiguous(String, Vec<String>),
    /// Objects name it, and it does not exist.
    Gone(String),
    /// The user chose it, and it is no Composition for the version.
    Unfit(String),
    Enforced(String),
    /// An object is held at an earlier revision of the enforced Composition, which goes when that is recreated.
    EnforcedRevision(String),
    NoRevisionYet(String),
}

impl Unmatched {
    pub fn explain(&self, to: &str) -> String {
        let name_it = |old: &str| format!("name it with --map {old}=NAME, or annotate it with {COUNTERPART_OF}={old}");
        match self {
            Self::Missing(old) => {
                format!("the Composition {old} has no counterpart for {to}; make one with --draft, or {}", name_it(old))
            }
            Self::Revision(old) => format!(
                "objects are held at the earlier revision {old}, which has no counterpart for {to}; make one with --draft, or {}",
                name_it(old)
            ),
            Self::Ambiguous(old, new) => {
                format!("any of {} could be the counterpart of {old}; {}", new.join(", "), name_it(old))
            }
            Self::Gone(old) => {
                format!("objects use {old}, which is gone, so its counterpart is not known; {}", name_it(old))
            }
            Self::Unfit(new) => format!("{new} is not a Composition for {to}; correct --map"),
            Self::Enforced(old) => format!(
                "the enforced Composition {old} is not for {to}, and cannot be changed; recreate it under its name, by \
                 giving the result of --draft to `kubectl replace --force -f`"
            ),
            Self::EnforcedRevision(old) => format!(
                "objects are held at the earlier revision {old}, which goes when the enforced Composition is recreated; \
                 move them to its newest revision first"
            ),
            Self::NoRevisionYet(new) => format!("Crossplane has made no revision of {new}; check that it runs"),
        }
    }
}

/// A Composition's name with `to` in the place of its version, or else after it.
pub fn name_for_version(old: &Composition, to: &str) -> String {
    let is_separator = |c: char| c == '-' || c == '.';
    let replace = |part: &str| match part.strip_prefix(&old.version) {
        Some(rest) if rest.chars().all(is_separator) => format!("{to}{rest}"),
        _ => part.to_owned(),
    };
    let name: String = old.name.split_inclusive(is_separator).map(replace).collect();
    if name == old.name { format!("{name}-{to}") } else { name }
}

impl<'c> Counterparts<'c> {
    pub fn new(crossplane: &'c Crossplane, to: &'c str) -> Self {
        Self { crossplane, to, label_key: DEFAULT_LABEL_KEY, chosen: &[] }
    }

    pub fn with(self, label_key: &'c str, chosen: &'c [(String, String)]) -> Self {
        Self { label_key, chosen, ..self }
    }

    /// All that keeps the XRD's default or any object from moving.
    pub fn unmatched(&self) -> BTreeSet<Unmatched> {
        let members = self.crossplane.members.iter().filter(|member| !member.is_deleting);
        let of_members = members.filter_map(|member| self.destination(&member.shared_pins).err());
        of_members.chain(self.enforced().err()).chain(self.default().err()).collect()
    }

    /// The counterpart of the XRD's default Composition. One that is gone, or overruled, is left as it is.
    pub fn default(&self) -> Result<Option<&'c Composition>, Unmatched> {
        let Crossplane { default, enforced, .. } = self.crossplane;
        let name = default.as_deref().filter(|name| self.crossplane.composition(name).is_some());
        match name.map(|name| self.of(name)).transpose() {
            Err(_) if enforced.is_some() => Ok(None),
            found => found,
        }
    }

    fn enforced(&self) -> Result<Option<&'c Composition>, Unmatched> {
        let found = |name: &String| self.for_new_version(name).ok_or_else(|| Unmatched::Enforced(name.clone()));
        self.crossplane.enforced.as_ref().map(found).transpose()
    }

    /// `None` for an object that has no Composition yet, and so nothing to keep.
    pub fn destination(&self, pins: &Pins) -> Result<Option<Destination<'c>>, Unmatched> {
        let is_held = pins.is_manual || !pins.revision_selector.is_empty();
        let revision = pins.revision.as_deref().filter(|_| is_held).and_then(|name| self.crossplane.revision(name));
        let is_doomed = |(of, revision): &(&Composition, &Composition)| {
            self.crossplane.enforced.as_ref() == Some(&of.name) && of.version != self.to && !of.is_at(revision)
        };
        if let Some((_, revision)) = revision.filter(is_doomed) {
            return Err(Unmatched::EnforcedRevision(revision.name.clone()));
        }
        let composition = match (self.enforced()?, revision, &pins.composition) {
            (Some(enforced), ..) => enforced,
            (None, None, _) if let Some(gone) = pins.revision.as_ref().filter(|_| pins.is_manual) => {
                self.named(gone)?.ok_or_else(|| Unmatched::Gone(gone.clone()))?
            }
            (None, Some((of, revision)), _) if of.version != self.to => self.of_revision(of, revision, pins)?,
            (None, Some((of, _)), _) if pins.is_manual => of,
            (None, _, Some(name)) => self.of(name)?,
            (None, _, None) => return Ok(None),
        };
        if !pins.is_manual {
            return Ok(Some(Destination { composition, revision: None }));
        }
        let kept = revision.filter(|(of, _)| of.name == composition.name).map(|(_, revision)| revision);
        let revision =
            kept.or(composition.revisions.last()).ok_or_else(|| Unmatched::NoRevisionYet(composition.name.clone()))?;
        Ok(Some(Destination { composition, revision: Some(&revision.name) }))
    }

    fn of_revision(&self, of: &Composition, revision: &Composition, pins: &Pins) -> Result<&'c Composition, Unmatched> {
        if let Some(named) = self.named(&revision.name)? {
            return Ok(named);
        }
        let unmatched = || Unmatched::Revision(revision.name.clone());
        if !of.is_at(revision) && pins.is_manual {
            return Err(unmatched());
        }
        let counterpart = self.of(&of.name).map_err(|why| if of.is_at(revision) { why } else { unmatched() })?;
        let is_selected = |it: &Composition| {
            self.without_version(&pins.revision_selector).all(|(key, value)| it.labels.get(key) == Some(value))
        };
        let can_be_selected =
            pins.is_manual || is_selected(counterpart) || counterpart.revisions.iter().any(is_selected);
        can_be_selected.then_some(counterpart).ok_or_else(unmatched)
    }

    /// The counterpart of a Composition: one that is named as such, or else the one that its name or its labels point to.
    pub fn of(&self, name: &str) -> Result<&'c Composition, Unmatched> {
        if let Some(found) = self.for_new_version(name).map_or_else(|| self.named(name), |own| Ok(Some(own)))? {
            return Ok(found);
        }
        let old = self.crossplane.composition(name).ok_or_else(|| Unmatched::Gone(name.to_owned()))?;
        // On the way back, a copy returns to its original.
        if let Some(original) = old.counterpart_of.as_deref().and_then(|original| self.for_new_version(original)) {
            return Ok(original);
        }
        let siblings =
            || self.crossplane.compositions.iter().filter(|it| it.version == old.version && it.name != old.name);
        let is_free = |new: &&Composition| {
            new.counterpart_of.is_none() && !siblings().any(|other| name_for_version(other, self.to) == new.name)
        };
        let is_alike = |other: &Composition| self.without_version(&old.labels).eq(self.without_version(&other.labels));
        let by_name = self.for_new_version(&name_for_version(old, self.to)).filter(is_free);
        // Having no labels at all is no likeness.
        let by_labels: Vec<_> =
            self.new_ones().filter(is_free).filter(|new| !new.labels.is_empty() && is_alike(new)).collect();
        let has_twin = || {
            siblings().any(|other| is_alike(other) && self.for_new_version(&name_for_version(other, self.to)).is_none())
        };
        match (by_name, &by_labels[..]) {
            (None, []) => Err(Unmatched::Missing(name.to_owned())),
            (Some(new), alike) if alike.is_empty() || is_alike(new) => Ok(new),
            (None, [new]) if !has_twin() => Ok(new),
            _ => Err(ambiguous(name, by_name.into_iter().chain(by_labels))),
        }
    }

    /// The counterpart that the user has chosen, or that says so itself.
    fn named(&self, old: &str) -> Result<Option<&'c Composition>, Unmatched> {
        if let Some((_, new)) = self.chosen.iter().rfind(|(known, _)| known == old) {
            return self.for_new_version(new).map(Some).ok_or_else(|| Unmatched::Unfit(new.clone()));
        }
        match self.new_ones().filter(|new| new.counterpart_of.as_deref() == Some(old)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            ref several => Err(ambiguous(old, several.iter().copied())),
        }
    }

    fn new_ones(&self) -> impl Iterator<Item = &'c Composition> {
        self.crossplane.compositions.iter().filter(|composition| composition.version == self.to)
    }

    fn for_new_version(&self, name: &str) -> Option<&'c Composition> {
        self.new_ones().find(|composition| composition.name == name)
    }

    fn without_version<'l>(&self, labels: &'l Labels) -> impl Iterator<Item = (&'l String, &'l String)> {
        labels.iter().filter(|(key, _)| *key != self.label_key)
    }
}

fn ambiguous<'c>(old: &str, candidates: impl Iterator<Item = &'c Composition>) -> Unmatched {
    Unmatched::Ambiguous(old.to_owned(), candidates.map(|new| new.name.clone()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    /// `name version key=value...`, where the key `of` stands for the annotation.
    fn composition(line: &str) -> Composition {
        let mut words = line.split(' ').map(str::to_owned);
        let (name, version) = (words.next().unwrap(), words.next().unwrap());
        let pair = |word: String| word.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned()));
        let mut labels: Labels = words.filter_map(pair).collect();
        let counterpart_of = labels.remove("of");
        Composition { name, version, labels, counterpart_of, revisions: Vec::new(), object: Value::Null }
    }

    fn crossplane(lines: &str) -> Crossplane {
        Crossplane { compositions: lines.split(", ").map(composition).collect(), ..Crossplane::default() }
    }

    fn outcome(found: Result<String, Unmatched>) -> String {
        found.unwrap_or_else(|why| format!("{why:?}").split('(').next().unwrap().to_owned())
    }

    #[test]
    fn a_counterpart_is_clear_or_there_is_none() {
        for (compositions, expected) in [
            ("a v1, a-v2 v2, b-v2 v2", "a-v2"),
            ("a.v1.kilns v1, a.v2.kilns v2", "a.v2.kilns"),
            ("a-v10 v1, a-v20 v2", "Missing"),
            ("a v1, b v2", "Missing"),
            ("a v1 xrd-api-version=v1, b v2 xrd-api-version=v2", "b"),
            ("a v1 on=gas, b v2 on=wood, c v2 on=gas", "c"),
            ("a v1 on=gas, b v2 on=gas, c v2 on=gas", "Ambiguous"),
            ("a v1 on=gas, b v1 on=gas, c v2 on=gas", "Ambiguous"),
            ("a v1 on=gas, b v1 on=gas, b-v2 v2 on=gas", "Missing"),
            ("a v1 on=gas, a-v2 v2 on=wood, c v2 on=gas", "Ambiguous"),
            ("a v1 on=gas, a-v2 v2 on=gas, c v2 of=a", "c"),
            ("a v1 on=gas, a-v2 v2 on=gas of=other", "Missing"),
            ("a v1, b v2 of=a, c v2 of=a", "Ambiguous"),
            ("a v1 of=b, b v2, a-v2 v2", "b"),
        ] {
            let crossplane = crossplane(compositions);
            let found = Counterparts::new(&crossplane, "v2").of(&crossplane.compositions[0].name);
            assert_eq!(outcome(found.map(|it| it.name.clone())), expected, "{compositions}");
        }
    }

    #[test]
    fn an_object_that_is_held_at_an_earlier_revision_moves_only_to_a_copy_of_that() {
        let destination = |more: &str, revision: &str, channel: Option<&str>| {
            let mut crossplane = crossplane(&format!("a v1, a-v2 v2 channel=dev{more}"));
            crossplane.compositions[0].revisions =
                ["a-1 v1 channel=stable", "a-2 v1 channel=dev"].map(composition).into();
            for new in &mut crossplane.compositions[1..] {
                new.revisions = vec![composition(&format!("{}-1 v2", new.name))];
            }
            let pins = Pins {
                composition: Some("a".to_owned()),
                revision: Some(revision.to_owned()),
                is_manual: channel.is_none(),
                revision_selector: channel.map(|it| ("channel".to_owned(), it.to_owned())).into_iter().collect(),
                ..Pins::default()
            };
            let found = Counterparts::new(&crossplane, "v2").destination(&pins).map(Option::unwrap);
            outcome(found.map(|it| it.revision.unwrap_or(&it.composition.name).to_owned()))
        };
        assert_eq!(destination("", "a-2", None), "a-v2-1");
        assert_eq!(destination("", "a-1", None), "Revision");
        assert_eq!(destination(", old v2 of=a-1", "a-1", None), "old-1");
        assert_eq!(destination("", "a-0", None), "Gone");
        assert_eq!(destination("", "a-2", Some("dev")), "a-v2");
        assert_eq!(destination("", "a-1", Some("stable")), "Revision");
    }
}
