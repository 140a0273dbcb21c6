//! The plugins that the program has, and what they have to show.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Query, State},
    http::Method,
};
use penstock_dataplane::{
    Handle,
    plugin::{self, Rows},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, blocking, find_named};

/// Gives [`Plugins`].
pub const PATH: &str = "/v1/plugins";

/// Which to list.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// Only this one, with its own table.
    pub name: Option<String>,
}

/// In the order that the program added them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Plugins {
    pub plugins: Vec<Plugin>,
}

/// One that the program has.
#[derive(Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Plugin {
    pub name: String,
    /// Where its stage stands, if it is used: `port-input`, `ip-lookup` or `port-output`.
    pub points: Vec<String>,
    /// Whether the configuration has a section for it.
    pub used: bool,
    /// Since the counters were last cleared.
    pub counters: BTreeMap<String, u64>,
    /// What it has to show, if it is used and was asked for by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Rows>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let summary = "The program's plugins, with their counters";
    vec![Endpoint::new(Method::GET, PATH, summary, list).query::<Choice>().gives::<Plugins>()]
}

async fn list(
    State(handle): State<Handle>,
    Query(Choice { name }): Query<Choice>,
) -> Result<Json<Plugins>, Refusal> {
    let work = move || {
        let (mut names, mut counters) = (plugin::names(), handle.stats().plugins);
        if let Some(name) = &name {
            if names.is_empty() {
                return Err(Refusal::input("the data plane's program has no plugins"));
            }
            names = vec![names[find_named("plugin", names.iter().copied(), name)?]];
        }
        let settings = handle.control().settings().clone();
        let describe = |own: &str| {
            let used = settings.plugins.iter().find(|plugin| plugin.kind.name == own);
            let points =
                used.iter().flat_map(|plugin| &plugin.points).map(|point| point.name().into()).collect();
            // The tables are not kept locked while it takes its time.
            let running = name.as_ref().and_then(|name| handle.control().plugin(name));
            let table = running.map(|running| running.rows()).transpose().map_err(Refusal::work)?;
            let counters = counters.remove(own).unwrap_or_default();
            Ok(Plugin { name: own.into(), points, used: used.is_some(), counters, table })
        };
        Ok(Json(Plugins { plugins: names.into_iter().map(describe).collect::<Result<_, Refusal>>()? }))
    };
    blocking(work).await
}
