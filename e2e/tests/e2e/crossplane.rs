//! XRD targets, with a stand-in for Crossplane.

use anyhow::{Result, ensure};
use e2e::{Bed, Object, Shell, Widgets, XWidgets, eventually, fresh, wait_for_reason, xrd_api};
use serde_json::{Value, json};

/// Takes an XRD through every gate, checking that `Applied` waits for the generated CRDs.
async fn wire(bed: &Bed, composites: &XWidgets<'_>) -> Result<Object> {
    let config = bed.apply(&composites.config).await?;
    bed.apply(&composites.xrd).await?;
    wait_for_reason(&config, "Ready", "NotEstablished").await?;
    composites.generate_crds().await?;
    assert!(wait_for_reason(&config, "Applied", "Propagating").await?.contains(&composites.target));
    composites.generate_crds().await?;
    config.wait_for_condition("Ready", "True").await?;
    Ok(config)
}

/// Writes at each version and reads at the other. `own` is one of Crossplane's fields.
pub async fn assert_converts(bed: &Bed, group: &str, kind: &str, namespace: Option<&str>, own: &str) -> Result<()> {
    let fields = [("v1", "size"), ("v2", "capacity")];
    let spec = |field: &str| json!({field: 3, own: {"name": "glazed", "size": 9}});
    for [(from, written), (to, read)] in [fields, [fields[1], fields[0]]] {
        let manifest = |version: &str| {
            let metadata = json!({"name": from, "namespace": namespace});
            json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "metadata": metadata, "spec": spec(written)})
        };
        eventually(&format!("{kind} to convert from {from}"), async || {
            bed.apply(&manifest(from)).await?;
            let converted = Object::of(bed.client(), &manifest(to))?.get().await?;
            ensure!(converted["spec"] == spec(read), "it reads {converted}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

/// There are two composites and two claims. One of each is called v1, and is the older.
async fn assert_live_tests_can_be_narrowed(bed: &Bed, composites: &XWidgets<'_>) -> Result<()> {
    let shell = Shell::new(bed, "narrowed")?;
    shell.write("xrd.json", &composites.xrd)?;
    shell.write("config.json", &composites.config)?;
    let test = "test -c config.json --xrd xrd.json --live";
    let tested = async |flags: &str, code| -> Result<Vec<Value>> {
        let report = shell.json(&format!("{test} {flags}"), code).await?;
        Ok(crate::convctl::items(&report["samples"]).map(|it| it["file"].clone()).collect())
    };
    let all = ["cluster:v1", "cluster:v2", "cluster:default/v1", "cluster:default/v2"];
    assert_eq!(tested("--verify-propagation --max-samples 4", 0).await?, all);
    assert_eq!(tested("--namespace default", 0).await?, all[2..]);
    assert_eq!(tested("--max-samples 3", 0).await?, all[..3]);
    assert_eq!(tested("--max-samples 2 --sample-strategy random", 0).await?.len(), 2);
    eventually("a newer claim to be the newest", async || {
        let metadata = json!({"name": "z", "namespace": "default"});
        let claim =
            json!({"apiVersion": format!("{}/v2", composites.claims.group), "kind": "Widget", "metadata": metadata});
        // Creation is timed in whole seconds.
        let (claim, newest) = (bed.apply(&claim).await?, tested("--max-samples 1 --sample-strategy newest", 0).await?);
        claim.delete().await?;
        ensure!(newest == ["cluster:default/z"], "it is {newest:?}");
        Ok(())
    })
    .await?;
    for format in ["table", "junit", "github", "sarif", "markdown"] {
        shell
            .run(&format!("convctl {test} --max-samples 1 -o {format}"))
            .await?
            .exits(0)?
            .says("sampled 1 of 4 objects")?;
    }

    let unwired = json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}});
    composites.claims.live_crd().patch(&unwired).await?;
    let found = tested("--verify-propagation --max-samples 1", 1).await?;
    assert_eq!(found[1..], [format!("crd:{}", composites.claims.target)]);
    composites.generate_crds().await
}

#[test]
fn composites_and_claims_convert_when_crossplane_is_installed_after_us() -> Result<()> {
    fresh("crossplane", async |bed| {
        bed.start_operator(&[]).await?;
        bed.ready_server("main", &json!({"default": true})).await?;
        let mut legacy = XWidgets::new(bed, "legacy", "v1");
        assert!(
            wait_for_reason(&bed.apply(&legacy.config).await?, "Validated", "Invalid")
                .await?
                .contains("does not exist")
        );

        bed.apply(&xrd_api(&["v1", "v2"])).await?;
        let config = wire(bed, &legacy).await?;
        assert_converts(bed, &legacy.claims.group, "XWidget", None, "compositionRef").await?;
        assert_converts(bed, &legacy.claims.group, "Widget", Some("default"), "compositionRef").await?;
        assert_live_tests_can_be_narrowed(bed, &legacy).await?;
        let modern = XWidgets::new(bed, "modern", "v2");
        wire(bed, &modern).await?;
        assert_converts(bed, &modern.claims.group, "XWidget", Some("default"), "crossplane").await?;
        assert_eq!(modern.live_xrd().get().await?["spec"]["scope"], "Namespaced");

        // A config for a generated CRD is turned away, and leaves the XRD's wiring working.
        let mut direct = Widgets::new(bed, "direct");
        direct.config["spec"]["targetCRD"]["name"] = json!(legacy.target);
        assert!(
            wait_for_reason(&bed.apply(&direct.config).await?, "Validated", "Invalid")
                .await?
                .contains("XRDConversionConfig")
        );
        assert_converts(bed, &legacy.claims.group, "XWidget", None, "compositionRef").await?;

        config.delete().await?;
        wait_for_reason(&config, "DeletionBlocked", "MultipleServedVersions").await?;
        legacy.claims.live_crd().patch_status(&json!({"status": {"storedVersions": ["v1", "v2"]}})).await?;
        legacy.xrd["spec"]["versions"][0]["served"] = json!(false);
        bed.apply(&legacy.xrd).await?;
        legacy.generate_crds().await?;
        wait_for_reason(&config, "DeletionBlocked", "MultipleStoredVersions").await?;
        legacy.claims.live_crd().patch_status(&json!({"status": {"storedVersions": ["v2"]}})).await?;
        config.wait_until_gone().await?;
        assert_eq!(legacy.live_xrd().get().await?["spec"]["conversion"], Value::Null);
        assert!(bed.api_calls()?.iter().all(|call| !(call.is_write() && call.resource == "customresourcedefinitions")));

        // A Crossplane that has stopped serving v1.
        bed.apply(&xrd_api(&["v2"])).await?;
        let latest = XWidgets::new(bed, "latest", "v2");
        wire(bed, &latest).await?;
        assert_converts(bed, &latest.claims.group, "XWidget", Some("default"), "crossplane").await
    })
}
