//! Tracks a listener's connections, so that idle or slow clients cannot use it up.

use std::{
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

/// Longer than the apiserver's 90 s, so that it closes first: it does not retry a POST on a closed connection.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// An unread reply takes memory from other requests.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);
/// For one that is read slowly. The apiserver has given up by then.
const SEND_TIMEOUT: Duration = Duration::from_secs(30);
/// After this long a reply no longer keeps a new connection waiting, or clients that never read could shut all out.
const SEND_PRECEDENCE: Duration = Duration::from_secs(2);
/// A new connection has this long for its handshake and its request, or those behind it would each displace the last.
const NEWCOMER_GRACE: Duration = Duration::from_millis(250);
const CLOSING_GRACE: Duration = Duration::from_secs(10);

pub(crate) struct Connections {
    open: Vec<Weak<Activity>>,
    limit: usize,
    closing: CancellationToken,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { open: Vec::new(), limit, closing: CancellationToken::new() }
    }

    /// Registers a connection. `None` while there is no room.
    pub fn admit(&mut self) -> Option<Arc<Activity>> {
        let now = Instant::now();
        self.make_room(now)?;
        let state =
            State { opened: now, last_used: now, last_sent: now, working: 0, sending: Vec::new(), is_cut_off: false };
        let activity = Arc::new(Activity { state: Mutex::new(state), closing: self.closing.child_token() });
        self.open.push(Arc::downgrade(&activity));
        Some(activity)
    }

    /// Holds an open connection to this limit too. Returns whether there was room. It cannot wait, and is closed if not.
    pub fn include(&mut self, activity: &Arc<Activity>) -> bool {
        let has_room = self.make_room(Instant::now()).is_some();
        if has_room {
            self.open.push(Arc::downgrade(activity));
        } else {
            activity.cut_off();
        }
        has_room
    }

    /// At the limit another connection has to go: refusing the newcomer would let whoever came first lock the apiserver
    /// out. `None` while the one to go is new, or every one is busy with a request whose body has arrived.
    fn make_room(&mut self, now: Instant) -> Option<()> {
        if self.open.len() >= self.limit {
            self.open.retain(|activity| activity.upgrade().is_some_and(|open| !open.closing.is_cancelled()));
        }
        if self.open.len() >= self.limit {
            let ranked = self.open.iter().filter_map(Weak::upgrade).filter_map(|open| Some((open.rank(now)?, open)));
            let (waiting, sending): (Vec<_>, Vec<_>) =
                ranked.partition(|(rank, _)| matches!(rank, Rank::WaitingSince(_)));
            // One that is spared passes its turn to no other that waits: those have all been used since.
            let [waiting, sending] = [waiting, sending].map(|open| open.into_iter().min_by_key(|(rank, _)| *rank));
            let (_, evicted) = waiting.filter(|(_, open)| now >= open.state().opened + NEWCOMER_GRACE).or(sending)?;
            evicted.cut_off();
        }
        Some(())
    }

    pub fn close_all(&self) {
        self.closing.cancel();
    }
}

/// What one connection is doing. A request sets no timer of its own.
pub(crate) struct Activity {
    state: Mutex<State>,
    closing: CancellationToken,
}

struct State {
    opened: Instant,
    last_used: Instant,
    /// When part of a reply last left.
    last_sent: Instant,
    /// Requests whose body has arrived, and that have no reply yet.
    working: usize,
    /// When each unsent reply was ready, oldest first.
    sending: Vec<Instant>,
    is_cut_off: bool,
}

/// The order in which connections make room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    WaitingSince(Instant),
    SendingSince(Instant),
}

impl Activity {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no panic under this lock")
    }

    fn cut_off(&self) {
        self.state().is_cut_off = true;
        self.closing.cancel();
    }

    fn rank(&self, now: Instant) -> Option<Rank> {
        let state = self.state();
        match state.sending.first() {
            _ if state.working > 0 => None,
            Some(&since) => (now >= since + SEND_PRECEDENCE).then_some(Rank::SendingSince(since)),
            None => Some(Rank::WaitingSince(state.last_used)),
        }
    }

    /// How long a request in flight may go on once the connection has to close. One that makes room or does not read
    /// gets no time, or the limits would not bound memory.
    pub fn grace(&self) -> Duration {
        if self.state().is_cut_off { Duration::ZERO } else { CLOSING_GRACE }
    }

    pub fn record_use(&self) {
        self.state().last_used = Instant::now();
    }

    pub fn working(self: &Arc<Self>) -> Working {
        self.state().working += 1;
        Working(Arc::clone(self))
    }

    pub fn sending(self: &Arc<Self>) -> Sending {
        let (mut state, since) = (self.state(), Instant::now());
        state.sending.push(since);
        Sending { activity: Arc::clone(self), since }
    }

    /// Resolves when the connection is idle or leaves a reply unread for too long, has to make room, or the listener
    /// stops.
    pub async fn should_close(&self) {
        let overdue = async {
            while let Some(at) = self.next_check() {
                sleep_until(at).await;
            }
        };
        self.closing.run_until_cancelled(overdue).await;
    }

    /// `None` once a deadline has passed.
    fn next_check(&self) -> Option<Instant> {
        let (mut state, now) = (self.state(), Instant::now());
        // A reply that is yet to come cannot be overdue sooner than one that came now.
        let since = *state.sending.first().unwrap_or(&now);
        let sent_by = (since.max(state.last_sent) + STALL_TIMEOUT).min(since + SEND_TIMEOUT);
        state.is_cut_off |= sent_by <= now;
        Some(sent_by.min(state.last_used + IDLE_TIMEOUT)).filter(|at| *at > now)
    }
}

