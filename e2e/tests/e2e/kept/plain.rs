//! Hand-written webhooks. What goes wrong with one of these too is a limit of the apiserver's.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Result, bail};
use e2e::{Bed, StandIn};
use serde_json::{Value, json};

use super::{items, merge, text};

/// Converts an object to `v1`, or else to `v2`.
type Convert = fn(&mut Value, bool) -> Result<()>;

pub async fn start(bed: &Bed, name: &str) -> Result<StandIn> {
    let convert: Convert = match name {
        "wrapping" => wrapping,
        "hiding" => hiding,
        "numbering" => numbering,
        "refusing" => |_, _| bail!("closed"),
        _ => bail!("there is no webhook {name:?}"),
    };
    bed.stand_in(move |http| {
        let request = &http.body()["request"];
        let (desired, mut objects) = (&request["desiredAPIVersion"], items(&request["objects"]).to_vec());
        let converted = objects.iter_mut().try_for_each(|object| {
            object["apiVersion"] = desired.clone();
            convert(object, text(desired).ends_with("/v1"))
        });
        let result = match converted {
            Ok(()) => json!({"status": "Success"}),
            Err(error) => json!({"status": "Failure", "message": error.to_string()}),
        };
        let response = json!({"uid": request["uid"], "result": result, "convertedObjects": objects});
        Some((200, json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": response})))
    })
    .await
}

/// `spec.cleaning` is an object at `v2`, and a list of one at `v1`.
fn wrapping(object: &mut Value, to_v1: bool) -> Result<()> {
    if let Some(cleaning) = object.pointer_mut("/spec/cleaning").filter(|cleaning| !cleaning.is_null()) {
        *cleaning = match (to_v1, items(cleaning)) {
            (true, _) => json!([cleaning]),
            (false, [only]) => only.clone(),
            (false, _) => bail!("expected one item"),
        };
    }
    Ok(())
}

/// `spec.pin` is an annotation at `v1`.
fn hiding(object: &mut Value, to_v1: bool) -> Result<()> {
    let (field, annotation) = (object["spec"]["pin"].clone(), object["metadata"]["annotations"]["pin"].clone());
    match (to_v1, &field, &annotation) {
        (true, Value::Null, _) | (false, _, Value::Null) => {}
        (true, _, Value::Null) | (false, Value::Null, _) => {
            merge(object, &json!({"spec": {"pin": annotation}, "metadata": {"annotations": {"pin": field}}}));
        }
        _ => bail!("it has two pins"),
    }
    Ok(())
}

/// Gives each result a new annotation, so that it shows if one is ever stored.
fn numbering(object: &mut Value, _: bool) -> Result<()> {
    static CONVERSIONS: AtomicU64 = AtomicU64::new(0);
    let number = CONVERSIONS.fetch_add(1, Ordering::Relaxed).to_string();
    let Some(metadata) = object.get_mut("metadata") else { bail!("no metadata") };
    metadata["annotations"]["conversion"] = number.into();
    Ok(())
}
