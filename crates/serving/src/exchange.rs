//! Follows one request until the last byte of its reply has left, and tells its connection how far it has come.

use std::{
    cell::OnceCell,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Buf;
use http::Response;
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::OwnedSemaphorePermit;

use crate::connections::{Activity, Sending, Working};

/// A place among the HTTP/2 requests. Over HTTP/1.1 the connections bound the requests.
pub(crate) type Permit = Option<Arc<OwnedSemaphorePermit>>;

tokio::task_local! {
    /// A handler passes on nothing but the body, so this is how its reader finds the connection.
    static EXCHANGE: Exchange;
}

struct Exchange {
    activity: Arc<Activity>,
    permit: Permit,
    working: OnceCell<Working>,
}

/// Runs a handler.
pub(crate) fn follow<B>(
    activity: Arc<Activity>,
    permit: Permit,
    response: impl Future<Output = Response<B>>,
) -> impl Future<Output = Response<Unsent<B>>> {
    activity.record_use();
    EXCHANGE.scope(Exchange { activity, permit, working: OnceCell::new() }, async {
        let response = response.await;
        let held = EXCHANGE.with(|exchange| Arc::new((exchange.activity.sending(), exchange.permit.clone())));
        response.map(|inner| Unsent { inner, held })
    })
}

pub(crate) fn record_progress() {
    EXCHANGE.try_with(|exchange| exchange.activity.record_use()).ok();
}

/// From here on, the request is not cut off to make room.
pub(crate) fn record_arrival() {
    EXCHANGE.try_with(|exchange| _ = exchange.working.get_or_init(|| exchange.activity.working())).ok();
}

/// For work on the request that outlasts its reply.
pub(crate) fn permit() -> Permit {
    EXCHANGE.try_with(|exchange| exchange.permit.clone()).unwrap_or_default()
}

/// A reply's body, or a piece of it. hyper drops a body as soon as it has queued the pieces, so they count too.
pub(crate) struct Unsent<T> {
    inner: T,
    held: Arc<(Sending, Permit)>,
}

impl<B: Body + Unpin> Body for Unsent<B> {
    type Data = Unsent<B::Data>;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self::Data>, Self::Error>>> {
        let polled = Pin::new(&mut self.inner).poll_frame(task);
        polled.map_ok(|frame| frame.map_data(|inner| Unsent { inner, held: Arc::clone(&self.held) }))
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<D: Buf> Buf for Unsent<D> {
    fn remaining(&self) -> usize {
        self.inner.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.inner.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.inner.advance(count);
        self.held.0.record_progress();
    }
}
