//! What must hold before a config's rules are wired. Every gate is judged on each pass; the first to fail is the cause.

use conversion_api::assignment::{self, Unassigned};
use conversion_api::status::is_true;
use conversion_api::validation::{ConfigVerdict, validate_config, validate_wired_config};
use conversion_api::{
    Config, ConversionRevision, ConversionWebhookServer, Reason, Revision, RevisionId, ServiceRef, Target, TargetKind,
};
use conversion_engine::Code;

use super::Observed;
use crate::conditions::{Cause, Check, enumerate};
use crate::flags::Settings;

/// Why a config is not valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalidity {
    SwitchedOff,
    NoTarget,
    /// Wrong whatever the schemas are.
    Malformed,
    /// Cannot be analysed against these schemas at all, as when the hub is missing.
    Unanalysable,
    /// Analysis found errors.
    Unsound,
    Unassigned,
}

pub struct Gates {
    /// Without its plan.
    pub verdict: ConfigVerdict,
    pub invalidity: Option<(Invalidity, String)>,
    /// The revision of the present rules and schemas, if they are sound. It is the wired one if only remarks differ.
    pub revision: Option<(RevisionId, ConversionRevision)>,
    pub server: Option<String>,
    pub established: Check,
    /// Where the assigned server answers, if it can take the target now.
    pub destination: Result<ServiceRef, Cause>,
    /// Set if another controller would overwrite the `caBundle` of a target that is not yet wired.
    contested: Option<Cause>,
    /// Set if the rules drop a version that objects may still be stored in.
    stranding: Option<Cause>,
    /// Set if the config leaves its target to others.
    pub released: Option<Cause>,
}

impl Gates {
    pub fn check(config: &Config, observed: &Observed, settings: &Settings) -> Self {
        let target = observed.target.as_ref();
        let wired = wired_revision(observed);
        let mut verdict = validate_wired_config(config, target, wired.as_ref());
        if let Some(analysis) = &mut verdict.analysis {
            analysis.plan = None;
        }
        let assigned = assignment::assign(config, observed.servers());
        let sound = sound_revision(config, observed, wired.as_ref(), &verdict, settings);
        let unassigned = assigned.as_ref().err().map(|error| (Invalidity::Unassigned, error.to_string()));
        Self {
            invalidity: sound.as_ref().err().cloned().or(unassigned),
            revision: sound.ok(),
            server: assigned.as_ref().ok().map(|server| server.name().to_owned()),
            established: match target {
                Some(target) if target.established => {
                    Ok(Cause::new(Reason::Established, format!("{} is established", config.target)))
                }
                _ => Err(Cause::new(Reason::NotEstablished, format!("{} is not established", config.target))),
            },
            destination: destination(config, assigned, observed, settings),
            contested: target.filter(|target| target.wiring().is_none()).and_then(Target::ca_injector).map(
                |annotation| {
                    let place = if config.target.kind == TargetKind::Xrd { ", and from its spec.metadata" } else { "" };
                    let message = format!(
                        "another controller would overwrite the caBundle; remove the annotation {annotation} from {}{place}",
                        config.target
                    );
                    Cause::new(Reason::CABundleInjected, message)
                },
            ),
            stranding: wired.as_ref().and_then(|wired| stranding(config, wired, observed)),
            released: config.releases_target().then(|| {
                let next = if observed.wiring().is_some() { "point it at the other webhook, and then " } else { "" };
                let message = format!("the wiring of {} is left as it is; {next}delete this config", config.target);
                Cause::new(Reason::Released, message)
            }),
            verdict,
        }
    }

    pub fn validated(&self) -> Check {
        match &self.invalidity {
            None => Ok(Cause::new(Reason::Validated, "the rules fit the target's schemas")),
            Some((Invalidity::Unsound, message)) => Err(Cause::new(Reason::ValidationFailed, message)),
            Some((_, message)) => Err(Cause::new(Reason::Invalid, message)),
        }
    }

    /// The first gate that fails.
    pub fn obstacle(&self) -> Option<Cause> {
        let later = [
            self.established.as_ref().err(),
            self.destination.as_ref().err(),
            self.contested.as_ref(),
            self.stranding.as_ref(),
        ];
        self.released.clone().or_else(|| self.validated().err()).or_else(|| later.into_iter().flatten().next().cloned())
    }

    /// Whether the rules do not fit the target, which is what `driftPolicy` is about. Objects may be applied in any
    /// order, so rules that only wait for a version have not drifted while the wired ones still fit.
    pub fn has_drifted(&self, observed: &Observed) -> bool {
        let misfits = matches!(
            self.invalidity,
            Some((Invalidity::Malformed | Invalidity::Unanalysable | Invalidity::Unsound, _))
        );
        misfits && !(self.waits_for_a_version() && wired_rules_fit(observed))
    }

    fn waits_for_a_version(&self) -> bool {
        let mut errors = self.verdict.findings().iter().filter(|finding| finding.is_error()).peekable();
        self.verdict.problems.is_empty()
            && errors.peek().is_some()
            && errors.all(|error| error.code == Code::UnknownVersion)
    }

