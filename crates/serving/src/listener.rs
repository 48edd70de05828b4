//! The accept loop: HTTP or HTTPS, bounded in connections and time, ending without a dropped request.

use std::{
    error::Error,
    fmt, io,
    net::SocketAddr,
    pin::pin,
    str::FromStr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use axum::Router;
use http::{HeaderValue, Request, Response, Version, header::CONNECTION};
use hyper::{
    body::{Body, Incoming},
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader},
    net::TcpListener,
    sync::{Semaphore, TryAcquireError},
    time::timeout,
};
use tokio_util::task::TaskTracker;

use crate::{
    ServingCertificate, Shutdown,
    connections::{Activity, Connections},
    exchange,
    repoll::repolling,
};

/// One that stalls takes about 100 KiB.
const MAX_TLS_CONNECTIONS: usize = 384;
/// For probes and scrapes.
const MAX_PLAIN_CONNECTIONS: usize = 64;
/// Among either kind above. One that has had many requests at once keeps about 220 KiB.
const MAX_HTTP2_CONNECTIONS: usize = 64;
const MAX_STREAMS_PER_CONNECTION: u32 = 100;
/// Over all connections. The apiserver speaks HTTP/1.1, where the connections bound the requests.
const MAX_HTTP2_REQUESTS: usize = 256;
/// Also the limit on a request's headers.
const MAX_READ_BUFFER: usize = 16 * 1024;
/// rustls by itself reads 4 KiB with each system call.
const TLS_READ_BUFFER: usize = 8 * 1024;
/// What rustls, and then the kernel, may hold of a reply that is not read. The kernel's part counts against the pod.
const UNSENT_BYTES: u32 = 32 * 1024;
/// What an HTTP/2 client may send before a handler has read it.
const HTTP2_WINDOW: u32 = 64 * 1024;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// `host:port`, `:port` for every interface, or `0` for no listener.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BindAddress(Option<(String, u16)>);

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "0" {
            return Ok(Self(None));
        }
        let expected = "expected host:port or :port";
        let (host, port) = text.rsplit_once(':').ok_or(expected)?;
        Ok(Self(Some((host.trim_matches(['[', ']']).to_owned(), port.parse().map_err(|_| expected)?))))
    }
}

impl fmt::Display for BindAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            None => f.write_str("0"),
            Some((host, port)) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Some((host, port)) => write!(f, "{host}:{port}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}")]
pub struct BindError {
    address: BindAddress,
    source: io::Error,
}

/// A bound port. For the address `0` it serves nothing and just waits for the shutdown.
pub struct Listener {
    socket: Option<TcpListener>,
    certificate: Option<ServingCertificate>,
    max_connections: usize,
}

impl Listener {
    pub async fn bind(address: &BindAddress) -> Result<Self, BindError> {
        raise_open_file_limit();
        let socket = match &address.0 {
            None => None,
            Some((host, port)) if host.is_empty() => {
                // `::` takes IPv4 too; the second address is for a node without IPv6.
                let every_interface = [SocketAddr::from(([0; 8], *port)), SocketAddr::from(([0; 4], *port))];
                Some(TcpListener::bind(every_interface.as_slice()).await)
            }
            Some((host, port)) => Some(TcpListener::bind((host.as_str(), *port)).await),
        };
        let socket = socket.transpose().map_err(|source| BindError { address: address.clone(), source })?;
        Ok(Self { socket, certificate: None, max_connections: MAX_PLAIN_CONNECTIONS })
    }

    /// Serves HTTPS instead of HTTP.
    #[must_use]
    pub fn with_tls(self, certificate: ServingCertificate) -> Self {
        Self { certificate: Some(certificate), max_connections: MAX_TLS_CONNECTIONS, ..self }
    }

    /// [`Self::serve`] for an axum router.
    pub async fn serve_routes(self, routes: Router, shutdown: Shutdown) {
        let routes = TowerToHyperService::new(routes);
        let handler = move |request| {
            let response = routes.call(request);
            async { response.await.unwrap_or_else(|never| match never {}) }
        };
        self.serve(handler, shutdown).await;
    }

    /// Serves until the shutdown is stopping and the requests in flight are answered.
    pub async fn serve<H: Handler>(self, handler: H, shutdown: Shutdown) {
        let Some(socket) = self.socket else { return shutdown.stopping().await };
        let acceptor = self.certificate.as_ref().map(ServingCertificate::acceptor);
        let mut connections = Connections::new(self.max_connections);
        let (tasks, http2) = (TaskTracker::new(), Arc::new(Http2Limits::default()));
        loop {
            let stream = tokio::select! {
                () = shutdown.stopping() => break,
                accepted = socket.accept() => match accepted {
                    Ok((stream, _)) => stream,
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                        continue;
                    }
                },
            };
            let activity = tokio::select! {
                () = shutdown.stopping() => break,
                activity = wait_for_room(&mut connections) => activity,
            };
            // These fail only on a connection that is already dead, which the first read reports.
            stream.set_nodelay(true).ok();
            SockRef::from(&stream).set_tcp_notsent_lowat(UNSENT_BYTES).ok();
            let connection = Connection {
                handler: handler.clone(),
                activity,
                http2: Arc::clone(&http2),
                shutdown: shutdown.clone(),
            };
            let acceptor = acceptor.clone();
            tasks.spawn(async move {
                let Some(acceptor) = acceptor else { return connection.serve(stream).await };
                let stream = BufReader::with_capacity(TLS_READ_BUFFER, stream);
                let handshake = tokio::select! {
                    handshake = timeout(HANDSHAKE_TIMEOUT, acceptor.accept(stream)) => handshake,
                    () = connection.activity.should_close() => return,
                };
                match handshake.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                    Ok(mut stream) => {
                        stream.get_mut().1.set_buffer_limit(Some(UNSENT_BYTES as usize));
                        repolling(connection.serve(stream)).await;
                    }
                    Err(error) => tracing::debug!(%error, "TLS handshake failed"),
                }
            });
        }
        drop(socket);
        connections.close_all();
        tasks.close();
        tasks.wait().await;
    }
}

