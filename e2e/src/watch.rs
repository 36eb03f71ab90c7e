//! Following a collection through cut connections and restarts of the API server.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::Method;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::Value;

use crate::api::Api;
use crate::json;

/// Splits the body of a watch into its events.
pub(crate) struct Lines {
    body: Body,
    buffer: BytesMut,
}

impl Lines {
    pub fn new(body: Body) -> Self {
        Self { body, buffer: BytesMut::new() }
    }

    /// The next line with its newline, or `None` at the end. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Result<Option<Bytes>, kube::Error> {
        let mut searched = 0;
        loop {
            if let Some(offset) = self.buffer[searched..].iter().position(|byte| *byte == b'\n') {
                return Ok(Some(self.buffer.split_to(searched + offset + 1).freeze()));
            }
            searched = self.buffer.len();
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.buffer.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }
}

pub(crate) enum Change {
    /// Everything there is: at the start, and after a gap.
    Listed(Vec<Value>),
    Written(Value),
    Deleted(Value),
}

/// Reports every change to the collection at `path`, for ever. The collection need not be served yet.
pub(crate) async fn follow(api: Api, path: String, mut report: impl FnMut(Change)) {
    loop {
        if let Ok(mut list) = api.send(Method::GET, &path, None).await {
            let mut version = list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
            report(Change::Listed(json::take_items(&mut list)));
            while !matches!(watch(&api, &path, &mut version, &mut report).await, Ok(Ended::Expired)) {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

enum Ended {
    Resumable,
    Expired,
}

async fn watch(api: &Api, path: &str, version: &mut String, report: &mut impl FnMut(Change)) -> anyhow::Result<Ended> {
    let request = http::Request::get(format!("{path}?watch=true&resourceVersion={version}")).body(Body::empty())?;
    let reply = api.client().send(request).await?;
    if !reply.status().is_success() {
        return Ok(Ended::Expired);
    }
    let mut lines = Lines::new(reply.into_body());
    while let Some(line) = lines.next().await? {
        let mut event = json::parse(&line)?;
        let object = event["object"].take();
        if event["type"] == "ERROR" {
            return Ok(Ended::Expired);
        }
        *version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        report(if event["type"] == "DELETED" { Change::Deleted(object) } else { Change::Written(object) });
    }
    Ok(Ended::Resumable)
}
