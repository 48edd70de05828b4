//! Hooks of a StorageMigration. No kubelet runs the pods of their Jobs here, so the tests end them through their status.

use anyhow::{Context, Result, ensure};
use e2e::{Awx, Bed, Object, Widgets, alone, eventually, forbid_updates, shared, wait_for_reason};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

const SCRIPT: &str = "#!/bin/sh\necho \"$(HOME) `id` {{ .Values }}\"\n";

/// A kind with one Widget to migrate, a namespace for hooks that enforces restricted Pod Security, and the operator's
/// flags that allow both.
async fn prepare<'b>(bed: &'b Bed, name: &str, mut hooks: Value) -> Result<(Widgets<'b>, Vec<String>)> {
    let mut widgets = Widgets::new(bed, name);
    let widget = widgets.manifest("v1", "w", &json!({"size": 1}));
    widgets.store_old(bed, [widget].into_iter()).await?;
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    bed.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})).await?;
    hooks["namespace"] = json!(name);
    let flags = bed.allow_migration(name, &json!({"crds": [widgets.target], "hooks": hooks})).await?;
    Ok((widgets, flags))
}

async fn restart_operator(bed: &Bed, flags: &[String]) -> Result<()> {
    bed.start_operator(&flags.iter().map(String::as_str).collect::<Vec<_>>()).await
}

async fn wait_for_message(migration: &Object, part: &str) -> Result<Value> {
    migration
        .wait_for(part, |it| e2e::condition(it, "Ready")["message"].as_str().is_some_and(|text| text.contains(part)))
        .await
}

/// The objects of a kind that belong to one hook of a migration.
async fn of_hook(bed: &Bed, (api_version, kind): (&str, &str), migration: &str, stage: &str) -> Result<Vec<Value>> {
    let mut objects = bed.object(api_version, kind, "job-hooks/any").siblings().await?;
    objects.retain(|object| {
        let labels = &object["metadata"]["labels"];
        labels["conversion.terasky.com/migration"] == migration && labels["conversion.terasky.com/hook"] == stage
    });
    Ok(objects)
}

async fn only_job(bed: &Bed, migration: &str, stage: &str) -> Result<Value> {
    eventually("one Job", async || {
        let mut jobs = of_hook(bed, ("batch/v1", "Job"), migration, stage).await?;
        ensure!(jobs.len() == 1, "there are {jobs:?}");
        Ok(jobs.remove(0))
    })
    .await
}

/// Waits for a pod of the hook that has not ended, and ends it in this phase.
async fn end_pod(bed: &Bed, migration: &str, stage: &str, phase: &str) -> Result<Value> {
    eventually("a pod of the hook", async || {
        let pods = of_hook(bed, ("v1", "Pod"), migration, stage).await?;
        let pod = pods.iter().find(|pod| pod["status"]["phase"] == "Pending").context("none is pending")?;
        let name = format!("job-hooks/{}", pod["metadata"]["name"].as_str().unwrap_or_default());
        bed.object("v1", "Pod", &name).patch_status(&json!({"status": {"phase": phase}})).await
    })
    .await
}

#[test]
fn hooks_are_off_until_the_installer_turns_them_on() -> Result<()> {
    shared(async |bed| {
        let spec =
            json!({"targetCRD": {"name": "widgets.hooks-off.example.test"}, "postHook": {"job": {"image": "smoke"}}});
        let migration = bed.migration("hooks-off", &spec).await?;
        assert!(
            wait_for_reason(&migration, "Stalled", "InvalidHook").await?.starts_with("spec.postHook: hooks are off")
        );
        Ok(())
    })
}

async fn failed_pre_hooks_stop_before_any_write(bed: &Bed, widgets: &Widgets<'_>) -> Result<()> {
    let hook = |job: Value| widgets.retiring_v1(&json!({"preHook": {"job": job}}));
    let failing = bed.migration("failing", &hook(json!({"image": "backup", "serviceAccountName": "admin"}))).await?;
    assert!(wait_for_reason(&failing, "Stalled", "InvalidHook").await?.contains("\"admin\" may not be used"));
    bed.migration("failing", &hook(json!({"image": "backup"}))).await?;
    wait_for_message(&failing, "ServiceAccount job-hooks/fallback does not exist").await?;
    for account in ["fallback", "backup", "smoke"] {
        bed.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": account, "namespace": "job-hooks"}})).await?;
    }
    let pod = end_pod(bed, "failing", "pre", "Failed").await?;
    assert_eq!(
        (&pod["spec"]["serviceAccountName"], &pod["spec"]["containers"][0]["command"]),
        (&json!("fallback"), &Value::Null)
    );
    let edit = bed.migration("failing", &hook(json!({"image": "other"}))).await.map(drop).unwrap_err();
    assert!(format!("{edit:#}").contains("spec.preHook cannot change"), "{edit:#}");
    end_pod(bed, "failing", "pre", "Failed").await?;
    assert!(wait_for_reason(&failing, "Stalled", "PreHookFailed").await?.contains("BackoffLimitExceeded"));

    let lost = bed.migration("lost", &hook(json!({"image": "backup"}))).await?;
    lost.wait_for("a running hook", |it| it["status"]["preHook"]["state"] == "Running").await?;
    let job = Object::of(
        bed.client(),
        &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": only_job(bed, "lost", "pre").await?["metadata"]}),
    )?;
    job.delete_with(&kube::api::DeleteParams::background()).await?;
    assert!(wait_for_reason(&lost, "Stalled", "PreHookFailed").await?.contains("was deleted"));
    assert_eq!(of_hook(bed, ("batch/v1", "Job"), "lost", "pre").await?, [Value::Null; 0]);
    widgets.stored_as(bed, "v1", "w").await.map(drop)
}

