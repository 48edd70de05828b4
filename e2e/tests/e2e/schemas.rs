//! The apiserver judges what we make of drawn schemas. `DRAWN_SCHEMAS` sets how many, and `DRAWN_SEED` the first seed.

mod draw;

use std::collections::BTreeMap;
use std::env;

use anyhow::{Result, bail, ensure};
use conversion_engine::schema::Schema;
use conversion_engine::{Schemas, Validations, VersionSchema, analyze, same_value};
use conversion_testbed::{Object, eventually};
use draw::Draw;
use e2e::{Bed, TERASKY, shared};
use regex::Regex;
use serde_json::{Map, Value, json};

/// Each seed has a field of its own in a CRD that many share.
const SCHEMAS_PER_CRD: usize = 50;
const DEPTH: u8 = 3;
const VALUES: u8 = 8;

fn seeds() -> Result<Vec<u64>> {
    let setting = |name: &str, default: u64| env::var(name).map_or(Ok(default), |text| text.parse());
    let first = setting("DRAWN_SEED", 0)?;
    Ok((first..first + setting("DRAWN_SCHEMAS", 200)?).collect())
}

fn object_of(fields: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Value {
    json!({"type": "object", "properties": Value::from_iter(fields)})
}

struct Drawn {
    crd: Object,
    group: String,
}

impl Drawn {
    /// From the schemas of `spec` at v1, v2 and so on. The last is stored.
    async fn install(bed: &Bed, group: String, specs: &[Value]) -> Result<Self> {
        let version = |(spec, number): (&Value, usize)| {
            let schema = json!({"openAPIV3Schema": object_of([("spec", spec.clone())])});
            json!({"name": format!("v{number}"), "served": true, "storage": number == specs.len(), "schema": schema})
        };
        let versions: Vec<_> = specs.iter().zip(1..).map(version).collect();
        let manifest = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("things.{group}")},
            "spec": {"group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": versions},
        });
        let crd = Object::of(bed.client(), &manifest)?;
        crd.create(&manifest).await?;
        let drawn = Self { crd, group };
        eventually("the CRD to be served", async || drawn.create(bed, json!({})).await).await?;
        Ok(drawn)
    }

    /// The `spec` that the apiserver stores and reads back, for one that is created at v1.
    async fn create(&self, bed: &Bed, spec: Value) -> Result<Value> {
        let api_version = format!("{}/v1", self.group);
        let manifest = json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "one"}, "spec": spec});
        let thing = Object::of(bed.client(), &manifest)?;
        thing.create(&manifest).await?;
        let mut read = thing.get().await?;
        thing.delete().await?;
        Ok(read["spec"].take())
    }

    /// What becomes of each field: its value, or why it is refused.
    async fn judge(&self, bed: &Bed, mut spec: Map<String, Value>) -> Result<BTreeMap<String, Result<Value, String>>> {
        let (mention, mut verdicts) = (Regex::new(r"spec\.(seed\d+)[^,]*")?, BTreeMap::new());
        loop {
            let refusal = match self.create(bed, spec.clone().into()).await {
                Ok(read) => {
                    verdicts.extend(spec.keys().map(|key| (key.clone(), Ok(read[key].clone()))));
                    return Ok(verdicts);
                }
                Err(refusal) => format!("{refusal:#}"),
            };
            let named = mention.captures_iter(&refusal).filter(|found| spec.remove(&found[1]).is_some());
            let named: Vec<_> = named.map(|found| (found[1].to_owned(), Err(found[0].to_owned()))).collect();
            ensure!(!named.is_empty(), "the refusal names no field: {refusal}");
            verdicts.extend(named);
        }
    }
}

fn our_verdict(schema: &Schema, mut value: Value) -> Result<Value, String> {
    schema.prune(&mut value);
    schema.apply_defaults(&mut value);
    schema.validate(&value).first().map_or(Ok(value), |violation| Err(violation.to_string()))
}

fn report(mut faults: Vec<String>) -> Result<()> {
    faults.sort_by_key(String::len);
    ensure!(faults.is_empty(), "{} faults; the smallest:\n{}", faults.len(), faults[..faults.len().min(12)].join("\n"));
    Ok(())
}

