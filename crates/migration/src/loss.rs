//! Whether rewriting a CRD's objects would lose data, for each way in which it may be converted.

use conversion_engine::{Code, Path, Rules, Schemas, analyze_wired};
use serde_json::Value;

use crate::{Crd, Error};

const LOSING_NOTHING: [Code; 6] = [
    Code::DifferingDefault,
    Code::PreservedElsewhere,
    Code::RejectedValue,
    Code::UnfilledRequiredField,
    Code::UnknownKey,
    Code::VersionWithoutRules,
];

pub(crate) struct Verdict {
    pub warnings: Vec<String>,
    /// The paths, in any version, that conversion may change. `None` if that is not known.
    pub converted: Option<Vec<Path>>,
}

pub(crate) fn with_rules(crd: &Crd, rules: &Rules, schemas: &Schemas) -> Result<Verdict, Error> {
    let analysis = analyze_wired(rules, schemas);
    if let Some(finding) = analysis.lossy_storage() {
        let problem = format!("{}; {}", finding.message, finding.remedy);
        return Err(Error::LossyStorage { crd: crd.name.clone(), problem });
    }
    if let Some(finding) = analysis.errors().next() {
        let problem = format!("is wired to rules that no longer fit it ({finding})");
        return Err(Error::ConversionNotReady { crd: crd.name.clone(), problem });
    }
    let stored = analysis.spokes.iter().filter(|spoke| crd.earlier_versions().any(|stored| *stored == spoke.version));
    let dropping: Vec<_> = stored.filter(|spoke| !spoke.lossless.spoke_to_hub).collect();
    if !dropping.is_empty() {
        // A config may be Ready with a loss that nobody has acknowledged. Strict analysis makes an error of that.
        let strict = analyze_wired(&Rules { strict: true, ..rules.clone() }, schemas);
        if let Some(finding) = strict.errors().find(|finding| !LOSING_NOTHING.contains(&finding.code)) {
            return Err(Error::LossyStorage { crd: crd.name.clone(), problem: finding.to_string() });
        }
    }
    let warnings = dropping.into_iter().map(|spoke| {
        format!(
            "what the rules drop on the way from {} is removed for good from objects of {}",
            spoke.version, crd.name
        )
    });
    let reports = analysis.spokes.iter().flat_map(|spoke| &spoke.rules);
    let paths = reports.flat_map(|rule| rule.hub_paths.iter().chain(&rule.spoke_paths));
    Ok(Verdict { warnings: warnings.collect(), converted: paths.map(|path| Path::parse(path).ok()).collect() })
}

pub(crate) fn with_unknown_rules(crd: &Crd) -> Verdict {
    let warning =
        format!("{} is converted by a webhook whose rules are not known, so loss cannot be ruled out", crd.name);
    Verdict { warnings: vec![warning], converted: None }
}

/// The apiserver then only relabels an object, and prunes what the storage version does not declare.
pub(crate) fn without_webhook(crd: &Crd) -> Result<Verdict, Error> {
    let (schemas, storage) = (&crd.target.schemas, &crd.storage_version);
    for version in crd.earlier_versions() {
        let Some((from, to)) = schemas.version(version).zip(schemas.version(storage)) else { continue };
        if let Some(path) = pruned(&from.schema, &to.schema, &Path::default()) {
            let problem = format!(
                "it has no conversion webhook, and {storage} has no place for {path} of {version}; give it a \
                 conversion config"
            );
            return Err(Error::LossyStorage { crd: crd.name.clone(), problem });
        }
    }
    Ok(Verdict { warnings: Vec::new(), converted: Some(Vec::new()) })
}

/// The first field that a value of the schema `from` can hold, and that would be pruned or mistyped under `to`.
fn pruned(from: &Value, to: &Value, path: &Path) -> Option<Path> {
    let is_open = |schema: &Value| schema["x-kubernetes-preserve-unknown-fields"] == true;
    let is_retyped = to["type"].is_string() && from["type"] != to["type"];
    let is_widened = from["type"] == "integer" && to["type"] == "number";
    if is_retyped && !is_widened || is_open(from) && !is_open(to) {
        return Some(path.clone());
    }
    let declared = from["properties"].as_object().into_iter().flatten();
    let declared =
        declared.filter(|(name, _)| !path.is_empty() || !["apiVersion", "kind", "metadata"].contains(&name.as_str()));
    let named = declared.map(|(name, field)| {
        (field, to["properties"].get(name).or_else(|| to.get("additionalProperties")), path.child(name))
    });
    let each = ["items", "additionalProperties"]
        .into_iter()
        .filter_map(|key| Some((from.get(key)?, to.get(key), path.each())));
    named.chain(each).find_map(|(from, place, path)| match place {
        Some(place) => pruned(from, place, &path),
        None => (!is_open(to)).then_some(path),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn relabelling_is_safe_only_into_a_schema_that_holds_every_field() {
        let object = |fields: Value| json!({"type": "object", "properties": fields});
        let list = |fields: Value| object(json!({"parts": {"type": "array", "items": object(fields)}}));
        let (text, open) =
            (json!({"type": "string"}), json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
        let pruned_at = |from: &Value, to: &Value| pruned(from, to, &Path::default()).map(|path| path.to_string());
        let (small, large) = (list(json!({"a": text})), list(json!({"a": text, "b": text})));
        assert_eq!(pruned_at(&small, &large), None);
        assert_eq!(pruned_at(&large, &open), None);
        assert_eq!(pruned_at(&object(json!({"metadata": {"type": "object"}})), &small), None);
        assert_eq!(pruned_at(&large, &small).unwrap(), "parts[].b");
        assert_eq!(pruned_at(&small, &list(json!({"a": {"type": "integer"}}))).unwrap(), "parts[].a");
        assert_eq!(pruned_at(&list(json!({"a": open})), &list(json!({"a": object(json!({}))}))).unwrap(), "parts[].a");
    }
}
