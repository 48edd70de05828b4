//! Reads request bodies within a memory budget, so that no flood of reviews can get a pod killed.
//!
//! Each counted byte stands for two of memory: one of a body, and one of its reply.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use http::{
    Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use tokio::time::timeout;

use crate::{allocator, exchange};

/// The apiserver gives up on a webhook after this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// This much of each request is not counted, so that a typical review is never refused.
const FREE_BYTES: usize = 32 << 10;
/// More than the apiserver lets one object have. It almost always sends one object at a time.
const ORDINARY_BYTES: usize = 4 << 20;
/// Room that only ordinary reviews may use, so that a large one cannot crowd them out.
const ORDINARY_RESERVE: usize = 8 << 20;
/// Room that no body may use, so that those that have arrived can be answered.
const ANSWER_RESERVE: usize = 8 << 20;
/// However low the limit on a body, one object can take as much memory to convert.
const LEAST_FOR_ANSWERS: usize = 32 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the request is larger than {0} bytes, which is this server's limit")]
    TooLarge(usize),
    #[error("too many bytes are in flight; try again")]
    Busy,
    #[error("the request's body did not arrive within {} s", READ_TIMEOUT.as_secs())]
    TooSlow,
    #[error("the request's body was cut short")]
    Broken,
}

impl Refusal {
    pub fn reply(&self) -> Response<Full<Bytes>> {
        let reply = Response::builder().header(CONTENT_TYPE, "text/plain; charset=utf-8");
        let reply = match self {
            Self::TooLarge(_) => reply.status(StatusCode::PAYLOAD_TOO_LARGE),
            // With this header, and only with it, the apiserver sends the review again.
            Self::Busy => reply.status(StatusCode::TOO_MANY_REQUESTS).header(RETRY_AFTER, "1"),
            Self::TooSlow => reply.status(StatusCode::REQUEST_TIMEOUT),
            Self::Broken => reply.status(StatusCode::BAD_REQUEST),
        };
        reply.body(format!("{self}\n").into()).expect("the headers are valid")
    }
}

/// Bounds one body, and all that are in flight.
pub struct Budget {
    max_request: usize,
    in_flight: Arc<AtomicUsize>,
}

/// A request's share of the budget, until it is dropped.
#[derive(Debug, Default)]
pub struct Reservation(Option<(Arc<AtomicUsize>, usize)>);

impl Budget {
    pub fn new(max_request: usize) -> Self {
        Self { max_request, in_flight: Arc::default() }
    }

    /// The whole body. It counts against the budget for as long as the reservation lives.
    pub async fn read<B>(&self, mut body: B) -> Result<(Vec<u8>, Reservation), Refusal>
    where
        B: Body<Data = Bytes> + Unpin + Send + 'static,
    {
        let read = timeout(READ_TIMEOUT, self.collect(&mut body)).await.unwrap_or(Err(Refusal::TooSlow));
        match read {
            Ok(_) => exchange::record_arrival(),
            Err(Refusal::TooLarge(_) | Refusal::Busy) => {
                // Closing a connection with unread data resets it, and the client would never see the refusal.
                let permit = exchange::permit();
                tokio::spawn(timeout(READ_TIMEOUT, async move {
                    let _permit = permit;
                    while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
                }));
            }
            Err(Refusal::TooSlow | Refusal::Broken) => {}
        }
        read
    }

    async fn collect(&self, body: &mut (impl Body<Data = Bytes> + Unpin)) -> Result<(Vec<u8>, Reservation), Refusal> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut reservation = Reservation::default();
        // A large body is counted at once, or several would each get half way. An ordinary one is counted as it
        // arrives, so that merely announcing bodies takes nothing from others.
        if declared > ORDINARY_BYTES.min(self.max_request) {
            self.grow(&mut reservation, declared)?;
        }
        let mut bytes = Vec::with_capacity(declared.min(FREE_BYTES));
        // Waiting to be told of the end would take another poll, and with it a timer.
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            if let Some(data) = frame.map_err(|_| Refusal::Broken)?.data_ref() {
                self.grow(&mut reservation, bytes.len() + data.len())?;
                if bytes.len() + data.len() > FREE_BYTES {
                    exchange::record_progress();
                    // Room that nothing has been written to takes no memory.
                    bytes.reserve_exact(declared.saturating_sub(bytes.len()));
                }
                bytes.extend_from_slice(data);
            }
        }
        Ok((bytes, reservation))
    }

    /// Makes the reservation cover a body of `size` bytes.
    fn grow(&self, reservation: &mut Reservation, size: usize) -> Result<(), Refusal> {
        if size > self.max_request {
            return Err(Refusal::TooLarge(self.max_request));
        }
        let ceiling = self.max_request.saturating_add(if size > ORDINARY_BYTES { 0 } else { ORDINARY_RESERVE });
        self.take(reservation, size.saturating_sub(FREE_BYTES), ceiling)
    }

    /// Makes the reservation for a body of `body` bytes cover a reply of `reply` bytes too.
    ///
    /// It fails with `TooLarge` if that would not fit with nothing else in flight.
    pub fn cover_reply(&self, reservation: &mut Reservation, body: usize, reply: usize) -> Result<(), Refusal> {
        // The free bytes must not count twice for a small reply, which may wait on every connection.
        let size = body.midpoint(reply).max(reply.min(ORDINARY_BYTES));
        self.take(reservation, size.saturating_sub(FREE_BYTES), self.ceiling_for_answer(body))
    }

    /// Reserves `memory` bytes for working on a body of `body` bytes. It never waits, since those that it would wait
    /// for may be waiting for the same, and fails as [`Self::cover_reply`] does.
    pub fn reserve_for_work(&self, body: usize, memory: usize) -> Result<Reservation, Refusal> {
        let (mut reservation, ceiling) = (Reservation::default(), self.ceiling_for_answer(body));
        if body.saturating_add(memory / 2) > ceiling {
            return Err(Refusal::TooLarge(self.max_request));
        }
        self.take(&mut reservation, memory / 2, ceiling).map(|()| reservation)
    }

    fn ceiling_for_answer(&self, body: usize) -> usize {
        let reserves = ANSWER_RESERVE + if body > ORDINARY_BYTES { 0 } else { ORDINARY_RESERVE };
        self.max_request.max(LEAST_FOR_ANSWERS).saturating_add(reserves)
    }

    /// Raises the reservation to `bytes`, unless all in flight would then pass `ceiling`.
    fn take(&self, reservation: &mut Reservation, bytes: usize, ceiling: usize) -> Result<(), Refusal> {
        if bytes > ceiling {
            return Err(Refusal::TooLarge(self.max_request));
        }
        let more = bytes.saturating_sub(reservation.bytes());
        if more > 0 {
            let take = |in_flight: usize| in_flight.checked_add(more).filter(|total| *total <= ceiling);
            self.in_flight.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).map_err(|_| Refusal::Busy)?;
            reservation.0.get_or_insert_with(|| (Arc::clone(&self.in_flight), 0)).1 += more;
        }
        Ok(())
    }
}

