//! The configuration in force.

use std::path::PathBuf;

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Query, State},
    http::{Method, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use penstock_dataplane::Handle;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, blocking};
use crate::{
    attachments::{self, records::Records},
    change::{self, Report, Turn},
    config::{
        Source,
        write::{self, Section},
    },
    route_list::RouteList,
};

/// Gives and takes TOML.
pub const PATH: &str = "/v1/config";
/// Gives the same tree in JSON.
pub const JSON_PATH: &str = "/v1/config.json";
/// The media type.
pub const TOML: &str = "application/toml";

/// How to apply a configuration.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// The file that the text stands for. Mistakes name it, and relative paths start from its folder
    /// on the data plane's machine. By default they start from the data plane's working directory.
    pub file: Option<PathBuf>,
    /// Only say what would change.
    #[serde(default)]
    pub dry_run: bool,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, PATH, "The configuration in force, with the API's routes", read_toml)
            .gives_media(TOML),
        Endpoint::new(Method::GET, JSON_PATH, "The configuration in force, as JSON", read_json)
            .gives::<serde_json::Value>(),
        Endpoint::new(Method::PUT, PATH, "Put a whole configuration in force, or none of it", apply)
            .query::<Apply>()
            .takes_media(TOML)
            .most_body_bytes(Source::MOST_BYTES)
            .gives::<Report>(),
    ]
}

async fn in_turn<T: Send + 'static>(
    work: impl FnOnce(&Turn) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = Turn::next().await;
    // The work keeps it, as that goes on when its client leaves.
    blocking(move || work(&turn)).await
}

async fn read_toml(State(handle): State<Handle>) -> Result<Response, Refusal> {
    in_turn(move |_| Ok(([(CONTENT_TYPE, TOML)], write::to_toml(&in_force(&handle))).into_response())).await
}

async fn read_json(State(handle): State<Handle>) -> Result<Response, Refusal> {
    in_turn(move |_| Ok(Json(write::to_json(in_force(&handle))).into_response())).await
}

fn in_force(handle: &Handle) -> Vec<Section> {
    let control = handle.control();
    let settings = control.settings().clone();
    let lists: Vec<_> = (0..settings.vrfs.len()).map(|vrf| RouteList::stated(&control, vrf)).collect();
    drop(control);
    write::sections(settings.stated(), |vrf| {
        lists[vrf].rivals().map(|it| lists[vrf].write(&settings, &it[0])).collect()
    })
}

async fn apply(
    State(handle): State<Handle>,
    Extension(records): Extension<Option<Records>>,
    Query(Apply { file, dry_run }): Query<Apply>,
    text: Bytes,
) -> Result<Json<Report>, Refusal> {
    let work = move |turn: &Turn| {
        let file = file.unwrap_or("-".into());
        let report = change::apply(turn, &handle, Source::new(&file, text.into())?, dry_run)?;
        if report.applied {
            tracing::info!("applied {}: {}", file.display().to_string().escape_debug(), report.summary());
            attachments::retry(&handle, records.as_ref());
        }
        Ok(Json(report))
    };
    in_turn(work).await
}