#[test]
fn we_prune_default_and_accept_as_the_apiserver_does() -> Result<()> {
    shared(async |bed| {
        let (mut faults, mut accepted, mut refused) = (Vec::new(), 0, 0);
        for batch in seeds()?.chunks(SCHEMAS_PER_CRD) {
            let drawn = |&seed: &u64| {
                let mut draw = Draw(fastrand::Rng::with_seed(seed));
                let source = object_of([("x", draw.schema(DEPTH))]);
                (format!("seed{seed}"), Schema::parse(&source), source, draw)
            };
            let mut fields: Vec<_> = batch.iter().map(drawn).collect();
            let spec = object_of(fields.iter().map(|(key, _, source, _)| (key, source.clone())));
            let kind = Drawn::install(bed, format!("judged{}.drawn.test", batch[0]), &[spec]).await?;
            for round in 0..VALUES {
                let values =
                    fields.iter_mut().map(|(key, schema, _, draw)| (key.clone(), draw.value(schema, 4 + round * 3)));
                let values: Map<_, _> = values.collect();
                let verdicts = kind.judge(bed, values.clone()).await?;
                for (key, schema, source, _) in &fields {
                    match (our_verdict(schema, values[key].clone()), &verdicts[key]) {
                        (Ok(ours), Ok(theirs)) if same_value(&ours, theirs) => accepted += 1,
                        (Err(_), Err(_)) => refused += 1,
                        (ours, theirs) => {
                            let [ours, theirs] =
                                [ours, theirs.clone()].map(|said| said.map_or_else(|why| why, |it| it.to_string()));
                            faults.push(format!(
                                "{key}: {source}\n  of {}\n  we make {ours}\n  and it {theirs}",
                                values[key]
                            ));
                        }
                    }
                }
            }
            kind.crd.delete().await?;
        }
        println!("both accept {accepted} values, and both refuse {refused}");
        assert!(accepted > refused / 2 && refused > accepted / 10);
        report(faults)
    })
}

#[test]
fn we_run_validation_rules_as_the_apiserver_does() -> Result<()> {
    let text = |format: &str| json!({"type": "string", "maxLength": 40, "format": format});
    let pair = object_of(["low", "high", "x-y", "namespace"].map(|key| (key, json!({"type": "integer"}))));
    let list = json!({"type": "array", "maxItems": 4, "items": text("")});
    let map = json!({"type": "object", "maxProperties": 4, "additionalProperties": {"type": "integer"}});
    // Each with a value that meets the rule, and one that does not.
    let cases = [
        (&pair, "self.low <= self.high", [json!({"low": 1, "high": 1}), json!({"low": 1})]),
        (&pair, "has(self.low) == has(self.high)", [json!({}), json!({"high": 1})]),
        (&pair, "self.x__dash__y < self.__namespace__", [json!({"x-y": 1, "namespace": 2}), json!({"x-y": 1})]),
        (&pair, "self.?low.orValue(0) < 2", [json!({}), json!({"low": 2})]),
        (&list, "self.all(a, self.exists_one(b, a == b))", [json!(["a", "b"]), json!(["a", "a"])]),
        (&map, "self.all(key, self[key] > 0)", [json!({"a": 1}), json!({"a": 0})]),
        (&text(""), "self.matches('^a+$') && self.size() < 3", [json!("aa"), json!("aaa")]),
        (&text("duration"), "self >= duration('1m')", [json!("90s"), json!("59s")]),
        (
            &text("date-time"),
            "self.getFullYear() > 2020",
            ["2021", "2020"].map(|it| json!(format!("{it}-01-01T00:00:00Z"))),
        ),
        (&text("byte"), "size(self) == 1", [json!("YQ=="), json!("YWE=")]),
        (&json!({"type": "number"}), "self / 2.0 > 1.0", [json!(3), json!(2)]),
        (&json!({"x-kubernetes-int-or-string": true}), "type(self) == int || self == 'all'", [json!(3), json!("3")]),
    ];
    let field = |(schema, rule, _): &(&Value, &str, _)| {
        let mut schema = (*schema).clone();
        schema["x-kubernetes-validations"] = json!([{"rule": rule}, {"rule": "self == oldSelf"}]);
        schema
    };
    let spec = object_of(cases.iter().enumerate().map(|(index, case)| (format!("case{index}"), field(case))));
    let ours = Validations::of(&object_of([("spec", spec.clone())]));
    assert_eq!(ours.unusable(), []);
    shared(async |bed| {
        let kind = Drawn::install(bed, "validations.drawn.test".to_owned(), &[spec]).await?;
        for (index, (_, rule, values)) in cases.iter().enumerate() {
            for (value, is_met) in values.iter().zip([true, false]) {
                let spec = json!({format!("case{index}"): value});
                let verdicts = [ours.check(&json!({"spec": spec})).is_empty(), kind.create(bed, spec).await.is_ok()];
                assert_eq!(verdicts, [is_met; 2], "ours and the apiserver's, for {rule} of {value}");
            }
        }
        kind.crd.delete().await
    })
}