/// Keeps a connection from having to make room.
pub(crate) struct Working(Arc<Activity>);

impl Drop for Working {
    fn drop(&mut self) {
        self.0.state().working -= 1;
    }
}

/// A reply that has not left yet.
pub(crate) struct Sending {
    activity: Arc<Activity>,
    since: Instant,
}

impl Sending {
    pub fn record_progress(&self) {
        self.activity.state().last_sent = Instant::now();
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        let mut state = self.activity.state();
        if let Some(index) = state.sending.iter().position(|since| *since == self.since) {
            state.sending.remove(index);
        }
        state.last_used = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn earlier(activity: &Activity, by: Duration) {
        let mut state = activity.state();
        state.opened -= by;
        state.last_used -= by;
        state.last_sent -= by;
        state.sending.iter_mut().for_each(|since| *since -= by);
    }

    #[test]
    fn at_the_limit_the_longest_unused_connection_makes_room() {
        let mut connections = Connections::new(2);
        let (used, idle) = (connections.admit().unwrap(), connections.admit().unwrap());
        earlier(&idle, NEWCOMER_GRACE);
        earlier(&used, NEWCOMER_GRACE);
        used.record_use();
        idle.state().opened += IDLE_TIMEOUT;
        assert!(connections.admit().is_none(), "a new one is spared, and not at the cost of one in use");
        idle.state().opened -= IDLE_TIMEOUT;
        let newcomer = connections.admit().unwrap();
        assert_eq!([&used, &idle, &newcomer].map(|open| open.closing.is_cancelled()), [false, true, false]);
        assert_eq!([used.grace(), idle.grace()], [CLOSING_GRACE, Duration::ZERO]);

        drop(used);
        connections.admit().unwrap();
        assert!(!newcomer.closing.is_cancelled(), "a closed connection leaves room");
    }

    #[test]
    fn a_reply_makes_room_only_when_it_is_late_and_no_other_connection_can() {
        let mut connections = Connections::new(2);
        let (replying, other) = (connections.admit().unwrap(), connections.admit().unwrap());
        let (_sending, working) = (replying.sending(), other.working());
        replying.state().sending[0] += IDLE_TIMEOUT;
        assert!(connections.admit().is_none());

        replying.state().sending[0] -= IDLE_TIMEOUT + SEND_PRECEDENCE;
        drop(working);
        earlier(&other, NEWCOMER_GRACE);
        let _working = connections.admit().unwrap().working();
        assert_eq!([&replying, &other].map(|open| open.closing.is_cancelled()), [false, true]);
        assert!(connections.admit().is_some() && replying.closing.is_cancelled());
    }

    #[test]
    fn a_request_puts_off_the_idle_timeout() {
        let activity = Connections::new(1).admit().unwrap();
        earlier(&activity, IDLE_TIMEOUT);
        assert_eq!((activity.next_check(), activity.grace()), (None, CLOSING_GRACE));
        activity.record_use();
        assert!(activity.next_check().is_some());
    }

    #[test]
    fn a_reply_that_is_being_read_gets_longer_but_not_for_ever() {
        let activity = Connections::new(1).admit().unwrap();
        let sending = activity.sending();
        for (passing, is_open) in [(STALL_TIMEOUT, true), (SEND_TIMEOUT, false)] {
            earlier(&activity, passing);
            sending.record_progress();
            assert_eq!(activity.next_check().is_some(), is_open);
        }
    }

    #[tokio::test]
    async fn a_connection_that_leaves_a_reply_unread_is_closed_at_once() {
        let activity = Connections::new(1).admit().unwrap();
        drop(activity.sending());
        earlier(&activity, STALL_TIMEOUT);
        assert!(activity.next_check().is_some(), "that reply was sent");

        let _sending = activity.sending();
        earlier(&activity, STALL_TIMEOUT);
        assert_eq!(futures::FutureExt::now_or_never(activity.should_close()), Some(()));
        assert_eq!(activity.grace(), Duration::ZERO);
    }
}
