//! Targets moving between servers, under traffic.

use anyhow::{Result, ensure};
use e2e::{Widgets, condition, eventually, fresh, server_manifest, shared, wait_for_reason};
use serde_json::json;

async fn server_of(widgets: &Widgets<'_>) -> Result<String> {
    let service = widgets.wired_service().await?;
    Ok(service["name"].as_str().unwrap_or_default().trim_end_matches("-webhook-server").to_owned())
}

async fn wait_until_on(widgets: &Widgets<'_>, server: &str) -> Result<()> {
    eventually(&format!("{} to be wired to {server}", widgets.target), async || {
        let wired = server_of(widgets).await?;
        ensure!(wired == server, "it is wired to {wired}");
        Ok(())
    })
    .await
}

#[test]
fn a_config_moves_only_once_its_new_server_can_serve_it() -> Result<()> {
    shared(async |bed| {
        let old = bed.ready_server("origin", &json!({})).await?;
        let widgets = Widgets::new(bed, "migrant").on("origin");
        widgets.install().await?;
        let (config, traffic) = (widgets.live_config(), widgets.traffic().await?);

        bed.apply(&server_manifest("goal", &json!({"image": {"tag": "unpullable"}}))).await?;
        config.patch(&json!({"spec": {"webhookServerRef": {"name": "goal"}}})).await?;
        wait_for_reason(&config, "Stale", "ServerNotReady").await?;
        old.delete().await?;
        bed.ready_server("goal", &json!({"cacheSelector": {"matchLabels": {"team": "clay"}}})).await?;
        wait_for_reason(&config, "WebhookServerReady", "NotSelected").await?;
        assert_eq!(server_of(&widgets).await?, "origin");
        traffic.check().await?;

        config.patch(&json!({"metadata": {"labels": {"team": "clay"}}})).await?;
        wait_until_on(&widgets, "goal").await?;
        old.wait_until_gone().await?;
        bed.replicas("origin", 0).await?;
        assert_eq!(config.get().await?["metadata"]["labels"]["conversion.terasky.com/server"], "goal");
        traffic.check().await.map(drop)
    })
}

#[test]
fn default_moves_by_way_of_two_defaults_or_none() -> Result<()> {
    fresh("defaults", async |bed| {
        bed.start_operator(&[]).await?;
        let first = bed.ready_server("first", &json!({"default": true})).await?;
        let second = bed.ready_server("second", &json!({})).await?;
        let widgets = Widgets::new(bed, "implicit");
        widgets.install().await?;
        let (config, traffic) = (widgets.live_config(), widgets.traffic().await?);
        let default = |on: bool| json!({"spec": {"default": on}});

        second.patch(&default(true)).await?;
        assert!(wait_for_reason(&first, "DefaultConflict", "MultipleDefaults").await?.contains("second"));
        assert!(wait_for_reason(&second, "DefaultConflict", "MultipleDefaults").await?.contains("first"));
        assert!(wait_for_reason(&config, "Stale", "PostApplyInvalid").await?.contains("first, second"));
        traffic.check().await?;
        first.patch(&default(false)).await?;
        wait_until_on(&widgets, "second").await?;
        second.wait_for("the conflict to go", |live| condition(live, "DefaultConflict").is_null()).await?;
        config.wait_for_condition("Ready", "True").await?;
        traffic.check().await?;

        second.patch(&default(false)).await?;
        assert!(wait_for_reason(&config, "Stale", "PostApplyInvalid").await?.contains("no ConversionWebhookServer"));
        traffic.check().await?;
        first.patch(&default(true)).await?;
        wait_until_on(&widgets, "first").await?;
        traffic.check().await.map(drop)
    })
}

#[test]
fn a_server_that_joins_the_pool_takes_only_the_targets_that_it_wins() -> Result<()> {
    fresh("pool", async |bed| {
        bed.start_operator(&[]).await?;
        let member = json!({"sharding": {"enabled": true}});
        bed.ready_server("a", &member).await?;
        bed.ready_server("b", &member).await?;
        let kinds: Vec<_> = (0..6).map(|n| Widgets::new(bed, &format!("shard{n}"))).collect();
        let (mut before, mut traffic) = (Vec::new(), Vec::new());
        for widgets in &kinds {
            widgets.install().await?;
            before.push(server_of(widgets).await?);
        }
        // These must never change: an upgrade would move users' targets.
        assert_eq!(before, ["b", "b", "a", "b", "a", "b"]);
        let after = ["b", "b", "c", "b", "a", "c"];
        for (widgets, _) in kinds.iter().zip(after).filter(|(_, server)| *server == "c") {
            traffic.push(widgets.traffic().await?);
        }

        bed.ready_server("c", &member).await?;
        for (widgets, server) in kinds.iter().zip(after) {
            wait_until_on(widgets, server).await?;
        }
        for traffic in traffic {
            traffic.check().await?;
        }
        // A write can be read before it is in the audit log.
        eventually("one more write to each target that moved", async || {
            let calls = bed.api_calls()?;
            for (widgets, server) in kinds.iter().zip(after) {
                let writes =
                    calls.iter().filter(|call| call.is_write() && call.status == 200 && call.name == widgets.target);
                ensure!(writes.count() == if server == "c" { 2 } else { 1 }, "{}", widgets.target);
            }
            Ok(())
        })
        .await
    })
}

#[test]
fn a_new_target_is_read_only_by_the_pods_of_its_server() -> Result<()> {
    fresh("own-targets", async |bed| {
        bed.start_operator(&[]).await?;
        let servers = ["a", "b"];
        for server in servers {
            bed.ready_server(server, &json!({"replicas": 1})).await?;
        }
        // The last one converts only after its server has seen the others being wired.
        let kinds = [("first", "a"), ("second", "a"), ("last", "b")].map(|(name, on)| Widgets::new(bed, name).on(on));
        for widgets in &kinds {
            widgets.install().await?;
        }

        let calls = bed.api_calls()?;
        let readers = kinds.each_ref().map(|widgets| {
            let has_read = |server: &&str| {
                let account = format!(":{server}-webhook-server");
                calls.iter().any(|call| call.name == widgets.target && call.user.ends_with(&account))
            };
            servers.into_iter().filter(has_read).collect::<Vec<_>>()
        });
        assert_eq!(readers, [["a"], ["a"], ["b"]]);
        Ok(())
    })
}
