//! Telling people: a log line and a count at once, and Events and alerts in the background.

mod about;
mod alert;
mod event;
mod post;

use std::sync::Arc;

use anyhow::Context;
use futures::{StreamExt, future::BoxFuture, stream};
use reloader_api::{Change, Reason, WorkloadRef};
use reloader_core::step::Notice;
use reqwest::Url;
use serde_json::json;
use tokio::sync::mpsc;
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

pub use self::about::About;
use self::post::{Body, PostError, Poster};
use super::metrics::Metrics;
use crate::{
    api::{Api, Collection},
    options::{Alerting, Settings},
    retry::a_few_times,
};

/// How many Events, and how many alerts, may wait. More are dropped and counted.
const BACKLOG: usize = 10_000;

/// How many of each are sent at once.
const SENDERS: usize = 4;

type Message = (About, Notice);

/// The queue of one channel.
struct Outbox {
    channel: &'static str,
    messages: mpsc::Sender<(Message, TaskTrackerToken)>,
}

pub struct Notifier {
    events: Outbox,
    alerts: Option<Outbox>,
    webhook: Option<(Poster, Url)>,
    unsent: TaskTracker,
    metrics: Arc<Metrics>,
}

impl Outbox {
    fn open(
        channel: &'static str,
        metrics: &Arc<Metrics>,
        send: impl Fn(Message) -> BoxFuture<'static, Result<(), String>> + Send + 'static,
    ) -> Self {
        let (messages, mut receiver) = mpsc::channel::<(Message, TaskTrackerToken)>(BACKLOG);
        let metrics = metrics.clone();
        let queue = stream::poll_fn(move |context| receiver.poll_recv(context));
        tokio::spawn(queue.for_each_concurrent(SENDERS, move |(message, unsent)| {
            let sending = send(message);
            let metrics = metrics.clone();
            async move {
                if let Err(error) = sending.await {
                    metrics.notification_failed(channel);
                    tracing::warn!("gave up on an {channel}: {error}");
                }
                drop(unsent);
            }
        }));
        Self { channel, messages }
    }
}

fn events(api: &Api, identity: &str, metrics: &Arc<Metrics>) -> Outbox {
    let api = api.clone();
    let identity = identity.to_owned();
    Outbox::open("event", metrics, move |(about, notice)| {
        let api = api.clone();
        let event = event::manifest(&about, &notice, &identity, jiff::Timestamp::now());
        Box::pin(async move {
            let events = Collection::new("v1", "events").within(&about.namespace);
            match a_few_times(|| async { api.create(&events, &event).await.map(drop) }).await {
                // It was sent before, or there is nobody left to read it.
                Err(error) if error.code() == Some(409) || error.has_cause("NamespaceTerminating") => Ok(()),
                result => result.map_err(|error| error.to_string()),
            }
        })
    })
}

fn alerts(alerting: &Alerting, metrics: &Arc<Metrics>) -> anyhow::Result<Outbox> {
    let poster = Poster::new(alerting.proxy.clone()).context("cannot set up alerts")?;
    let alerting = alerting.clone();
    Ok(Outbox::open("alert", metrics, move |(about, notice)| {
        let poster = poster.clone();
        let url = alerting.url.clone();
        let body = alert::body(&alerting, &about, &notice);
        Box::pin(async move { a_few_times(|| poster.post(&url, &body)).await.map_err(|error| error.to_string()) })
    }))
}

impl Notifier {
    pub fn new(api: &Api, settings: &Settings, identity: &str, metrics: &Arc<Metrics>) -> anyhow::Result<Self> {
        let webhook = settings.webhook.clone().map(|url| Poster::new(None).map(|poster| (poster, url)));
        Ok(Self {
            events: events(api, identity, metrics),
            alerts: settings.alerting.as_ref().map(|alerting| alerts(alerting, metrics)).transpose()?,
            webhook: webhook.transpose().context("cannot set up --webhook-url")?,
            unsent: TaskTracker::new(),
            metrics: metrics.clone(),
        })
    }

    /// Never waits, and never fails.
    pub fn send(&self, about: &About, notice: &Notice) {
        let (About { workload: WorkloadRef { kind, name, .. }, namespace, .. }, reason) = (about, notice.reason);
        if notice.is_warning() {
            tracing::warn!(%reason, %kind, %namespace, %name, "{}", notice.message);
        } else {
            tracing::info!(%reason, %kind, %namespace, %name, "{}", notice.message);
        }
        self.metrics.noticed(reason, notice.is_warning(), kind, namespace);
        let is_alerted = matches!(reason, Reason::Reloaded | Reason::Notified | Reason::Halted);
        let alerts = if is_alerted { self.alerts.as_ref() } else { None };
        for outbox in alerts.into_iter().chain([&self.events]) {
            if outbox.messages.try_send(((about.clone(), notice.clone()), self.unsent.token())).is_err() {
                self.metrics.notification_failed(outbox.channel);
            }
        }
    }

    /// Calls `--webhook-url` once.
    pub async fn deliver(&self, about: &About, id: &str, changes: &[Change]) -> Result<(), PostError> {
        let (poster, url) = self.webhook.as_ref().ok_or(PostError::Unset)?;
        let change = |it: &Change| json!({ "kind": it.kind, "name": it.name, "type": it.type_, "keys": it.keys });
        let body = json!({
            "webhook": "update successful",
            "id": id,
            "namespace": about.namespace,
            "kind": about.workload.kind,
            "name": about.workload.name,
            "changes": changes.iter().map(change).collect::<Vec<_>>(),
        });
        poster.post(url, &Body::Json(body)).await
    }

    /// Waits until everything that was queued is sent or given up.
    pub async fn flush(&self) {
        self.unsent.close();
        self.unsent.wait().await;
    }
}
