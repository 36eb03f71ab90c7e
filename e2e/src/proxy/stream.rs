//! Relaying a watch event by event.

use std::collections::VecDeque;
use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use tokio::sync::mpsc;

use super::reply::{Body, status};
use super::request::Request;
use super::rule::{Link, Rewrite};
use super::state::{Shared, StreamFault, WatchEnd};
use crate::watch::Lines;

/// The body to give the client for the watch whose events come from `upstream`.
pub(super) fn relay(
    upstream: kube::client::Body,
    request: Request,
    rewrite: Option<Rewrite>,
    endings: mpsc::UnboundedReceiver<WatchEnd>,
    state: Shared,
) -> Body {
    let (client, mut frames) = mpsc::unbounded_channel();
    tokio::spawn(Relay { request, rewrite, state, client }.run(Lines::new(upstream), endings));
    StreamBody::new(futures::stream::poll_fn(move |context| frames.poll_recv(context))).boxed_unsync()
}

struct Relay {
    request: Request,
    rewrite: Option<Rewrite>,
    state: Shared,
    client: mpsc::UnboundedSender<io::Result<Frame<Bytes>>>,
}

impl Relay {
    async fn run(self, mut upstream: Lines, mut endings: mpsc::UnboundedReceiver<WatchEnd>) {
        let mut held = VecDeque::new();
        // Whether the API server ended the watch cleanly, once it has ended it.
        let mut ended = None;
        let ending = loop {
            // Looked up before the endings are, so that ending a watch and then lifting its lag delivers nothing.
            let mut lag = self.lag();
            if let Ok(ending) = endings.try_recv() {
                break ending;
            }
            if lag.is_none() {
                held.drain(..).for_each(|event| self.send(event));
                match ended {
                    Some(true) => return,
                    Some(false) => break WatchEnd::Cut,
                    None => {}
                }
            }
            tokio::select! {
                biased;
                ending = endings.recv() => break ending.unwrap_or(WatchEnd::Cut),
                () = self.client.closed() => return,
                Some(_) = async { Some(lag.as_mut()?.released().await) } => {}
                event = upstream.next(), if ended.is_none() => match event {
                    Ok(Some(event)) => held.extend(self.apply_rules(event)),
                    end => ended = Some(end.is_ok()),
                },
            }
        };
        drop(upstream);
        match ending {
            WatchEnd::Cut => self.cut(),
            WatchEnd::Expire => self.send(format!("{}\n", json!({"type": "ERROR", "object": status(410)})).into()),
            WatchEnd::Silence => {
                // A silent watch no longer counts as open.
                drop(endings);
                self.client.closed().await;
            }
        }
    }

    fn rules(&self) -> Vec<(StreamFault, Link)> {
        let mut state = self.state.lock();
        state.stream_rules.retain(|(_, _, link)| link.in_force());
        let rules = state.stream_rules.iter().filter(|(resource, ..)| *resource == self.request.resource);
        rules.map(|(_, fault, link)| (fault.clone(), link.clone())).collect()
    }

    fn lag(&self) -> Option<Link> {
        self.rules().into_iter().find_map(|(fault, link)| matches!(fault, StreamFault::Lag).then_some(link))
    }

    /// Counts an event against the rules in force and applies their rewrites. `None` drops it.
    fn apply_rules(&self, event: Bytes) -> Option<Bytes> {
        let mut rewrites: Vec<_> = self.rewrite.iter().cloned().collect();
        for (fault, link) in self.rules() {
            link.hit(&self.request);
            if let StreamFault::Rewrite(change) = fault {
                rewrites.push(change);
            }
        }
        if rewrites.is_empty() {
            return Some(event);
        }
        let line = rewrites.iter().fold(event.trim_ascii_end().to_vec(), |line, change| change(&line));
        if line.is_empty() { None } else { Some([line.trim_ascii_end(), b"\n"].concat().into()) }
    }

    fn send(&self, event: Bytes) {
        let _ = self.client.send(Ok(Frame::data(event)));
    }

    fn cut(&self) {
        let _ = self.client.send(Err(io::ErrorKind::ConnectionAborted.into()));
    }
}
