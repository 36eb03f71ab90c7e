//! A notice as an alert, in the format of each sink.

use reloader_core::{FIELD_MANAGER, step::Notice};
use serde_json::json;

use super::{about::About, post::Body};
use crate::options::{Alerting, Sink};

pub fn body(alerting: &Alerting, About { workload, namespace, .. }: &About, notice: &Notice) -> Body {
    let news =
        format!("{}: {} {} in namespace {namespace}: {}", notice.reason, workload.kind, workload.name, notice.message);
    // The additional info is the administrator's, and may mention people on purpose. What comes from objects may not.
    let with_info = |news: &str| match &alerting.additional_info {
        Some(info) => format!("{info} : {news}"),
        None => news.to_owned(),
    };
    match alerting.sink {
        Sink::Plain => Body::Text(with_info(&news)),
        Sink::Slack => {
            let text = with_info(&news.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
            let color = if notice.is_warning() { "danger" } else { "good" };
            let attachment = json!({ "text": text, "fallback": text, "color": color, "author_name": FIELD_MANAGER });
            Body::Json(json!({ "attachments": [attachment] }))
        }
        // Google Chat has no escapes. In a code span a key such as `_a_` is not set in italics.
        Sink::Gchat => {
            Body::Json(json!({ "text": with_info(&format!("`{}`", news.replace('`', "'").replace('<', "‹"))) }))
        }
        // Workflows read only the card. A TextRun takes no Markdown.
        Sink::Teams => {
            let text = with_info(&news);
            let card = json!({
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": [{ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] }],
            });
            let attachment = json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
            Body::Json(json!({ "text": text, "type": "message", "attachments": [attachment] }))
        }
    }
}