#[test]
fn a_job_hook_runs_once_and_decides_whether_the_migration_goes_on() -> Result<()> {
    alone(async |bed| {
        let hooks = json!({"serviceAccounts": ["backup", "smoke"], "defaultServiceAccount": "fallback"});
        let (widgets, flags) = prepare(bed, "job-hooks", hooks).await?;
        restart_operator(bed, &flags).await?;
        failed_pre_hooks_stop_before_any_write(bed, &widgets).await?;

        // The operator can create the Job but not record it, and is killed in that state.
        let unrecorded = "object.metadata.name == 'backed-up' && object.?status.?preHook.hasValue()";
        let policy = forbid_updates(bed, "job-hooks", ("terasky.com", "storagemigrations/status"), unrecorded).await?;
        let migration = bed.migration("backed-up", &widgets.retiring_v1(&json!({"preHook": {}}))).await?;
        wait_for_reason(&migration, "Stalled", "InvalidHook").await?;
        eventually("the policy", async || {
            let record = json!({"status": {"preHook": {"state": "Launching", "startTime": "2026-01-01T00:00:00Z"}}});
            let params = kube::api::PatchParams::default().dry_run();
            let request = kube::core::Request::new("/apis/terasky.com/v1alpha1/storagemigrations");
            let request =
                request.patch_subresource("status", "backed-up", &params, &kube::api::Patch::Merge(record))?;
            let refusal = bed.client().request::<Value>(request).await.err().context("it was accepted")?;
            ensure!(refusal.to_string().contains("ValidatingAdmissionPolicy"), "{refusal}");
            Ok(())
        })
        .await?;
        let spec = json!({
            "serviceAccountName": "backup",
            "preHook": {"deadlineSeconds": 900, "job": {"image": "registry.test/backup:1", "script": ByteString(SCRIPT.into())}},
            "postHook": {"job": {"image": "smoke", "script": ByteString("true".into()), "serviceAccountName": "smoke"}},
        });
        let uid = bed.migration("backed-up", &widgets.retiring_v1(&spec)).await?.get().await?["metadata"]["uid"].take();
        let job = only_job(bed, "backed-up", "pre").await?;
        bed.kill_operator().await?;
        assert_eq!([&job["spec"]["suspend"], &job["spec"]["activeDeadlineSeconds"]], [&json!(true), &json!(900)]);
        assert_eq!(job["metadata"]["ownerReferences"][0]["uid"], uid);
        policy.delete().await?;
        restart_operator(bed, &flags).await?;

        let running = migration.wait_for("a running hook", |it| it["status"]["preHook"]["state"] == "Running").await?;
        assert_eq!(
            [&running["status"]["phase"], &running["status"]["preHook"]["job"]["uid"]],
            [&json!("PreHook"), &job["metadata"]["uid"]]
        );
        let files = of_hook(bed, ("v1", "ConfigMap"), "backed-up", "pre").await?.remove(0);
        assert_eq!(files["binaryData"]["script"], json!(ByteString(SCRIPT.into())));
        let description: Value = serde_json::from_str(files["data"]["migration.json"].as_str().unwrap())?;
        assert_eq!(
            [&description["hook"], &description["crds"][0]["storedVersions"]],
            [&json!("pre"), &json!(["v1", "v2"])]
        );
        widgets.stored_as(bed, "v1", "w").await?;
        let pod = end_pod(bed, "backed-up", "pre", "Succeeded").await?["spec"].take();
        assert_eq!(
            [&pod["serviceAccountName"], &pod["containers"][0]["command"]],
            [&json!("backup"), &json!(["/etc/migration/script"])]
        );

        migration.wait_for("the post-hook", |it| it["status"]["phase"] == "PostHook").await?;
        widgets.stored_as(bed, "v2", "w").await?;
        assert_eq!(widgets.stored_versions().await?, json!(["v2"]));
        let pod = end_pod(bed, "backed-up", "post", "Succeeded").await?["spec"].take();
        assert_eq!([&pod["serviceAccountName"], &pod["containers"][0]["command"][0]], ["smoke", "/bin/sh"]);
        migration.wait_for_condition("Ready", "True").await?;
        assert_eq!(of_hook(bed, ("v1", "Pod"), "backed-up", "pre").await?.len(), 1);
        bed.kill_operator().await
    })
}