async fn wait_for_room(connections: &mut Connections) -> Arc<Activity> {
    loop {
        match connections.admit() {
            Some(activity) => return activity,
            None => tokio::time::sleep(ACCEPT_RETRY).await,
        }
    }
}

/// An async function from a request to its response.
pub trait Handler: Fn(Request<Incoming>) -> Self::Future + Clone + Send + Sync + 'static {
    type Body: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static;
    type Future: Future<Output = Response<Self::Body>> + Send + 'static;
}

impl<H, F, B> Handler for H
where
    H: Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    F: Future<Output = Response<B>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + Unpin + 'static,
{
    type Body = B;
    type Future = F;
}

/// What a listener's HTTP/2 connections share.
struct Http2Limits {
    connections: Mutex<Connections>,
    requests: Arc<Semaphore>,
}

impl Default for Http2Limits {
    fn default() -> Self {
        Self {
            connections: Mutex::new(Connections::new(MAX_HTTP2_CONNECTIONS)),
            requests: Arc::new(Semaphore::new(MAX_HTTP2_REQUESTS)),
        }
    }
}

struct Connection<H> {
    handler: H,
    activity: Arc<Activity>,
    http2: Arc<Http2Limits>,
    shutdown: Shutdown,
}

impl<H: Handler> Connection<H> {
    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { handler, activity, http2, shutdown } = self;
        let has_http2_room = OnceLock::new();
        let service = service_fn(|request: Request<Incoming>| {
            // Telling the client to hang up moves it to another pod. Closing on it would race with its next request.
            let is_last = request.version() == Version::HTTP_11 && shutdown.is_draining();
            let permit = (request.version() == Version::HTTP_2).then(|| {
                let connections = || http2.connections.lock().expect("no panic under this lock");
                if !has_http2_room.get_or_init(|| connections().include(&activity)) {
                    return Err(TryAcquireError::NoPermits);
                }
                Arc::clone(&http2.requests).try_acquire_owned()
            });
            let response = permit
                .transpose()
                .map(|permit| exchange::follow(Arc::clone(&activity), permit.map(Arc::new), handler(request)));
            async move {
                // An error resets the stream.
                let mut response = response?.await;
                if is_last {
                    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
                }
                Ok::<_, TryAcquireError>(response)
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(MAX_READ_BUFFER);
        builder.http2().max_concurrent_streams(MAX_STREAMS_PER_CONNECTION).initial_connection_window_size(HTTP2_WINDOW);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let ended = tokio::select! {
            biased;
            ended = connection.as_mut() => ended,
            () = activity.should_close() => {
                connection.as_mut().graceful_shutdown();
                timeout(activity.grace(), connection).await.unwrap_or_else(|elapsed| Err(elapsed.into()))
            }
        };
        if let Err(error) = ended {
            tracing::debug!(%error, "connection ended early");
        }
    }
}

/// Some container runtimes start a process with a soft limit of 1,024, which leaves little beside its connections.
pub fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        tracing::debug!(%error, "cannot raise the limit on open files");
    }
}

