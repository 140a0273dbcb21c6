//! What has been learned of others on the links: neighbours, and bridges' MAC addresses.

use std::net::IpAddr;

use axum::{
    extract::State,
    http::{Method, StatusCode},
    response::Response,
};
use penstock_dataplane::{Control, Handle, NeighborState};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, blocking, work::list};

/// Gives a [`Neighbor`] on each line. `DELETE` forgets those that were learned.
pub const NEIGHBORS_PATH: &str = "/v1/neighbors";
/// Gives a [`Station`] on each line. `DELETE` forgets them.
pub const MACS_PATH: &str = "/v1/macs";

/// An IP address on a routed port's link.
#[derive(Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Neighbor {
    pub address: IpAddr,
    pub port: String,
    pub vrf: String,
    /// None until it has answered.
    pub mac: Option<String>,
    /// `permanent`, `reachable`, `stale`, `probe`, `incomplete`, `failed` or `idle`.
    pub state: String,
}

/// An Ethernet address that a bridge has learned.
#[derive(Serialize, Deserialize, JsonSchema)]
#[allow(missing_docs)]
pub struct Station {
    pub mac: String,
    pub bridge: String,
    pub port: String,
    /// How long it has been silent, to within 2% of the bridge's `ageing`.
    pub age_seconds: u64,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    let forget_neighbors = |handle| forget(handle, |control| control.forget_neighbors());
    let forget_macs = |handle| forget(handle, |control| control.forget_macs());
    vec![
        Endpoint::new(Method::GET, NEIGHBORS_PATH, "Every VRF's neighbours", neighbors)
            .gives_lines::<Neighbor>(),
        Endpoint::new(
            Method::DELETE,
            NEIGHBORS_PATH,
            "Forget the neighbours that were learned",
            forget_neighbors,
        ),
        Endpoint::new(Method::GET, MACS_PATH, "Every bridge's MAC addresses", macs).gives_lines::<Station>(),
        Endpoint::new(Method::DELETE, MACS_PATH, "Forget every bridge's MAC addresses", forget_macs),
    ]
}

async fn neighbors(State(handle): State<Handle>) -> Result<Response, Refusal> {
    let work = move || {
        let control = handle.control();
        let settings = control.settings().clone();
        let of_vrf = |vrf| control.neighbors(vrf).into_iter().map(move |entry| (vrf, entry));
        let entries: Vec<_> = (0..settings.vrfs.len()).flat_map(of_vrf).collect();
        list(entries.into_iter().map(move |(vrf, entry)| Neighbor {
            address: entry.address,
            port: settings.ports[entry.port].name.clone(),
            vrf: settings.vrfs[vrf].name.clone(),
            mac: entry.mac.map(|mac| mac.to_string()),
            state: state_name(entry.state).into(),
        }))
    };
    blocking(work).await
}

fn state_name(state: NeighborState) -> &'static str {
    match state {
        NeighborState::Idle => "idle",
        NeighborState::Incomplete => "incomplete",
        NeighborState::Reachable => "reachable",
        NeighborState::Stale => "stale",
        NeighborState::Probe => "probe",
        NeighborState::Failed => "failed",
        NeighborState::Permanent => "permanent",
    }
}

async fn macs(State(handle): State<Handle>) -> Result<Response, Refusal> {
    let work = move || {
        let control = handle.control();
        let settings = control.settings().clone();
        let of_bridge = |bridge| control.macs(bridge).into_iter().map(move |entry| (bridge, entry));
        let mut entries: Vec<_> = (0..settings.bridges.len()).flat_map(of_bridge).collect();
        drop(control);
        entries.sort_unstable_by_key(|(bridge, entry)| (*bridge, entry.mac));
        list(entries.into_iter().map(move |(bridge, entry)| Station {
            mac: entry.mac.to_string(),
            bridge: settings.bridges[bridge].name.clone(),
            port: settings.ports[entry.port].name.clone(),
            age_seconds: entry.age.as_secs(),
        }))
    };
    blocking(work).await
}

async fn forget(State(handle): State<Handle>, forget: fn(&mut Control)) -> Result<StatusCode, Refusal> {
    let work = move || {
        forget(&mut handle.control());
        Ok(StatusCode::NO_CONTENT)
    };
    blocking(work).await
}
