//! Plays a history in process, and tells one that breaks a law.

use std::fmt::Write as _;

use conversion_engine::PRESERVED_PREFIX;
use serde_json::Value;

use crate::{
    Breach, Counts, History, Kinds, Request, Run, StandIn, Step, VERSIONS, World, model::view::remove_fields,
    stand_in::copy,
};

/// On a breach, also gives the index of the step.
pub fn play(history: &History, kinds: &mut Kinds) -> Result<Counts, (usize, Breach)> {
    play_watched(history, kinds, &mut |_, _| {})
}

fn play_watched(
    history: &History,
    kinds: &mut Kinds,
    watch: &mut dyn FnMut(&Step, &Run),
) -> Result<Counts, (usize, Breach)> {
    let mut compile = |world: &World| kinds.of(world).map_err(|errors| Breach::new("the config was refused", errors));
    let mut run = Run::new(compile(&history.world).map_err(|breach| (0, breach))?, "thing");
    for (index, step) in history.steps.iter().enumerate() {
        let outcome = match step {
            Step::Write(write) => run.write(write, write.serial as usize % StandIn::ORDERS).map(drop),
            Step::Change(change) => {
                // Shrinking can take away what a change needs.
                let Some(next) = run.kind.world.after(change) else { continue };
                compile(&next).and_then(|next| run.change(change, next))
            }
        };
        watch(step, &run);
        outcome.map_err(|breach| (index, breach))?;
    }
    run.counts.histories = 1;
    Ok(run.counts)
}

/// The schemas, the config, each request and what it stored, and the breach if there is one.
pub fn tell(history: &History, kinds: &mut Kinds) -> String {
    let mut before = describe(&history.world);
    let mut lines = before.clone();
    let outcome = play_watched(history, kinds, &mut |step, run| {
        match (step, &run.last_request) {
            (Step::Write(write), Some(request)) => {
                lines.push(format!("* {} {}", write.client.name(), summarise(request)));
            }
            (Step::Write(_), None) => return,
            (Step::Change(change), _) => {
                let now = describe(&run.kind.world);
                lines.push(format!("* {}", change.name()));
                lines.extend(now.iter().filter(|line| !before.contains(line)).map(|line| format!("    {line}")));
                before = now;
            }
        }
        lines.extend(run.stand_in.stored.iter().map(|stored| format!("    stored: {}", essentials(stored))));
    });
    if let Err((_, breach)) = outcome {
        lines.push(format!("BREACH: {}", breach.summary));
        lines.extend(breach.details.iter().map(|detail| format!("    {detail}")));
    }
    lines.join("\n")
}

fn describe(world: &World) -> Vec<String> {
    let mut lines: Vec<_> =
        world.versions().map(|version| format!("{}: {}", VERSIONS[version], outline(&world.schema(version)))).collect();
    let served: Vec<_> = world.served().map(|version| VERSIONS[version]).collect();
    lines.push(format!("{} is stored; {} are served", VERSIONS[world.storage], served.join(", ")));
    lines.push(format!("config: {}", world.config()));
    lines
}

/// A schema on one line.
fn outline(schema: &Value) -> String {
    let mut text = match (schema["properties"].as_object(), schema.get("additionalProperties"), schema.get("items")) {
        (Some(fields), ..) => {
            let fields: Vec<_> = fields.iter().map(|(key, field)| format!("{key}: {}", outline(field))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        (_, Some(value), _) => format!("{{*: {}}}", outline(value)),
        (.., Some(item)) => format!("[{}]", outline(item)),
        _ => schema["type"].as_str().unwrap_or_default().to_owned(),
    };
    for keyword in ["default", "x-kubernetes-list-type", "x-kubernetes-map-type"] {
        if let Some(value) = schema[keyword].as_str() {
            let _ = write!(text, " ({}={value})", keyword.trim_start_matches("x-kubernetes-"));
        }
    }
    text
}

fn summarise(request: &Request) -> String {
    let Request { verb, version, is_status, manager, body } = request;
    let mut body = body.clone();
    if body.get("kind").is_some() {
        // A stored object has shown them.
        remove_fields(&mut body, &|key, _| key.starts_with(PRESERVED_PREFIX));
        body = essentials(&body);
    }
    format!("({verb:?}{}) at {} by {manager}: {body}", if *is_status { " /status" } else { "" }, VERSIONS[*version])
}

/// The content, with preserved annotations as a list of what they say.
fn essentials(object: &Value) -> Value {
    let mut short = Value::Null;
    for key in ["spec", "status"] {
        copy(object, &mut short, key);
    }
    copy(&object["metadata"], &mut short, "labels");
    let mut kept = Vec::new();
    for (key, value) in object["metadata"]["annotations"].as_object().into_iter().flatten() {
        match value.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok()) {
            Some(entry) if key.starts_with(PRESERVED_PREFIX) => kept.push(entry),
            _ => short["annotations"][key] = value.clone(),
        }
    }
    if !kept.is_empty() {
        short["preserved"] = kept.into();
    }
    short
}