impl Reservation {
    fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |(_, bytes)| *bytes)
    }

    /// The reply as bytes that keep the reservation until they are sent: a client that reads slowly still costs memory.
    pub fn until_sent(self, reply: Vec<u8>) -> Bytes {
        struct Reserved {
            reply: Vec<u8>,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for Reserved {
            fn as_ref(&self) -> &[u8] {
                &self.reply
            }
        }
        if self.0.is_some() { Bytes::from_owner(Reserved { reply, _reservation: self }) } else { reply.into() }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some((in_flight, bytes)) = &self.0 {
            allocator::note_freed(2 * *bytes);
            in_flight.fetch_sub(*bytes, Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    const MAX: usize = 8 << 20;

    fn body(size: usize) -> Full<Bytes> {
        Full::new(vec![b' '; size].into())
    }

    #[tokio::test]
    async fn a_large_review_holds_up_other_large_ones_until_its_reply_is_sent() {
        let budget = Budget::new(MAX);
        let (bytes, reservation) = budget.read(body(MAX)).await.unwrap();
        let reply = reservation.until_sent(bytes);
        assert_eq!(budget.read(body(ORDINARY_BYTES + 1)).await.err(), Some(Refusal::Busy));
        assert!(budget.read(body(ORDINARY_BYTES)).await.is_ok());

        drop(reply);
        assert_eq!(budget.in_flight.load(Ordering::Relaxed), 0);
    }

    #[tokio::test]
    async fn a_typical_review_is_read_when_the_budget_is_used_up() {
        let budget = Budget::new(MAX);
        budget.in_flight.store(MAX + ORDINARY_RESERVE, Ordering::Relaxed);
        assert_eq!(budget.read(body(FREE_BYTES + 1)).await.err(), Some(Refusal::Busy));
        assert!(budget.read(body(FREE_BYTES)).await.is_ok());
    }

    #[tokio::test]
    async fn a_reply_that_outgrows_its_body_is_counted() {
        let budget = Budget::new(LEAST_FOR_ANSWERS);
        let (mut first, mut second) = (Reservation::default(), Reservation::default());
        assert_eq!(budget.cover_reply(&mut first, 100, 64 << 20), Ok(()));
        assert_eq!(budget.read(body(MAX)).await.err(), Some(Refusal::Busy));
        assert_eq!(budget.cover_reply(&mut second, 100, 64 << 20), Err(Refusal::Busy));
        assert_eq!(budget.cover_reply(&mut second, 100, 128 << 20), Err(Refusal::TooLarge(LEAST_FOR_ANSWERS)));
    }

    #[test]
    fn bodies_leave_room_to_answer_those_that_have_arrived() {
        let budget = Budget::new(LEAST_FOR_ANSWERS);
        budget.in_flight.store(LEAST_FOR_ANSWERS + ORDINARY_RESERVE, Ordering::Relaxed);
        let work = budget.reserve_for_work(100, 2 * ANSWER_RESERVE).unwrap();
        assert_eq!(budget.reserve_for_work(100, 2).err(), Some(Refusal::Busy));
        drop(work);
        assert!(budget.reserve_for_work(100, 2).is_ok());
    }

    #[tokio::test]
    async fn a_body_that_declares_no_length_is_cut_off_at_the_limit() {
        let budget = Budget::new(MAX);
        let chunks = (0..9).map(|_| Ok::<_, Infallible>(Frame::data(Bytes::from(vec![b' '; 1 << 20]))));
        assert_eq!(
            budget.read(StreamBody::new(futures::stream::iter(chunks))).await.err(),
            Some(Refusal::TooLarge(MAX))
        );
        assert_eq!(budget.in_flight.load(Ordering::Relaxed), 0);
    }
}
