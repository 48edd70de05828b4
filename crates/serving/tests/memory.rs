//! In a process of its own, since it measures the whole of one.

use std::{hint::black_box, sync::Barrier, thread};

use procfs::process::Process;

#[test]
fn threads_do_not_keep_the_memory_of_large_reviews() {
    const THREADS: usize = 4;
    let _runtime = conversion_serving::runtime().unwrap();
    let resident_mib = || Process::myself().unwrap().status().unwrap().rssanon.unwrap() >> 10;
    let (before, all_running) = (resident_mib(), Barrier::new(THREADS));
    thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                for _ in 0..3 {
                    all_running.wait();
                    black_box(vec![1_u8; 24 << 20]);
                }
            });
        }
    });
    let kept = resident_mib().saturating_sub(before);
    assert!(kept < 16, "{kept} MiB");
}
