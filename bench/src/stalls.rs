//! Clients that open a connection, and then do not do their part. Each stalls until what is returned is dropped.

use anyhow::{Result, ensure};
use http::Request;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::JoinSet,
};

use crate::{load::Review, server::Server};

/// More than a listener keeps open.
pub const CONNECTIONS: usize = 3000;
pub const HTTP2_CONNECTIONS: usize = 300;
pub const HTTP2_STREAMS: usize = 100;
/// The most of a body that the server holds without counting it.
const STALLED_BYTES: usize = 32 << 10;

pub async fn silent(server: &Server) -> Result<Vec<TcpStream>> {
    let mut streams = Vec::new();
    for _ in 0..CONNECTIONS {
        streams.push(TcpStream::connect(server.address).await?);
    }
    Ok(streams)
}

pub async fn in_a_body(server: &Server, review: &Review) -> Result<impl Sized + use<>> {
    let (request, mut streams) = (head(review, 3_000_000) + &" ".repeat(STALLED_BYTES), Vec::new());
    for _ in 0..CONNECTIONS {
        let mut stream = server.handshake().await?;
        stream.write_all(request.as_bytes()).await?;
        stream.flush().await?;
        streams.push(stream);
    }
    Ok(streams)
}

/// Returns once the reply has begun.
pub async fn before_a_reply(server: &Server, review: &Review) -> Result<impl Sized + use<>> {
    let mut stream = sent(server, review).await?;
    expect_ok(&mut stream).await?;
    Ok(stream)
}

pub async fn sent(server: &Server, review: &Review) -> Result<impl AsyncRead + Unpin + use<>> {
    let mut stream = server.handshake().await?;
    stream.write_all(head(review, review.body.len()).as_bytes()).await?;
    stream.write_all(&review.body).await?;
    stream.flush().await?;
    Ok(stream)
}

/// Reads no more of a reply than its status.
pub async fn expect_ok(stream: &mut (impl AsyncRead + Unpin)) -> Result<()> {
    let mut status = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut status).await?;
    ensure!(status.ends_with(b"200"), "{}", String::from_utf8_lossy(&status));
    Ok(())
}

/// Gives the server room for one byte of each reply.
pub async fn before_http2_replies(server: &Server, review: &Review) -> Result<impl Sized + use<>> {
    let (mut connections, mut unread) = (JoinSet::new(), Vec::new());
    for _ in 0..HTTP2_CONNECTIONS {
        let (mut builder, stream) = (http2::Builder::new(TokioExecutor::new()), server.handshake().await?);
        let (mut sender, connection) = builder.initial_stream_window_size(1).handshake(TokioIo::new(stream)).await?;
        connections.spawn(connection);
        let mut replies = Vec::new();
        for _ in 0..HTTP2_STREAMS {
            let request =
                Request::post(format!("https://bench{}", review.path)).body(Full::new(review.body.clone()))?;
            replies.push(sender.send_request(request));
        }
        unread.push((sender, futures::future::join_all(replies).await));
    }
    Ok((connections, unread))
}

fn head(review: &Review, length: usize) -> String {
    format!("POST {} HTTP/1.1\r\nHost: bench\r\nContent-Length: {length}\r\n\r\n", review.path)
}
