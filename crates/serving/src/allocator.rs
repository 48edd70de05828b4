//! Hands freed memory back to the system. glibc keeps it for the thread that freed it, so a pod would otherwise hold the
//! sum of all its threads' peaks.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Handing back less would not be worth the walk through the heap.
const MAX_KEPT_BYTES: usize = 8 << 20;

/// Below this there is room to spare, and each large review would only pay to get its pages again.
const MIN_RESIDENT_BYTES: u64 = 64 << 20;

static KEPT: AtomicUsize = AtomicUsize::new(0);

/// `malloc_trim` does not reach the end of a thread's heap. Unless these two are set, glibc lets that grow to twice the
/// largest block that it has seen freed, which can be 64 MiB for each thread.
#[cfg_attr(not(target_env = "gnu"), expect(unused_variables, reason = "only glibc keeps so much"))]
pub(crate) fn limit_what_threads_keep(has_room: bool) {
    #[cfg(target_env = "gnu")]
    {
        /// More than a review of 500 typical objects.
        const LARGEST_HEAP_BLOCK: i32 = 4 << 20;
        // The larger is what converting an object of 1 MB takes.
        let kept_by_thread = if has_room { 16 << 20 } else { 1 << 20 };
        #[expect(unsafe_code, reason = "no crate wraps it")]
        // SAFETY: it takes no pointer, and only sets numbers that glibc itself changes while threads run.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGEST_HEAP_BLOCK);
            libc::mallopt(libc::M_TRIM_THRESHOLD, kept_by_thread);
        }
    }
}

pub(crate) fn note_freed(bytes: usize) {
    if KEPT.fetch_add(bytes, Relaxed) + bytes > MAX_KEPT_BYTES {
        KEPT.store(0, Relaxed);
        let has_room = resident_bytes().is_some_and(|bytes| bytes < MIN_RESIDENT_BYTES);
        limit_what_threads_keep(has_room);
        if has_room {
            return;
        }
        #[cfg(target_env = "gnu")]
        #[expect(unsafe_code, reason = "no crate wraps it")]
        // SAFETY: it takes no pointer, and may be called from any thread at any time.
        unsafe {
            libc::malloc_trim(0);
        }
    }
}

fn resident_bytes() -> Option<u64> {
    Some(procfs::process::Process::myself().ok()?.statm().ok()?.resident * procfs::page_size())
}
