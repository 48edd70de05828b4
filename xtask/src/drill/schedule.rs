//! The kinds of fault, and which of them come together.

use fastrand::Rng;

const MOST_AT_ONCE: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    StopReplica,
    KillReplica,
    StopOperator,
    KillOperator,
    RestartApiserver,
    RestartSecondApiserver,
    RotateLeaf,
    RotateRoot,
    ChangeRules,
    ChangeStorage,
    RollOut,
}

/// What a fault acts on. Two faults on one part would hide each other, or leave no replica.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Pods,
    Operator,
    SecondApiserver,
    Certificate,
    Kind,
}

impl Fault {
    const ALL: [Self; 11] = [
        Self::StopReplica,
        Self::KillReplica,
        Self::StopOperator,
        Self::KillOperator,
        Self::RestartApiserver,
        Self::RestartSecondApiserver,
        Self::RotateLeaf,
        Self::RotateRoot,
        Self::ChangeRules,
        Self::ChangeStorage,
        Self::RollOut,
    ];

    fn parts(self) -> &'static [Part] {
        match self {
            Self::StopReplica | Self::KillReplica => &[Part::Pods],
            Self::StopOperator => &[Part::Operator, Part::Pods],
            Self::KillOperator => &[Part::Operator, Part::Kind],
            // Every other fault is injected through the first apiserver.
            Self::RestartApiserver => {
                &[Part::Pods, Part::Operator, Part::SecondApiserver, Part::Certificate, Part::Kind]
            }
            Self::RestartSecondApiserver => &[Part::SecondApiserver],
            Self::RotateLeaf | Self::RotateRoot => &[Part::Certificate],
            Self::ChangeRules | Self::ChangeStorage => &[Part::Kind],
            Self::RollOut => &[Part::Pods, Part::Kind],
        }
    }

    fn excludes(self, other: Self) -> bool {
        self.parts().iter().any(|part| other.parts().contains(part))
    }

    /// Whether some requests are bound to fail.
    pub fn is_outage(self) -> bool {
        matches!(self, Self::KillReplica | Self::RestartApiserver | Self::RestartSecondApiserver)
    }
}

/// Every kind of fault once, in groups that come at the same time.
pub fn round(has_operator: bool, rng: &mut Rng) -> Vec<Vec<Fault>> {
    let mut left = Fault::ALL.to_vec();
    left.retain(|fault| has_operator || !matches!(fault, Fault::StopOperator | Fault::KillOperator));
    rng.shuffle(&mut left);
    let mut groups = Vec::new();
    while !left.is_empty() {
        let (size, mut group) = (rng.usize(1..=MOST_AT_ONCE), Vec::<Fault>::new());
        left.retain(|fault| {
            let joins = group.len() < size && !group.iter().any(|other| fault.excludes(*other));
            group.extend(joins.then_some(*fault));
            !joins
        });
        groups.push(group);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_two_faults_on_different_parts_come_together_and_no_others() {
        let mut rng = Rng::with_seed(1);
        let rounds: Vec<_> = (0..200).map(|_| round(true, &mut rng)).collect();
        assert!(rounds.iter().all(|round| round.concat().len() == Fault::ALL.len()));
        for (a, b) in Fault::ALL.into_iter().flat_map(|a| Fault::ALL.map(|b| (a, b))).filter(|(a, b)| a != b) {
            let have_met = rounds.iter().flatten().any(|group| group.contains(&a) && group.contains(&b));
            assert_eq!(have_met, !a.excludes(b), "{a:?} and {b:?}");
        }
    }
}
