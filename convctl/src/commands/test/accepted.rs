//! The warnings and notices that the config accepts: by their own code, or by that of the finding that foretells them.

use conversion_engine::{Analysis, Code, Path, Rules};

use super::report::{Issue, IssueType};

/// As in [`conversion_engine::Acceptance::CODES_OF_TESTS`].
const ACCEPTABLE: [IssueType; 5] = [
    IssueType::RejectedResult,
    IssueType::AddedDefault,
    IssueType::UnconvertedPartial,
    IssueType::Unconvertible,
    IssueType::BrokenValidation,
];

pub struct AcceptedFindings(Vec<(IssueType, Path)>);

impl AcceptedFindings {
    pub fn of(rules: &Rules, analysis: &Analysis) -> Self {
        let mut accepted = Vec::new();
        for finding in &analysis.accepted {
            let kinds: &[IssueType] = match finding.code {
                Code::RejectedValue | Code::UnfilledRequiredField | Code::UnlistedGroup => &[IssueType::RejectedResult],
                Code::DifferingDefault => &[IssueType::AddedDefault],
                Code::FoldedFields => &[IssueType::UnconvertedPartial],
                _ => &[],
            };
            for path in finding.path.iter().chain(&finding.other_path).filter_map(|text| Path::parse(text).ok()) {
                accepted.extend(kinds.iter().map(|kind| (*kind, path.clone())));
            }
        }
        for kind in ACCEPTABLE {
            let entries = rules.accept.iter().filter(|entry| entry.code == format!("{kind:?}"));
            accepted.extend(
                entries
                    .flat_map(conversion_engine::Acceptance::all_paths)
                    .filter_map(|text| Some((kind, Path::parse(text).ok()?))),
            );
        }
        Self(accepted)
    }

    pub fn covers(&self, issue: &Issue) -> bool {
        let field = format!(".{}", issue.field);
        // A default brings all that is inside it.
        let cuts = field.match_indices(['.', '[']).map(|(at, _)| at).filter(|_| issue.kind == IssueType::AddedDefault);
        let mut accepted = self.0.iter().filter(|(kind, _)| *kind == issue.kind);
        accepted.any(|(_, path)| {
            path.to_string() == issue.field || cuts.clone().chain([field.len()]).any(|end| is_at(&field[..end], path))
        })
    }
}

/// `field` has list indices and map keys, and a dot before its first key. A map's key may itself hold dots.
fn is_at(field: &str, path: &[String]) -> bool {
    let Some((key, rest)) = path.split_first() else { return field.is_empty() };
    if !Path::is_each(key) {
        return field
            .strip_prefix('.')
            .and_then(|it| it.strip_prefix(key.as_str()))
            .is_some_and(|after| is_at(after, rest));
    }
    match field.strip_prefix('[') {
        Some(index) => index.split_once(']').is_some_and(|(_, after)| is_at(after, rest)),
        None => {
            field.starts_with('.')
                && (2..=field.len()).any(|end| field.get(end..).is_some_and(|after| is_at(after, rest)))
        }
    }
}
