//! Spreads independent work over threads, keeping its order.

use std::io::{self, IsTerminal, Write};
use std::num::NonZero;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use anyhow::{Context, Result};

const MAX_THREADS: usize = 256;

pub struct Workers {
    threads: usize,
    show_progress: bool,
}

impl Workers {
    pub fn new(concurrency: usize, quiet: bool) -> Self {
        let threads =
            NonZero::new(concurrency).or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
        Self { threads: threads.min(MAX_THREADS), show_progress: !quiet && io::stderr().is_terminal() }
    }

    /// `work` of each index. `label` says in the progress line what is being counted.
    pub fn map<T: Send>(&self, label: &str, indices: Range<usize>, work: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
        let next = AtomicUsize::new(indices.start);
        let worker = || {
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            let own = claimed.take_while(|index| *index < indices.end);
            let own = own.inspect(|index| self.progress(format_args!("testing {label}: {}", index + 1)));
            own.map(|index| (index, work(index))).collect::<Vec<_>>()
        };
        let mut done = thread::scope(|scope| -> Result<Vec<_>> {
            let spawn =
                |_| thread::Builder::new().stack_size(conversion_engine::STACK_BYTES).spawn_scoped(scope, worker);
            let threads: io::Result<Vec<_>> = (0..self.threads.min(indices.len())).map(spawn).collect();
            let threads = threads.context("cannot start a thread; lower --concurrency")?.into_iter();
            Ok(threads.flat_map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause))).collect())
        })?;
        self.progress(format_args!(""));
        done.sort_unstable_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, result)| result).collect())
    }

    fn progress(&self, line: std::fmt::Arguments<'_>) {
        if self.show_progress {
            let _ = io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes());
        }
    }
}