    /// The `reason` of `dco_manager_analyze_failures_total`.
    pub fn analysis_failure(&self) -> Option<&'static str> {
        match self.invalidity.as_ref()?.0 {
            Invalidity::Malformed => Some("InvalidConfig"),
            Invalidity::Unanalysable => Some("AnalyzeFailed"),
            Invalidity::Unsound => Some("ValidationErrors"),
            Invalidity::SwitchedOff | Invalidity::NoTarget | Invalidity::Unassigned => None,
        }
    }
}

pub fn wired_revision(observed: &Observed) -> Option<Revision> {
    Revision::from_stored(observed.wired_revision.as_ref()?).ok()
}

/// One object in a version without rules would fail every list.
fn stranding(config: &Config, wired: &Revision, observed: &Observed) -> Option<Cause> {
    let (rules, live) = (config.rules.as_ref().ok()?, observed.target.as_ref()?);
    let is_dropped = |version: &&String| wired.rules.has_version(version) && !rules.has_version(version);
    [live].into_iter().chain(&observed.generated).find_map(|crd| {
        let version = crd.stored_versions.iter().find(is_dropped)?;
        let message = format!(
            "objects may still be stored as {version}, which these rules drop; migrate them, so that {version} leaves \
             status.storedVersions of {}, or keep it as a spoke",
            crd.name
        );
        Some(Cause::new(Reason::MultipleStoredVersions, message))
    })
}

fn wired_rules_fit(observed: &Observed) -> bool {
    let (Some(wired), Some(live)) = (wired_revision(observed), &observed.target) else { return false };
    wired.analyze_successor(&wired.rules, &live.schemas).plan.is_some()
}

fn sound_revision(
    config: &Config,
    observed: &Observed,
    wired: Option<&Revision>,
    verdict: &ConfigVerdict,
    settings: &Settings,
) -> Result<(RevisionId, ConversionRevision), (Invalidity, String)> {
    if let Some(message) = settings.switched_off(config.target.kind) {
        return Err((Invalidity::SwitchedOff, message));
    }
    let errors = verdict.errors();
    let Some(target) = &observed.target else {
        let missing = format!("{} does not exist; the config waits for it", config.target);
        return Err((Invalidity::NoTarget, enumerate(&[vec![missing], errors].concat(), "; ")));
    };
    let invalidity = match (&config.rules, &verdict.analysis) {
        (Ok(rules), _) if errors.is_empty() => {
            let revision = Revision::new(target, rules);
            let kept =
                observed.wired_revision.as_ref().filter(|_| wired.is_some_and(|wired| wired.converts_like(&revision)));
            // By its stored name, which the release that made it may have worked out differently.
            if let Some(kept) = kept
                && let Some(id) = kept.metadata.name.as_deref().and_then(RevisionId::parse)
            {
                return Ok((id, kept.clone()));
            }
            return revision
                .to_stored()
                .map(|stored| (revision.id(), stored))
                .map_err(|error| (Invalidity::Malformed, error.to_string()));
        }
        _ if !verdict.problems.is_empty() => Invalidity::Malformed,
        (_, Some(analysis)) if !analysis.is_fatal() => Invalidity::Unsound,
        _ if validate_config(config, None).errors().is_empty() => Invalidity::Unanalysable,
        _ => Invalidity::Malformed,
    };
    Err((invalidity, enumerate(&errors, "; ")))
}

fn destination(
    config: &Config,
    assigned: Result<&ConversionWebhookServer, Unassigned>,
    observed: &Observed,
    settings: &Settings,
) -> Result<ServiceRef, Cause> {
    let server = assigned.map_err(|error| Cause::new(Reason::ServerNotReady, error.to_string()))?;
    let name = server.name();
    if !assignment::selects(server, config) {
        let message =
            format!("the cacheSelector of server {name} does not match this config; label it, or use another server");
        return Err(Cause::new(Reason::NotSelected, message));
    }
    let not_ready = |why: &str| Cause::new(Reason::ServerNotReady, format!("ConversionWebhookServer {name} {why}"));
    let service = server_readiness(server, &settings.policy.operator_namespace).map_err(not_ready)?;
    if server.status.as_ref().and_then(|status| status.revision_format) < Some(config.revision_format()) {
        return Err(not_ready(
            "is replacing its pods to prove that they understand these rules; if its image is from an earlier release, upgrade that",
        ));
    }
    if observed.bundles.contains_key(&service.host()) { Ok(service) } else { Err(not_ready("has no certificate yet")) }
}

/// Where a server answers, or why it cannot take a target.
pub fn server_readiness(
    server: &ConversionWebhookServer,
    operator_namespace: &str,
) -> Result<ServiceRef, &'static str> {
    let service = server.service_ref(operator_namespace);
    let status = server.status.as_ref().filter(|status| status.endpoint == Some(service.endpoint()));
    let status = status.ok_or("has no Service where its spec says yet")?;
    let holds = |type_| is_true(&status.conditions, type_);
    let needs = [
        (holds("CertificateReady"), "has no usable certificate"),
        (holds("Available") && status.ready_replicas > Some(0), "has too few ready pods"),
        (holds("ServiceReady"), "has no ready endpoint"),
        (status.revision_format.is_some(), "still has pods that may not read this release's revisions"),
    ];
    needs.into_iter().find(|(met, _)| !met).map_or(Ok(service), |(_, why)| Err(why))
}
