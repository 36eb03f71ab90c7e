//! Alerts, and the body that each sink takes them in.

use jiff::Timestamp;
use reloader_api::Change;
use reloader_core::{FIELD_MANAGER, duration::floor, step::Notice};
use serde_json::{Value, json};

use super::{about::About, backlog::Batch, post::Body, summary};
use crate::options::{Alerting, Sink};

/// How many of a workload's changes the `json` sink gets.
const MAX_CHANGES: usize = 20;

/// A notice that goes to the sink.
pub struct Alert {
    pub about: About,
    pub notice: Notice,
    /// When it happened, which can be minutes before it is posted.
    pub time: Timestamp,
}

impl Alert {
    /// Such as `Deployment shop/web`.
    pub fn workload(&self) -> String {
        format!("{} {}/{}", self.about.workload.kind, self.about.namespace, self.about.workload.name)
    }

    fn to_json(&self) -> Value {
        // Not the stored form, which has the digest of the content.
        let change = |it: &Change| json!({ "kind": it.kind, "name": it.name, "type": it.type_, "keys": it.keys, "manager": it.manager, "at": it.at });
        json!({
            "namespace": self.about.namespace,
            "apiVersion": self.about.workload.api_version,
            "kind": self.about.workload.kind,
            "name": self.about.workload.name,
            "time": floor(self.time),
            "message": self.notice.message,
            "changes": self.notice.changes.iter().take(MAX_CHANGES).map(change).collect::<Vec<_>>(),
        })
    }
}

pub fn body(alerting: &Alerting, batch: &Batch) -> Body {
    let lines = summary::lines(batch);
    let notice = &batch.alerts[0].notice;
    // The additional info is the administrator's, and may mention people on purpose. What comes from objects may not.
    let with_info = |news: &str| match &alerting.additional_info {
        Some(info) => format!("{info} : {news}"),
        None => news.to_owned(),
    };
    match alerting.sink {
        Sink::Plain => Body::Text(with_info(&lines.join("\n"))),
        Sink::Json => Body::Json(json!({
            "reason": notice.reason,
            "severity": if notice.is_warning() { "warning" } else { "info" },
            "additionalInfo": alerting.additional_info,
            "text": with_info(&lines.join("\n")),
            "workloads": batch.alerts.iter().map(Alert::to_json).collect::<Vec<_>>(),
        })),
        Sink::Slack => {
            let text = with_info(&lines.join("\n").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
            let color = if notice.is_warning() { "danger" } else { "good" };
            let attachment = json!({ "text": text, "fallback": text, "color": color, "author_name": FIELD_MANAGER });
            Body::Json(json!({ "attachments": [attachment] }))
        }
        // Google Chat has no escapes. In a code span, which ends with its line, a key such as `_a_` is not set in italics.
        Sink::Gchat => {
            let spans = lines.iter().map(|line| format!("`{}`", line.replace('`', "'").replace('<', "‹")));
            Body::Json(json!({ "text": with_info(&spans.collect::<Vec<_>>().join("\n")) }))
        }
        // Workflows read only the card. A TextRun takes no Markdown.
        Sink::Teams => {
            let mut lines = lines;
            lines[0] = with_info(&lines[0]);
            let block = |line| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line }] });
            let blocks: Vec<_> = lines.iter().map(block).collect();
            let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": blocks });
            let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
            Body::Json(json!({ "text": lines.join("\n\n"), "type": "message", "attachments": [attachment] }))
        }
    }
}

#[cfg(test)]
pub mod tests {
    use reloader_api::{Reason, WorkloadRef};

    use super::*;

    /// An alert about a Deployment whose Secret changed.
    pub fn alert(reason: Reason, namespace: &str, name: &str, secret: &str, ending: &str) -> Alert {
        let workload = WorkloadRef { api_version: "apps/v1".into(), kind: "Deployment".into(), name: name.into() };
        let change: Change =
            serde_json::from_value(json!({ "kind": "Secret", "name": secret, "type": "Changed", "digest": "d1ge57" }))
                .unwrap();
        let mut notice = Notice::new(reason, "id", &format!("{change}; {ending}"));
        notice.changes = vec![change];
        Alert { about: About { workload, namespace: namespace.into(), uid: None }, notice, time: Timestamp::UNIX_EPOCH }
    }

    fn two_failures_to(sink: Sink) -> Value {
        let url = "https://sink.test".parse().unwrap();
        let alerting = Alerting { url, proxy: None, sink, additional_info: Some("<!here>".into()) };
        let alerts = ["web", "api"].map(|name| alert(Reason::RolloutFailed, "shop", name, "db", "`<users/all>`"));
        match body(&alerting, &Batch { alerts: alerts.into(), following: 0 }) {
            Body::Json(json) => json,
            Body::Text(text) => text.into(),
        }
    }

    #[test]
    fn in_a_summary_only_the_administrators_text_is_markup() {
        let heading = "RolloutFailed: 2 workloads in namespace shop";
        let news = "Deployment shop/api, Deployment shop/web: Secret/db changed;";

        let slack = &two_failures_to(Sink::Slack)["attachments"][0];
        assert_eq!(slack["text"], format!("<!here> : {heading}\n{news} `&lt;users/all&gt;`"));
        assert_eq!(slack["color"], "danger");
        assert_eq!(two_failures_to(Sink::Gchat)["text"], format!("<!here> : `{heading}`\n`{news} '‹users/all>'`"));
        let blocks = &two_failures_to(Sink::Teams)["attachments"][0]["content"]["body"];
        assert_eq!(blocks[1]["inlines"], json!([{ "type": "TextRun", "text": format!("{news} `<users/all>`") }]));
    }

    #[test]
    fn json_lists_every_workload_and_no_digest() {
        let json = two_failures_to(Sink::Json);
        assert_eq!([&json["workloads"][0]["name"], &json["workloads"][1]["name"]], ["web", "api"]);
        assert!(!json.to_string().contains("d1ge57"), "{json}");
    }
}
