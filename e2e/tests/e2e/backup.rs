//! The commands of `docs/guides/backup.md`, from one control plane to another.

use anyhow::{Context, Result};
use e2e::{Bed, Shell, Widgets, fresh, workspace_root};
use serde_json::{Value, json};

const FILES: [&str; 3] = ["crd.json", "config.json", "objects.json"];

/// Runs the first block of commands under a heading, with our kind in place of the page's.
async fn follow(shell: &Shell, heading: &str) -> Result<()> {
    let page = std::fs::read_to_string(workspace_root().join("docs/guides/backup.md"))?;
    let block = page.split_once(heading).and_then(|(_, rest)| rest.split_once("```sh\n")?.1.split_once("```"));
    let commands = block
        .context("the page has no such block")?
        .0
        .replace("kilns", "widgets")
        .replace("pottery.test", "widgets.example.test");
    shell.run(&format!("set -e\n{commands}")).await?.exits(0).map(drop)
}

async fn prepare(bed: &Bed) -> Result<(Widgets<'_>, Shell)> {
    bed.start_admitting_operator(&[]).await?;
    bed.ready_server("main", &json!({"default": true})).await?;
    Ok((Widgets::new(bed, "widgets"), Shell::new(bed, "backup")?))
}

#[test]
fn a_backup_is_restored_into_a_new_control_plane_with_its_preserved_fields() -> Result<()> {
    let specs = [
        ("v1", json!({"size": 3, "note": "n", "legacy": "oak"})),
        ("v2", json!({"capacity": 3, "note": "n", "weight": 7})),
    ];
    let mut files = Vec::new();
    fresh("backup", async |bed| {
        let (mut widgets, shell) = prepare(bed).await?;
        widgets.spec_fields("v1")["legacy"] = json!({"type": "string"});
        widgets.spec_fields("v2")["weight"] = json!({"type": "integer"});
        widgets.config["spec"]["preservation"] = json!("Guarded");
        // kubectl would choose v2.
        widgets.store_as("v1");
        widgets.install().await?;
        widgets.create("v1", "one", &specs[0].1).await?;
        widgets.widget("v2", "one").patch(&json!({"spec": {"weight": 7}})).await?;
        follow(&shell, "## Back up").await?;
        for file in FILES {
            files.push(serde_json::from_str::<Value>(&shell.read(file)?)?);
        }
        assert_eq!(files[2]["items"][0]["apiVersion"], widgets.api_version("v1"));
        Ok(())
    })?;
    fresh("restore", async |bed| {
        let (widgets, shell) = prepare(bed).await?;
        for (file, content) in FILES.into_iter().zip(&files) {
            shell.write(file, content)?;
        }
        follow(&shell, "## Restore").await?;
        widgets.wait_until_converting().await?;
        for (version, spec) in &specs {
            assert_eq!(widgets.widget(version, "one").get().await?["spec"], *spec);
        }
        Ok(())
    })
}