fn launches(awx: &Awx) -> usize {
    awx.state().requests.iter().filter(|path| path.ends_with("/launch/")).count()
}

/// Lets the migration begin, and leaves it about to launch again, to no answer.
async fn a_lost_launch_is_repeated_only_after_three_minutes(awx: &Awx, migration: &Object) -> Result<()> {
    awx.state().loses_launches = true;
    awx.state().prompts_for_variables = true;
    wait_for_message(migration, "its job is being looked for").await?;
    assert_eq!(launches(awx), 1);
    awx.state().loses_launches = false;
    awx.state().swallows_launches = true;
    let long_ago = json!({"status": {"preHook": {"awx": {"requestTime": "2020-01-01T00:00:00Z"}}}});
    migration.patch_status(&long_ago).await.map(drop)
}

#[test]
fn an_awx_hook_is_launched_once_and_its_token_goes_nowhere_else() -> Result<()> {
    alone(async |bed| {
        let awx = Awx::start(bed).await?;
        let (widgets, flags) = prepare(bed, "awx-hooks", json!({"awxHosts": [awx.server.address]})).await?;
        restart_operator(bed, &flags).await?;
        let url = format!("https://{}", awx.server.address);
        let hook = |url: &str, secret: &str| json!({"awx": {"url": url, "jobTemplateID": Awx::TEMPLATE, "tokenSecretRef": {"name": secret}}});
        let other_root = e2e::Authority::new("other")?.certificate();
        for (name, token, root) in [
            ("good", Awx::TOKEN, &awx.server.root),
            ("expired", "old", &awx.server.root),
            ("untrusting", Awx::TOKEN, &other_root),
        ] {
            let (metadata, data) = (
                json!({"name": name, "namespace": "awx-hooks"}),
                json!({"token": format!("{token}\n"), "ca.crt": root}),
            );
            bed.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await?;
        }
        for (hook, expected) in [
            (hook(&format!("https://{}", bed.free_address()?), "good"), "may not be called"),
            (hook(&url, "absent"), "Secret awx-hooks/absent does not exist"),
            (hook(&url, "untrusting"), "invalid peer certificate"),
            (hook(&url, "expired"), "401 Unauthorized; check the token"),
            (hook(&format!("{url}/moved"), "good"), "redirects are not followed"),
            (hook(&format!("{url}/huge"), "good"), "more than 4194304 bytes"),
            (hook(&url, "good"), "Prompt on launch"),
        ] {
            let migration = bed.migration("awx", &widgets.retiring_v1(&json!({"preHook": hook}))).await?;
            assert_eq!(wait_for_message(&migration, expected).await?["status"]["phase"], "Pending");
        }
        assert!(awx.state().jobs.is_empty() && !awx.state().requests.iter().any(|path| path == "/redirected/"));

        let mut late = hook(&url, "good");
        late["deadlineSeconds"] = json!(1);
        let migration = bed
            .migration("awx", &widgets.retiring_v1(&json!({"preHook": hook(&url, "good"), "postHook": late})))
            .await?;
        a_lost_launch_is_repeated_only_after_three_minutes(&awx, &migration).await?;

        // That launch makes a job among many others, and the operator is killed before it hears of it.
        eventually("the launch", async || awx.state().jobs.first().cloned().context("there is no job")).await?;
        bed.kill_operator().await?;
        migration.patch_status(&json!({"status": {"preHook": {"state": "Launching", "awx": {"jobID": null}}}})).await?;
        let ours = awx.state().jobs.remove(0)["extra_vars"].as_str().map(serde_json::from_str::<Value>).unwrap()?;
        assert_eq!([&ours["storage_migration"]["name"], &ours["storage_migration"]["hook"]], ["awx", "pre"]);
        for variables in std::iter::repeat_n(&json!({}), 30).chain([&ours]) {
            awx.state().add_job(variables);
        }
        awx.state().swallows_launches = false;
        restart_operator(bed, &flags).await?;
        wait_for_message(&migration, "is running as AWX job 31").await?;
        widgets.stored_as(bed, "v1", "w").await?;
        awx.state().jobs[30]["status"] = json!("successful");

        let message = wait_for_reason(&migration, "Stalled", "PostHookFailed").await?;
        assert!(message.contains("did not end within 1 s, and AWX job 32 was cancelled"), "{message}");
        assert_eq!(awx.state().jobs[31]["status"], "canceled");
        assert_eq!(launches(&awx), 3);
        widgets.stored_as(bed, "v2", "w").await?;
        for log in std::fs::read_dir(bed.log_dir())? {
            let log = log?.path();
            assert!(!String::from_utf8_lossy(&std::fs::read(&log)?).contains(Awx::TOKEN), "{}", log.display());
        }
        bed.kill_operator().await
    })
}
