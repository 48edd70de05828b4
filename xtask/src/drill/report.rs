//! The verdict. A failure is excused only if both its time and its error fit one disturbance.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::journal::{Disturbance, Entries, Failure, Journal, Span};

/// How long after a disturbance the apiserver may still be filling the watch caches that it dropped.
const REFILL: Duration = Duration::from_secs(30);
/// How the apiserver words a connection that its peer dropped or refused.
const DEAD_PEER: [&str; 6] = [
    "EOF",
    "connection reset",
    "broken pipe",
    "Connection refused",
    "server closed idle connection",
    "use of closed network connection",
];
const MOST_LISTED: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    CacheRefill,
    ApiserverRestart,
    KilledReplica,
    Unexplained,
}

fn cause(failure: &Failure, disturbances: &[(Disturbance, Span)]) -> Cause {
    let says = |text: &str| failure.message.contains(text);
    let excuse = |(disturbance, span): &(Disturbance, Span)| {
        let within = |grace| span.start <= failure.span.end && failure.span.start <= span.end.saturating_add(grace);
        match (disturbance, failure.code) {
            (_, Some(429)) if says("storage is (re)initializing") && within(REFILL) => Some(Cause::CacheRefill),
            _ if !within(Duration::ZERO) => None,
            (Disturbance::ApiserverDown(down), None | Some(503)) if Some(*down) == failure.apiserver => {
                Some(Cause::ApiserverRestart)
            }
            (Disturbance::ReplicaDead, Some(500)) if says("Post ") && DEAD_PEER.into_iter().any(says) => {
                Some(Cause::KilledReplica)
            }
            _ => None,
        }
    };
    disturbances.iter().find_map(excuse).unwrap_or(Cause::Unexplained)
}

pub struct Report(Entries);

impl Report {
    pub fn of(journal: &Journal) -> Self {
        Self(std::mem::take(&mut journal.entries()))
    }

    pub fn has_lost_fields(&self) -> bool {
        !self.0.losses.is_empty()
    }

    pub fn has_unexplained_failures(&self) -> bool {
        self.with_cause(self.0.failures.iter().chain(&self.0.erasures), Cause::Unexplained).next().is_some()
    }

    fn with_cause<'f>(
        &self,
        failures: impl IntoIterator<Item = &'f Failure>,
        wanted: Cause,
    ) -> impl Iterator<Item = &'f Failure> {
        failures.into_iter().filter(move |failure| cause(failure, &self.0.disturbances) == wanted)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Entries { faults, failures, erasures, losses, .. } = &self.0;
        for failure in self.with_cause(failures.iter().chain(erasures), Cause::Unexplained).take(MOST_LISTED) {
            let Failure { span, request, apiserver, code, message } = failure;
            let at = apiserver.map(|index| format!(" at apiserver {index}")).unwrap_or_default();
            writeln!(f, "unexplained: {span:.1?} {request}{at}: {} {message}", code.unwrap_or_default())?;
        }
        for loss in losses.iter().take(MOST_LISTED) {
            writeln!(f, "lost: {loss}")?;
        }

        let mut row = |label: &str, count: &dyn fmt::Display| writeln!(f, "{label:<52}{count:>8}");
        row("faults", &faults.len())?;
        let mut kinds = BTreeMap::<&str, usize>::new();
        for fault in faults {
            *kinds.entry(fault).or_default() += 1;
        }
        for (kind, count) in kinds {
            row(&format!("  {kind}"), &count)?;
        }
        row("  together with another", &self.0.overlapping)?;
        let failed = |cause| self.with_cause(failures, cause).count();
        row("requests", &self.0.requests)?;
        row("  answered 429 while a watch cache filled", &failed(Cause::CacheRefill))?;
        row("  failed while their apiserver restarted", &failed(Cause::ApiserverRestart))?;
        row("  failed on a killed replica", &failed(Cause::KilledReplica))?;
        row("  failed otherwise", &failed(Cause::Unexplained))?;
        row("writes", &self.0.writes)?;
        row("  stored although they failed", &self.0.stored_unanswered)?;
        let unexplained = self.with_cause(erasures, Cause::Unexplained).count();
        row("  erased managedFields on a killed replica", &(erasures.len() - unexplained))?;
        row("  erased managedFields otherwise", &unexplained)?;
        row("comparisons with the model", &self.0.comparisons)?;
        let histories = &self.0.histories;
        row("histories of the laws", &histories.histories)?;
        row("  their writes", &histories.writes.values().sum::<u64>())?;
        row("  changes of schema, rules or storage that they met", &histories.changes.values().sum::<u64>())?;
        row("fields lost", &losses.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_excused_by_its_time_and_its_error_together() {
        let span = |start, end| Duration::from_secs(start)..Duration::from_secs(end);
        let disturbances = [
            (Disturbance::ApiserverDown(0), span(100, 110)),
            (Disturbance::ApiserverDown(1), span(150, 160)),
            (Disturbance::ReplicaDead, span(200, 202)),
            (Disturbance::CrdChanged, span(300, 302)),
        ];
        let hung_up = r#"conversion webhook failed: Post "https://hook": EOF"#;
        let untrusted = r#"conversion webhook failed: Post "https://hook": x509: unknown authority"#;
        let filling = "storage is (re)initializing";
        for (at, code, message, expected) in [
            (105, None, "connection refused", Cause::ApiserverRestart),
            (111, None, "connection refused", Cause::Unexplained),
            (155, None, "connection refused", Cause::Unexplained),
            (105, Some(500), hung_up, Cause::Unexplained),
            (199, Some(500), hung_up, Cause::KilledReplica),
            (200, Some(500), r#"Post "https://hook": use of closed network connection"#, Cause::KilledReplica),
            (198, Some(500), hung_up, Cause::Unexplained),
            (203, Some(500), hung_up, Cause::Unexplained),
            (201, Some(500), untrusted, Cause::Unexplained),
            (201, None, "connection refused", Cause::Unexplained),
            (301, Some(500), hung_up, Cause::Unexplained),
            (305, Some(429), filling, Cause::CacheRefill),
            (305, Some(429), "too many requests", Cause::Unexplained),
            (400, Some(429), filling, Cause::Unexplained),
        ] {
            let failure = Failure {
                span: span(at, at + 1),
                request: String::new(),
                apiserver: Some(0),
                code,
                message: message.into(),
            };
            assert_eq!(cause(&failure, &disturbances), expected, "{failure:?}");
        }
    }
}
