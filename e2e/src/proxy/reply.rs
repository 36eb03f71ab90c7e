//! The replies that the proxy makes up.

use std::io;

use bytes::Bytes;
use http::{Response, StatusCode, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use serde_json::{Value, json};

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) fn full_body(body: Bytes) -> Body {
    Full::new(body).map_err(|never| match never {}).boxed_unsync()
}

/// The `Status` object with which the API server would give this code.
pub(super) fn status(code: u16) -> Value {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        422 => "Invalid",
        429 => "TooManyRequests",
        500 => "InternalError",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "",
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "message": format!("the fault proxy answered {code}"),
        "reason": reason,
        "code": code,
    })
}

pub(super) fn refusal(code: u16, retry_after: Option<u32>) -> Response<Body> {
    let mut status = status(code);
    let mut reply = Response::builder().status(StatusCode::from_u16(code).expect("an HTTP status"));
    if let Some(seconds) = retry_after {
        status["details"] = json!({"retryAfterSeconds": seconds});
        reply = reply.header(header::RETRY_AFTER, seconds);
    }
    reply.header(header::CONTENT_TYPE, "application/json").body(full_body(status.to_string().into())).expect("a reply")
}
