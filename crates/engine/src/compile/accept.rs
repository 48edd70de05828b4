//! Sets aside the warnings that a config accepts.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::finding::{Code, Finding, Note, Place, suggest};
use crate::language::{Acceptance, Rules};
use crate::path::Path;
use crate::schema::{Schema, Schemas};

/// These are mended in the list that they are about.
const ABOUT_DECLARATIONS: [Code; 3] = [Code::UnlistedHiddenField, Code::NothingHidden, Code::NothingAccepted];

/// One code and one path of `accept`.
struct Entry<'r> {
    code: &'r str,
    /// As findings spell it.
    path: Option<String>,
    place: Place,
}

fn entries(rules: &Rules) -> Vec<Entry<'_>> {
    let mut entries = Vec::new();
    for (index, given) in rules.accept.iter().enumerate() {
        let place = Place::default().below(format_args!("accept/{index}"));
        let mut add = |path: Option<&String>, place: Place| {
            let spelled = |text: &String| Path::parse(text).map_or_else(|_| text.clone(), |path| path.to_string());
            entries.push(Entry { code: &given.code, path: path.map(spelled), place });
        };
        if given.path.is_some() || given.paths.is_empty() {
            add(given.path.as_ref(), place.clone());
        }
        for (index, path) in given.paths.iter().enumerate() {
            add(Some(path), place.below(format_args!("paths/{index}")));
        }
    }
    entries
}

/// Takes the accepted findings out, and returns them.
pub(super) fn set_aside(rules: &Rules, findings: &mut Vec<Finding>) -> Vec<Finding> {
    let entries = entries(rules);
    let wanted: HashSet<_> = entries.iter().map(|entry| (entry.code, entry.path.as_deref())).collect();
    let is_accepted = |finding: &mut Finding| {
        finding.is_acceptable
            && !ABOUT_DECLARATIONS.contains(&finding.code)
            && wanted.contains(&(finding.code.as_str(), finding.path.as_deref()))
    };
    findings.extract_if(.., is_accepted).collect()
}

/// A finding for each entry that accepts none. `left` are those that were not set aside.
pub(super) fn find_unused(rules: &Rules, schemas: &Schemas, accepted: &[Finding], left: &[Finding]) -> Vec<Finding> {
    let known = accepted.iter().map(|finding| (finding, true)).chain(left.iter().map(|finding| (finding, false)));
    let known: HashMap<_, _> =
        known.rev().map(|(it, is_accepted)| ((it.code.as_str(), it.path.as_deref()), is_accepted)).collect();
    let roots = LazyCell::new(|| {
        schemas.versions.iter().map(|it| Arc::new(Schema::parse_root(&it.schema))).collect::<Vec<_>>()
    });
    let is_field =
        |text: &String| Path::parse(text).is_ok_and(|path| roots.iter().any(|root| root.at(&path).is_some()));
    let codes = Code::ALL.iter().map(|known| known.as_str()).chain(Acceptance::CODES_OF_TESTS);
    let unused = |Entry { code, path, place }: Entry<'_>| {
        let about = path.as_ref().map_or_else(|| "that names no field".to_owned(), |path| format!("about {path}"));
        let (message, remedy) = match known.get(&(code, path.as_deref())) {
            Some(true) => return None,
            Some(false) => (
                format!("the {code} finding {about} cannot be accepted"),
                "remove the entry, and mend the finding".to_owned(),
            ),
            None if Acceptance::CODES_OF_TESTS.contains(&code) && path.as_ref().is_some_and(is_field) => return None,
            None if codes.clone().all(|known| known != code) => {
                (format!("no finding has the code `{code}`"), suggest(code, codes.clone()))
            }
            None if known.contains_key(&(code, None)) => {
                (format!("there is no {code} finding {about}"), "leave out the path: the finding names none".to_owned())
            }
            None => (
                format!("there is no {code} finding {about}"),
                "remove it, or give it the path that the finding names".to_owned(),
            ),
        };
        Some(Note::warning(Code::NothingAccepted, message, remedy).at(&place, false))
    };
    entries(rules).into_iter().filter_map(unused).collect()
}
