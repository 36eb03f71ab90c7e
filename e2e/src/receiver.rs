//! A loopback HTTP server that takes the place of a chat service, a webhook's target or an HTTP proxy.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::background::{self, Task};
use crate::sentinel::SENTINEL;
use crate::wait::eventually;

/// How a [`Receiver`] answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// With this status and no body.
    Status(u16),
    /// With a 307 to this URL, which asks for the same request again.
    Redirect(String),
    /// By closing the connection.
    Drop,
    /// Never.
    Hang,
}

impl Answer {
    /// What a receiver starts with.
    pub const OK: Self = Self::Status(200);
}

/// A request that reached a [`Receiver`].
#[derive(Clone, Debug)]
pub struct Delivery {
    /// The HTTP method.
    pub method: Method,
    /// The path and query; the whole URL if the receiver was addressed as a proxy.
    pub target: String,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub body: String,
    /// What it was answered.
    pub answer: Answer,
}

impl Delivery {
    /// The body, which must be JSON.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{:?} is not JSON: {error}", self.body))
    }

    /// A header; empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

struct State {
    answer: Answer,
    deliveries: Vec<Delivery>,
}

/// Records requests, and answers them as told. It stops when this is dropped.
///
/// Addressed as a proxy, it answers by itself and forwards nothing. A request about one of the objects that
/// [`World::settle`](crate::World::settle) makes is always accepted, and is not recorded.
pub struct Receiver {
    origin: String,
    state: Arc<Mutex<State>>,
    _server: Task,
}

impl Receiver {
    /// The part of [`url`](Self::url) that stands for the credential in a real one.
    pub const TOKEN: &str = "t0ken-5ecret";

    /// Starts one that accepts everything.
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let origin = format!("http://{}", listener.local_addr().expect("a bound address"));
        let state = Arc::new(Mutex::new(State { answer: Answer::OK, deliveries: Vec::new() }));
        Self { origin, state: state.clone(), _server: background::spawn(serve(listener, state)) }
    }

    /// Its scheme, host and port, to use it as a proxy.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// A URL to post to, with [`TOKEN`](Self::TOKEN) in its path and its query.
    pub fn url(&self) -> String {
        format!("{}/hooks/{token}?key={token}", self.origin, token = Self::TOKEN)
    }

    /// Sets the answer to the requests that arrive from now on.
    pub fn answer(&self, answer: Answer) {
        self.state.lock().answer = answer;
    }

    /// Every request so far, accepted or not, in order of arrival.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.state.lock().deliveries.clone()
    }

    /// The requests that were answered with a 2xx.
    pub fn accepted(&self) -> Vec<Delivery> {
        self.deliveries().into_iter().filter(|delivery| matches!(delivery.answer, Answer::Status(200..300))).collect()
    }

    /// Waits for at least `count` [`deliveries`](Self::deliveries), and returns them all.
    pub async fn wait_deliveries(&self, count: usize) -> Vec<Delivery> {
        at_least(count, "request(s) to arrive", || self.deliveries()).await
    }

    /// Waits for at least `count` [`accepted`](Self::accepted) requests, and returns them all.
    pub async fn wait_accepted(&self, count: usize) -> Vec<Delivery> {
        at_least(count, "request(s) to be accepted", || self.accepted()).await
    }
}

async fn at_least(count: usize, what: &str, read: impl Fn() -> Vec<Delivery>) -> Vec<Delivery> {
    eventually(&format!("{count} {what}"), async || {
        let seen = read();
        if seen.len() >= count { Ok(seen) } else { Err(seen) }
    })
    .await
}

async fn serve(listener: std::net::TcpListener, state: Arc<Mutex<State>>) {
    listener.set_nonblocking(true).expect("a non-blocking socket");
    let listener = tokio::net::TcpListener::from_std(listener).expect("a listener");
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let state = state.clone();
        let service = service_fn(move |request| receive(request, state.clone()));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

/// An error makes hyper close the connection without a reply.
async fn receive(request: http::Request<Incoming>, state: Arc<Mutex<State>>) -> io::Result<Response<Empty<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = String::from_utf8_lossy(&body.collect().await.map_err(io::Error::other)?.to_bytes()).into_owned();
    if body.contains(SENTINEL) {
        return Ok(Response::default());
    }
    let answer = {
        let State { answer, deliveries } = &mut *state.lock();
        let method = head.method;
        let target = head.uri.to_string();
        let headers = head.headers;
        deliveries.push(Delivery { method, target, headers, body, answer: answer.clone() });
        answer.clone()
    };
    let reply = match answer {
        Answer::Status(status) => Response::builder().status(status),
        Answer::Redirect(url) => Response::builder().status(307).header(header::LOCATION, url),
        Answer::Drop => return Err(io::ErrorKind::ConnectionAborted.into()),
        Answer::Hang => std::future::pending().await,
    };
    reply.body(Empty::new()).map_err(io::Error::other)
}
