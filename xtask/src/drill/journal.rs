//! All that happened, with its time. Failures are judged afterwards, when every fault's span is known.

use std::{
    cell::{RefCell, RefMut},
    ops::Range,
    time::{Duration, Instant},
};

use conversion_laws::Counts;

/// Times are counted from the start of the drill.
pub type Span = Range<Duration>;

/// A state of the cluster in which certain errors are expected.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disturbance {
    /// From the SIGKILL of the one with this index until it is ready.
    ApiserverDown(usize),
    /// From its SIGKILL until it has left the endpoints.
    ReplicaDead,
    CrdChanged,
}

#[derive(Debug)]
pub struct Failure {
    pub span: Span,
    pub request: String,
    /// The index of the apiserver that it was sent to.
    pub apiserver: Option<usize>,
    /// `None` if no answer came.
    pub code: Option<u16>,
    pub message: String,
}

#[derive(Default)]
pub struct Entries {
    pub faults: Vec<String>,
    /// Faults that came together with another.
    pub overlapping: usize,
    pub disturbances: Vec<(Disturbance, Span)>,
    pub requests: u64,
    pub writes: u64,
    /// Writes that failed, and turned out to have been stored.
    pub stored_unanswered: u64,
    pub failures: Vec<Failure>,
    /// Writes that succeeded but cost the object its field managers, with what the apiserver logged.
    pub erasures: Vec<Failure>,
    pub comparisons: u64,
    pub losses: Vec<String>,
    /// What the clients of the laws have done.
    pub histories: Counts,
}

pub struct Journal {
    started: Instant,
    entries: RefCell<Entries>,
}

impl Journal {
    pub fn start() -> Self {
        Self { started: Instant::now(), entries: RefCell::default() }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn entries(&self) -> RefMut<'_, Entries> {
        self.entries.borrow_mut()
    }

    /// Notes a disturbance for as long as `work` takes.
    pub async fn during<T>(&self, disturbance: Disturbance, work: impl Future<Output = T>) -> T {
        let index = self.entries().disturbances.len();
        self.entries().disturbances.push((disturbance, self.now()..Duration::MAX));
        let outcome = work.await;
        self.entries().disturbances[index].1.end = self.now();
        outcome
    }

    pub fn say(&self, line: &str) {
        println!("{:7.1}s  {line}", self.now().as_secs_f64());
    }
}
