//! The threads that a server runs on.

use std::{io, num::NonZero, thread::available_parallelism};

use tokio::runtime::{Builder, Runtime};

use crate::allocator;

/// Each thread costs memory, and a pod without a CPU limit sees every core of its node.
const MAX_WORKER_THREADS: usize = 8;
/// That of a main thread, which is what the engine's nesting limits are made for.
const STACK_BYTES: usize = 8 << 20;
/// How many tasks run between two looks at the sockets. One that moves a large body can take a millisecond, so at
/// tokio's 61 a small request would wait long to be noticed.
const TASKS_BETWEEN_EVENTS: u32 = 4;

/// Use it in place of `#[tokio::main]`, whose stacks are too small for deeply nested input.
pub fn runtime() -> io::Result<Runtime> {
    allocator::limit_what_threads_keep(true);
    Builder::new_multi_thread()
        .worker_threads(available_parallelism().map_or(1, NonZero::get).min(MAX_WORKER_THREADS))
        .thread_stack_size(STACK_BYTES)
        .event_interval(TASKS_BETWEEN_EVENTS)
        .enable_all()
        .build()
}
