//! The engine alone: no TLS, no HTTP and no review around the object.

use std::hint::black_box;

use conversion_engine::{Plan, RawJson, Rules as Config, Schemas, VersionSchema, analyze};
use conversion_workloads::{ITEMS_IN_4_KB, ITEMS_IN_100_KB, Rules, Version, Workload};
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

fn inputs(workload: &Workload) -> (Config, Schemas) {
    let crd = workload.crd();
    let version = |(index, version): (usize, Version)| VersionSchema {
        name: version.name().to_owned(),
        served: true,
        schema: crd["spec"]["versions"][index]["schema"]["openAPIV3Schema"].clone(),
    };
    let versions = [Version::V1, Version::V2].into_iter().enumerate().map(version).collect();
    let config = serde_json::from_value(workload.config("bench")["spec"].take()).expect("the rules are well formed");
    (config, Schemas { storage_version: Version::V2.name().to_owned(), versions })
}

fn plan(workload: &Workload) -> Plan {
    let (config, schemas) = inputs(workload);
    let analysis = analyze(&config, &schemas);
    analysis.plan.unwrap_or_else(|| panic!("{}: {:#?}", workload.name, analysis.findings))
}

fn convert(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("convert");
    for (name, rules, items) in [
        ("renames", Rules::Renames(2), ITEMS_IN_4_KB),
        ("renames-100kb", Rules::Renames(2), ITEMS_IN_100_KB),
        ("50-renames", Rules::Renames(50), ITEMS_IN_4_KB),
        ("500-renames", Rules::Renames(500), ITEMS_IN_4_KB),
        ("strategies", Rules::Strategies, ITEMS_IN_4_KB),
        ("cel", Rules::Cel, ITEMS_IN_4_KB),
        ("dropping", Rules::Dropping, ITEMS_IN_4_KB),
        ("preserving", Rules::Preserving, ITEMS_IN_4_KB),
    ] {
        let workload = Workload::new(name, rules);
        let (plan, mut text) = (plan(&workload), workload.object(Version::V2, items).to_string());
        for to in [Version::V1, Version::V2] {
            let (api_version, mut out) = (workload.api_version(to), Vec::new());
            let object: RawJson<&str> = serde_json::from_str(&text).expect("the object is JSON");
            let run = |out: &mut Vec<u8>| {
                out.clear();
                plan.convert_raw(black_box(object), &api_version, out).expect("the object converts");
            };
            group.throughput(Throughput::Bytes(text.len() as u64));
            group.bench_function(format!("{name}/to-{}", to.name()), |bencher| bencher.iter(|| run(&mut out)));
            run(&mut out);
            text = String::from_utf8(out).expect("JSON is text");
        }
    }
}

fn compile(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("compile");
    for (name, rules) in
        [("50-renames", Rules::Renames(50)), ("500-renames", Rules::Renames(500)), ("strategies", Rules::Strategies)]
    {
        let (config, schemas) = inputs(&Workload::new(name, rules));
        group.bench_function(name, |bencher| bencher.iter(|| analyze(black_box(&config), &schemas)));
    }
}

criterion_group!(benches, convert, compile);
criterion_main!(benches);
