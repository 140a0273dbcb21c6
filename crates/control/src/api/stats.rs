//! The counters.

use axum::{Json, extract::State, http::Method};
use penstock_dataplane::{Handle, Stats};

use super::Endpoint;

/// Gives [`Stats`].
pub const PATH: &str = "/v1/stats";

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "The counters of ports, drops and stages, since they were last cleared";
    vec![Endpoint::new(Method::GET, PATH, summary, read).gives::<serde_json::Value>().public()]
}

async fn read(State(handle): State<Handle>) -> Json<Stats> {
    Json(handle.stats())
}