#[cfg(test)]
mod tests {
    use futures::future::BoxFuture;
    use hyper::client::conn::http2;
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
        sync::Notify,
    };

    use super::*;
    use crate::{Budget, Readiness, probe_routes};

    async fn bind(max_connections: usize) -> (Listener, SocketAddr) {
        let listener = Listener::bind(&"127.0.0.1:0".parse().unwrap()).await.unwrap();
        let address = listener.socket.as_ref().unwrap().local_addr().unwrap();
        (Listener { max_connections, ..listener }, address)
    }

    /// Sends each request on the next of a few HTTP/2 connections, none of which reaches its own limit.
    async fn http2_client(
        address: SocketAddr,
        builder: &http2::Builder<TokioExecutor>,
    ) -> impl FnMut() -> BoxFuture<'static, hyper::Result<Response<Incoming>>> {
        let mut senders = Vec::new();
        for _ in 0..4 {
            let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
            let (sender, connection) = builder.handshake(stream).await.unwrap();
            tokio::spawn(connection);
            senders.push(sender);
        }
        move || {
            senders.rotate_left(1);
            Box::pin(senders[0].send_request(Request::get("http://test/").body(String::new()).unwrap()))
        }
    }

    #[test]
    fn an_address_is_written_as_in_go() {
        for text in [":9443", "127.0.0.1:80", "[::1]:80", "localhost:80", "0"] {
            assert_eq!(text.parse::<BindAddress>().unwrap().to_string(), text);
        }
        assert!("9443".parse::<BindAddress>().is_err() && ":https".parse::<BindAddress>().is_err());
    }

    #[tokio::test]
    async fn http2_connections_past_the_limit_replace_the_longest_idle() {
        let (listener, address) = bind(MAX_TLS_CONNECTIONS).await;
        tokio::spawn(listener.serve(async |_| Response::new(String::new()), Shutdown::default()));
        let use_connection = async || {
            let stream = TokioIo::new(TcpStream::connect(address).await.unwrap());
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            let closed = tokio::spawn(connection);
            sender.send_request(Request::get("http://test/").body(String::new()).unwrap()).await?;
            hyper::Result::Ok((sender, closed))
        };
        let mut open = Vec::new();
        for _ in 0..MAX_HTTP2_CONNECTIONS {
            open.push(use_connection().await.unwrap());
        }
        let replaced = async {
            // Refused while all the others are new.
            while use_connection().await.is_err() {}
            (&mut open[0].1).await.unwrap().ok();
        };
        // Far sooner than the idle timeout.
        assert!(timeout(Duration::from_secs(30), replaced).await.is_ok());
        assert!(open[1..].iter().all(|(_, closed)| !closed.is_finished()));
    }

    #[tokio::test]
    async fn http2_requests_past_the_limit_are_reset() {
        let (listener, address) = bind(MAX_TLS_CONNECTIONS).await;
        let (arrival, mut arrivals) = tokio::sync::mpsc::unbounded_channel();
        let stall = move |_| {
            let arrival = arrival.clone();
            async move {
                arrival.send(()).unwrap();
                std::future::pending::<Response<String>>().await
            }
        };
        tokio::spawn(listener.serve(stall, Shutdown::default()));
        let builder = http2::Builder::new(TokioExecutor::new());
        let mut send = http2_client(address, &builder).await;
        for _ in 0..MAX_HTTP2_REQUESTS {
            tokio::spawn(send());
            arrivals.recv().await;
        }
        tokio::select! {
            reply = send() => assert!(reply.is_err()),
            _ = arrivals.recv() => panic!("one request too many was handled"),
        }
    }

    #[tokio::test]
    async fn an_http2_request_counts_until_its_reply_is_read() {
        let (listener, address) = bind(MAX_TLS_CONNECTIONS).await;
        tokio::spawn(listener.serve(async |_| Response::new("two".to_owned()), Shutdown::default()));
        // With room for one byte, hyper queues the whole reply and drops its body.
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let mut send = http2_client(address, builder.initial_stream_window_size(1)).await;
        let mut unread = futures::future::try_join_all((0..MAX_HTTP2_REQUESTS).map(|_| send())).await.unwrap();
        assert!(send().await.is_err());

        http_body_util::BodyExt::collect(unread.pop().unwrap()).await.unwrap();
        assert!(send().await.is_ok());
    }

    #[tokio::test]
    async fn new_connections_do_not_cut_off_a_request_whose_body_has_arrived() {
        let (listener, address) = bind(2).await;
        let (arrived, may_answer) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
        let signals = (Arc::clone(&arrived), Arc::clone(&may_answer));
        let handler = move |request: Request<Incoming>| {
            let (arrived, may_answer) = signals.clone();
            async move {
                Budget::new(100).read(request.into_body()).await.unwrap();
                arrived.notify_one();
                may_answer.notified().await;
                Response::new("answered".to_owned())
            }
        };
        tokio::spawn(listener.serve(handler, Shutdown::default()));
        let (mut client, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        client.write_all(b"POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}").await.unwrap();
        arrived.notified().await;

        let mut silent = TcpStream::connect(address).await.unwrap();
        let _newcomer = TcpStream::connect(address).await.unwrap();
        assert_eq!(silent.read(&mut [0]).await.unwrap(), 0, "it made room");
        may_answer.notify_one();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.ends_with("answered"), "{reply}");
    }

    #[tokio::test]
    async fn a_draining_listener_answers_unready_and_tells_the_client_to_hang_up() {
        let (listener, address) = bind(MAX_PLAIN_CONNECTIONS).await;
        let (readiness, shutdown) = (Readiness::default(), Shutdown::default());
        readiness.set(true);
        let serving = tokio::spawn(listener.serve_routes(probe_routes(readiness, shutdown.clone()), shutdown.clone()));
        let _idle = TcpStream::connect(address).await.unwrap();

        shutdown.drain();
        let (mut client, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        client.write_all(b"GET /readyz HTTP/1.1\r\nHost: test\r\n\r\n").await.unwrap();
        client.read_to_string(&mut reply).await.unwrap();
        assert!(reply.starts_with("HTTP/1.1 503") && reply.contains("connection: close"), "{reply}");

        shutdown.stop();
        serving.await.unwrap();
    }
}