/// The stored version's defaults may add to a value.
fn is_within(sent: &Value, read: &Value) -> bool {
    match (sent, read) {
        (Value::Object(sent), Value::Object(read)) => {
            sent.iter().all(|(key, sent)| read.get(key).is_some_and(|read| is_within(sent, read)))
        }
        (Value::Array(sent), Value::Array(read)) => {
            sent.len() == read.len() && sent.iter().zip(read).all(|(sent, read)| is_within(sent, read))
        }
        _ => same_value(sent, read),
    }
}

/// Whether analysis promises that what is written at v1 and stored at v2 comes back.
fn is_promised(config: &Value, sources: &[Value; 2]) -> Result<bool> {
    let version = |(source, name): (&Value, &str)| VersionSchema {
        name: name.to_owned(),
        served: true,
        schema: object_of([("spec", source.clone())]),
    };
    let versions = sources.iter().zip(["v1", "v2"]).map(version).collect();
    let analysis =
        analyze(&serde_json::from_value(config.clone())?, &Schemas { storage_version: "v2".into(), versions });
    let is_lossless = || analysis.spokes.iter().all(|spoke| spoke.lossless.hub_to_spoke && spoke.lossless.spoke_to_hub);
    Ok(analysis.plan.is_some() && (config["preservation"] != "None" || is_lossless()))
}

async fn round_trips(bed: &Bed, preservation: &str) -> Result<()> {
    let (mut faults, mut pairs, mut trips) = (Vec::new(), 0, 0);
    for (batch, versions) in seeds()?.chunks(SCHEMAS_PER_CRD * 2).zip([["v2", "v1"], ["v1", "v2"]].into_iter().cycle())
    {
        let mut config =
            json!({"hubVersion": versions[0], "spokes": [{"version": versions[1]}], "preservation": preservation});
        let mut fields = Vec::new();
        for &seed in batch {
            let mut draw = Draw(fastrand::Rng::with_seed(seed));
            let first = draw.schema(DEPTH);
            let mut sources = [draw.revision_of(&first, DEPTH), first].map(|schema| object_of([("x", schema)]));
            draw.0.shuffle(&mut sources);
            if is_promised(&config, &sources)? {
                pairs += usize::from(sources[0] != sources[1]);
                fields.push((format!("seed{seed}"), sources, draw));
            }
        }
        // A renamed field shows when the apiserver has begun to convert.
        let specs = [0, 1].map(|side| {
            let probe = (format!("v{}", side + 1), json!({"type": "boolean"}));
            object_of(fields.iter().map(|(key, sources, _)| (key.clone(), sources[side].clone())).chain([probe]))
        });
        let group = format!("{}{}.drawn.test", preservation.to_lowercase(), batch[0]);
        let kind = Drawn::install(bed, group.clone(), &specs).await?;
        let [hub_path, spoke_path] = versions.map(|version| format!("spec.{version}"));
        config["spokes"][0]["rules"] =
            json!([{"strategy": "FieldRename", "fieldRename": {"hubPath": hub_path, "spokePath": spoke_path}}]);
        config["targetCRD"] = json!({"name": format!("things.{group}")});
        let config =
            json!({"apiVersion": TERASKY, "kind": "CRDConversionConfig", "metadata": {"name": group}, "spec": config});
        let config = bed.apply(&config).await?;
        eventually("conversion", async || match kind.create(bed, json!({"v1": true})).await?["v1"] {
            Value::Bool(true) => Ok(()),
            _ => bail!("the config's status is {:#}", config.get().await?["status"]),
        })
        .await?;
        for _ in 0..VALUES {
            let valid = fields.iter_mut().filter_map(|(key, sources, draw)| {
                let schema = Schema::parse(&sources[0]);
                Some((key.clone(), our_verdict(&schema, draw.value(&schema, 12)).ok()?))
            });
            let sent: Value = valid.collect();
            let read = kind.create(bed, sent.clone()).await?;
            for (key, [at_v1, at_v2], _) in fields.iter().filter(|(key, ..)| sent.get(key).is_some()) {
                trips += 1;
                if !is_within(&sent[key], &read[key]) {
                    faults.push(format!(
                        "{key}: {at_v1}\n  stored as {at_v2}\n  turns {}\n  into {}",
                        sent[key], read[key]
                    ));
                }
            }
        }
        kind.crd.delete().await?;
        kind.crd.wait_until_gone().await?;
        config.delete().await?;
    }
    println!("{trips} values went there and back; {pairs} pairs of schemas differed");
    assert!(pairs > 0);
    report(faults)
}

#[test]
fn nothing_is_lost_between_drawn_schemas_with_preservation() -> Result<()> {
    shared(async |bed| round_trips(bed, "Annotations").await)
}

#[test]
fn nothing_is_lost_between_drawn_schemas_that_analysis_calls_lossless() -> Result<()> {
    shared(async |bed| round_trips(bed, "None").await)
}
