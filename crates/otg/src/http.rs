//! The routes, and answers in the form that snappi can read.

use std::{io, sync::Arc};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::State,
    http::{Method, StatusCode, Uri, header::CONTENT_TYPE},
    middleware::map_response,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use penstock_control::server::{Listener, Server};
use serde::Serialize;
use serde_json::{Value, json, ser::Formatter};

use crate::{Refusal, Service};

const MOST_BODY_BYTES: usize = 16 << 20;
/// The part of the model that is served is the same in these.
const VERSIONS: &str = ">=1.0.0,<2.0.0";

/// Answers on `listener` until the server is dropped.
pub fn serve(listener: Listener, service: Arc<Service>) -> io::Result<Server> {
    let version = json!({ "api_spec_version": VERSIONS, "sdk_version": VERSIONS, "app_version": env!("CARGO_PKG_VERSION") });
    let unsupported = async |method: Method, uri: Uri| {
        refusal(StatusCode::NOT_IMPLEMENTED, &format!("{method} {} is not supported", uri.path()))
    };
    let config =
        async |State(service): State<Arc<Service>>| blocking(move || Ok(answer(&service.config()))).await;
    let file = |bytes: Vec<u8>| ([(CONTENT_TYPE, "application/octet-stream")], bytes).into_response();
    let router = Router::new()
        .route("/config", posted(Service::set_config, |value| answer(&value)).get(config))
        .route("/control/state", posted(Service::set_state, |value| answer(&value)))
        .route("/monitor/metrics", posted(Service::metrics, |value| answer(&value)))
        .route("/monitor/capture", posted(Service::capture, file))
        .route("/capabilities/version", get(async move || answer(&version)))
        .fallback(unsupported)
        .method_not_allowed_fallback(unsupported)
        .with_state(service);
    let router = listener.guard(router, MOST_BODY_BYTES).layer(map_response(reword));
    Server::start_other(listener, &router)
}

fn posted<T: 'static>(
    work: fn(&Service, &Value) -> Result<T, Refusal>,
    respond: fn(T) -> Response,
) -> MethodRouter<Arc<Service>> {
    post(move |State(service): State<Arc<Service>>, body: Bytes| {
        blocking(move || {
            let request = serde_json::from_slice(&body);
            let request =
                request.map_err(|error| Refusal::Invalid(format!("the request is not JSON: {error}")))?;
            work(&service, &request).map(respond)
        })
    })
}

async fn blocking(work: impl FnOnce() -> Result<Response, Refusal> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(Refusal::Failed(error.to_string())))
    {
        Ok(response) => response,
        Err(Refusal::Invalid(message)) => refusal(StatusCode::BAD_REQUEST, &message),
        Err(Refusal::Failed(message)) => refusal(StatusCode::INTERNAL_SERVER_ERROR, &message),
    }
}

fn refusal(status: StatusCode, message: &str) -> Response {
    let kind = if status == StatusCode::INTERNAL_SERVER_ERROR { "internal" } else { "validation" };
    (status, answer(&json!({ "code": status.as_u16(), "kind": kind, "errors": [message] }))).into_response()
}

/// Puts the guard's own refusals in the API's form.
async fn reword(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() {
        return response;
    }
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    match serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"].as_str() {
        Some(message) => refusal(status, message),
        None => Response::from_parts(head, body.into()),
    }
}

fn answer(value: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], text_of(value)).into_response()
}

/// snappi reads answers as YAML, to which `1e-7` is a string.
fn text_of(value: &Value) -> Vec<u8> {
    struct NoExponents;
    impl Formatter for NoExponents {
        fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, value: f64) -> io::Result<()> {
            write!(out, "{value}{}", if value.fract() == 0.0 { ".0" } else { "" })
        }
    }
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), NoExponents);
    value.serialize(&mut serializer).expect("a value can always be written to memory");
    serializer.into_inner()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fractions_have_no_exponent() {
        assert_eq!(text_of(&json!([1e-7, 2e16, 3])), b"[0.0000001,20000000000000000.0,3]");
    }
}
