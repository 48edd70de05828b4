//! Everything that is judged before the first write, and again whenever a CRD changes.

use std::sync::Arc;

use conversion_api::watch::fetch_target;
use conversion_api::wiring::Conversion;
use conversion_api::{ConversionRevision, Revision, RevisionId, Route, TargetKind, TargetRef, packaged};
use conversion_engine::schema::ClaimKinds;
use conversion_engine::{Preservation, Schemas, plan_for_live};
use kube::{Api, Client};

use crate::kept::Refresher;
use crate::loss::{self, Verdict};
use crate::managers::Handover;
use crate::{Crd, Error, Options, crds, rights};

/// A target that is safe to migrate.
#[derive(Debug)]
pub struct Survey {
    pub crds: Vec<Crd>,
    pub warnings: Vec<String>,
    /// One for each of `crds`.
    pub(crate) handovers: Vec<Handover>,
    /// For each of `crds`, if its wired rules keep data in annotations.
    pub(crate) refreshers: Vec<Option<Arc<Refresher>>>,
    /// Those of an XRD that offers a claim.
    pub(crate) claim_kinds: Option<ClaimKinds>,
}

/// Fails as [`crate::migrate`] would before its first write. It changes nothing.
pub async fn check(client: &Client, target: &TargetRef, options: &Options) -> Result<Survey, Error> {
    let crds = crds(client, target).await?;
    let mut survey =
        Survey { crds, warnings: Vec::new(), handovers: Vec::new(), refreshers: Vec::new(), claim_kinds: None };
    for crd in &survey.crds {
        check_state(crd, options)?;
        if options.namespace.is_some() && !crd.namespaced {
            survey.warnings.push(format!("{} is cluster-scoped, so the namespace is ignored", crd.name));
        }
        let unknown = options.retire.iter().filter(|version| !crd.versions.contains(version));
        survey.warnings.extend(unknown.map(|version| format!("{} has no version {version}", crd.name)));
        let schemas = schemas_of_rules(client, crd, &mut survey.warnings).await?;
        survey.claim_kinds = ClaimKinds::of(&schemas);
        let needs_no_rules = crd.earlier_versions().next().is_none() && crd.versions == crd.served_versions;
        let (verdict, refresher) = match judge(client, crd, schemas).await {
            // A version that was removed too early leaves rules that do not fit, and only its managers to clear.
            Err(Error::ConversionNotReady { .. }) if needs_no_rules => {
                (Verdict { warnings: Vec::new(), converted: None }, None)
            }
            verdict => verdict?,
        };
        survey.warnings.extend(verdict.warnings);
        survey.handovers.push(Handover::new(crd, verdict.converted));
        survey.refreshers.push(refresher.map(Arc::new));
    }
    rights::require(client, &survey.crds, options).await?;
    Ok(survey)
}

fn check_state(crd: &Crd, options: &Options) -> Result<(), Error> {
    let not_ready = |problem: String| Err(Error::TargetNotReady { crd: crd.name.clone(), problem });
    let storage = &crd.storage_version;
    if options.prune_stored_versions && options.namespace.is_some() && crd.namespaced {
        Err(Error::PartialPrune(crd.name.clone()))
    } else if crd.target.metadata.deletion_timestamp.is_some() {
        not_ready("is being deleted".to_owned())
    } else if !crd.target.established {
        not_ready("is not Established".to_owned())
    } else if options.retire.contains(storage) {
        Err(Error::StillStorageVersion { crd: crd.name.clone(), version: storage.clone() })
    } else if !crd.served_versions.contains(storage) {
        // A write at another version would convert each object there and back.
        not_ready(format!("does not serve its storage version; serve {storage}"))
    } else {
        Ok(())
    }
}

/// The rules for a CRD that Crossplane made are written against its XRD, though the CRD says what is really stored.
async fn schemas_of_rules(client: &Client, crd: &Crd, warnings: &mut Vec<String>) -> Result<Schemas, Error> {
    let xrd = match crd.target.generated_by.clone() {
        Some(name) => fetch_target(client, &TargetRef { kind: TargetKind::Xrd, name }).await?,
        None => None,
    };
    let Some(xrd) = xrd else { return Ok(crd.target.schemas.clone()) };
    let (storage, referenceable) = (&crd.storage_version, &xrd.schemas.storage_version);
    if storage != referenceable {
        warnings.push(format!(
            "{} stores {storage}, but the referenceable version of its XRD is {referenceable}",
            crd.name
        ));
    }
    Ok(Schemas { storage_version: storage.clone(), ..xrd.schemas })
}

/// Judges the conversion that the apiserver really uses, whatever a config says by now.
async fn judge(client: &Client, crd: &Crd, schemas: Schemas) -> Result<(Verdict, Option<Refresher>), Error> {
    let route = match &crd.target.conversion {
        Conversion::None => return Ok((loss::without_webhook(crd)?, None)),
        Conversion::Foreign(_) => {
            return match packaged::standalone_config(&crd.target).and_then(|config| config.rules.ok()) {
                Some(rules) => judge_revision(crd, Revision::new(&crd.target, &rules), schemas).await,
                None => Ok((loss::with_unknown_rules(crd), None)),
            };
        }
        Conversion::Ours(wiring) => &wiring.route,
    };
    match route {
        Route::Newest => Ok((loss::with_unknown_rules(crd), None)),
        Route::Closed => {
            Err(Error::ConversionNotReady { crd: crd.name.clone(), problem: "refuses every conversion".to_owned() })
        }
        Route::Revision(id) => judge_revision(crd, revision(client, crd, id).await?, schemas).await,
    }
}

async fn judge_revision(
    crd: &Crd,
    revision: Revision,
    schemas: Schemas,
) -> Result<(Verdict, Option<Refresher>), Error> {
    let crd = crd.clone();
    // Analysing large schemas takes long enough to starve the other tasks of a thread.
    let analysis = tokio::task::spawn_blocking(move || {
        Ok((loss::with_rules(&crd, &revision.rules, &schemas)?, refresher_of(&crd, &revision, &schemas)))
    });
    analysis.await.expect("analysis does not panic")
}

fn refresher_of(crd: &Crd, Revision { rules, schemas: checked, .. }: &Revision, live: &Schemas) -> Option<Refresher> {
    // As the replicas compile it, so that both write the same annotations.
    let plan = rules.preservation.is_on().then(|| plan_for_live(rules, checked, live))??;
    let others = crd.target.schemas.versions.iter().filter(|it| it.served && it.name != crd.storage_version);
    Some(Refresher {
        plan,
        is_guarded: rules.preservation == Preservation::Guarded,
        has_status_subresource: crd.has_status_subresource,
        others: others.cloned().collect(),
    })
}

async fn revision(client: &Client, crd: &Crd, id: &RevisionId) -> Result<Revision, Error> {
    let unusable = |why: String| Error::ConversionNotReady {
        crd: crd.name.clone(),
        problem: format!("is wired to ConversionRevision {id}, but {why}"),
    };
    let stored = Api::<ConversionRevision>::all(client.clone()).get_opt(id.as_str()).await;
    let stored = stored.map_err(Error::during(format!("get ConversionRevision {id}")))?;
    Revision::from_stored(&stored.ok_or_else(|| unusable("that does not exist".to_owned()))?)
        .map_err(|error| unusable(error.to_string()))
}
