//! Keeps a connection on its thread for the length of a request.
//!
//! hyper hands a body to the handler through a channel, so a connection's task wakes itself during every request.
//! tokio answers that by waking another thread, which costs as much as converting a small object.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
    task::{Context, Poll, Wake, Waker},
};

use futures::task::AtomicWaker;

/// After this many, other tasks get their turn.
const MAX_POLLS: usize = 4;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN_WHILE_POLLING: u8 = 2;

#[derive(Default)]
struct Relay {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        if self.state.compare_exchange(POLLING, WOKEN_WHILE_POLLING, Ordering::SeqCst, Ordering::SeqCst) == Err(IDLE) {
            self.task.wake();
        }
    }
}

/// Polls `future` again at once, and not through the scheduler, when it is woken during its own poll.
pub(crate) async fn repolling<T>(future: impl Future<Output = T>) -> T {
    let (mut future, relay) = (pin!(future), Arc::new(Relay::default()));
    let waker = Waker::from(Arc::clone(&relay));
    poll_fn(|task| {
        relay.task.register(task.waker());
        for _ in 0..MAX_POLLS {
            relay.state.store(POLLING, Ordering::SeqCst);
            let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
            if relay.state.swap(IDLE, Ordering::SeqCst) == POLLING || poll.is_ready() {
                return poll;
            }
        }
        task.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;

    use super::*;

    #[derive(Default)]
    struct Counter(AtomicUsize);

    impl Wake for Counter {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }

    fn waking_itself(mut times: usize) -> impl Future<Output = ()> {
        poll_fn(move |task| {
            let Some(fewer) = times.checked_sub(1) else { return Poll::Ready(()) };
            times = fewer;
            task.waker().wake_by_ref();
            Poll::Pending
        })
    }

    #[test]
    fn only_a_future_that_keeps_waking_itself_goes_back_to_the_scheduler() {
        for (times, expected) in [(MAX_POLLS - 1, (Poll::Ready(()), 0)), (MAX_POLLS, (Poll::Pending, 1))] {
            let counter = Arc::new(Counter::default());
            let waker = Waker::from(Arc::clone(&counter));
            let poll = pin!(repolling(waking_itself(times))).poll(&mut Context::from_waker(&waker));
            assert_eq!((poll, counter.0.load(Ordering::SeqCst)), expected);
        }
    }

    #[test]
    fn a_wake_between_polls_reaches_the_task() {
        let (counter, (sender, receiver)) = (Arc::new(Counter::default()), tokio::sync::oneshot::channel());
        let (waker, mut future) = (Waker::from(Arc::clone(&counter)), pin!(repolling(receiver)));
        assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
        sender.send(7).unwrap();
        assert_eq!(counter.0.load(Ordering::SeqCst), 1);
        assert_eq!(future.poll(&mut Context::from_waker(&waker)), Poll::Ready(Ok(7)));
    }
}
