//! The HTTP API: a module for each group of endpoints, with the documents that they exchange.
//!
//! All handlers share one thread, so one that may wait does its work in `blocking` or `stream`.

pub mod acls;
pub mod attachments;
pub mod config;
mod endpoint;
pub mod metrics;
pub mod nat;
pub mod observe;
pub mod openapi;
pub mod ping;
pub mod plugins;
pub mod policers;
mod refusal;
pub mod routes;
pub mod stations;
pub mod stats;
pub mod tunnels;
mod work;

pub(crate) use endpoint::Endpoint;
use penstock_dataplane::Settings;
pub use refusal::Refusal;
pub use work::{Sink, blocking, stream};

pub(crate) fn endpoints() -> Vec<Endpoint> {
    let groups = [
        // Add a group here.
        config::endpoints(),
        attachments::endpoints(),
        routes::endpoints(),
        stations::endpoints(),
        tunnels::endpoints(),
        nat::endpoints(),
        acls::endpoints(),
        policers::endpoints(),
        plugins::endpoints(),
        ping::endpoints(),
        metrics::endpoints(),
        stats::endpoints(),
        observe::endpoints(),
        openapi::endpoints(),
    ];
    groups.into_iter().flatten().collect()
}

/// The position of the VRF with this name, or of the default one.
fn find_vrf(settings: &Settings, name: Option<&str>) -> Result<usize, Refusal> {
    name.map_or(Ok(0), |name| find_named("VRF", settings.vrfs.iter().map(|vrf| &*vrf.name), name))
}

/// The position of `name` among the `names` of things of one `kind`.
fn find_named<'a>(kind: &str, names: impl Iterator<Item = &'a str>, name: &str) -> Result<usize, Refusal> {
    let names: Vec<_> = names.collect();
    names.iter().position(|known| *known == name).ok_or_else(|| {
        Refusal::input(format!("unknown {kind} `{}`", name.escape_debug()))
            .hint(penstock_ports::suggest(name, &names))
    })
}
