//! Reading and changing routes.

use std::net::IpAddr;

use axum::{
    Json,
    extract::{Query, State},
    http::{Method, StatusCode},
    response::Response,
};
use ipnet::IpNet;
use penstock_dataplane::{Handle, Owner, RouteChange, Settings, Target};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Endpoint, Refusal, blocking, find_vrf, work::list};
use crate::{
    config::RouteReader,
    route_list::{Listed, RouteList},
};

/// Gives a [`Route`] on each line, and takes [`Changes`].
pub const PATH: &str = "/v1/routes";
/// The most bytes of one request's changes.
pub const MOST_BYTES: usize = 16 << 20;

/// Which routes to list.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    /// By default, `default`.
    pub vrf: Option<String>,
    /// An address, for the routes of the longest prefix that holds it; or a prefix, for all within it.
    pub to: Option<String>,
}

/// A route of any owner.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Route {
    /// As `ADDRESS/LENGTH`.
    pub prefix: String,
    /// The lowest wins.
    pub metric: u32,
    /// `unicast`, `blackhole`, `unreachable` or `prohibit`.
    pub r#type: String,
    /// Empty unless it is unicast.
    pub nexthops: Vec<NextHop>,
    /// `port` for a port's subnet, `attachment`, `file`, `api` or `linux`.
    pub owner: String,
    /// Whether it is the one that packets for its prefix follow.
    pub used: bool,
}

/// One way out.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NextHop {
    /// Its name.
    pub port: String,
    /// None if destinations are on the link.
    pub gateway: Option<IpAddr>,
    /// Its share of the flows.
    pub weight: u16,
}

/// Changes that are made in order: all of them, or none.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Changes {
    /// By default, `default`.
    pub vrf: Option<String>,
    /// Each is `add`, `del` or `replace`, and then a route as `ip route` writes it.
    pub changes: Vec<String>,
}

pub(super) fn endpoints() -> Vec<Endpoint> {
    vec![
        Endpoint::new(Method::GET, PATH, "A VRF's routes, by prefix and then from the best", read)
            .query::<Choice>()
            .gives_lines::<Route>(),
        Endpoint::new(Method::POST, PATH, "Add, delete and replace routes", change)
            .takes::<Changes>()
            .most_body_bytes(MOST_BYTES),
    ]
}

async fn read(
    State(handle): State<Handle>,
    Query(Choice { vrf, to }): Query<Choice>,
) -> Result<Response, Refusal> {
    let work = move || {
        let control = handle.control();
        let settings = control.settings().clone();
        let vrf = find_vrf(&settings, vrf.as_deref())?;
        let RouteList { routes, targets } = match to.map(|to| (to.parse::<IpAddr>(), to.parse::<IpNet>(), to))
        {
            None => control.routes(vrf).collect(),
            Some((Ok(address), ..)) => control.routes_to(vrf, address).into_iter().collect(),
            Some((_, Ok(within), _)) => {
                control.routes(vrf).filter(|it| within.contains(&it.prefix)).collect()
            }
            Some((.., to)) => {
                let error = format!("`{}` is neither an address nor a prefix", to.escape_debug());
                return Err(Refusal::input(error).hint("write 10.1.2.3 or 10.1.0.0/16"));
            }
        };
        list(routes.into_iter().map(move |route| describe(&settings, route, &targets[route.target as usize])))
    };
    blocking(work).await
}

fn describe(settings: &Settings, route: Listed, target: &Target) -> Route {
    let (r#type, hops) = match target {
        Target::Hops(hops) => ("unicast", &hops[..]),
        Target::Blackhole => ("blackhole", &[][..]),
        Target::Unreachable => ("unreachable", &[][..]),
        Target::Prohibit => ("prohibit", &[][..]),
    };
    let owner = match route.owner {
        Owner::Port => "port",
        Owner::Attachment => "attachment",
        Owner::File => "file",
        Owner::Api => "api",
        Owner::Linux => "linux",
    };
    let nexthops = hops.iter().map(|hop| NextHop {
        port: settings.ports[hop.port].name.clone(),
        gateway: hop.gateway,
        weight: hop.weight,
    });
    Route {
        prefix: route.prefix.to_string(),
        metric: route.metric,
        r#type: r#type.into(),
        nexthops: nexthops.collect(),
        owner: owner.into(),
        used: route.is_used,
    }
}

async fn change(State(handle): State<Handle>, body: axum::body::Bytes) -> Result<StatusCode, Refusal> {
    let work = move || {
        let Json(Changes { vrf, changes }) =
            Json::from_bytes(&body).map_err(|it| Refusal::input(it.body_text()))?;
        let at = |index: usize, refusal| Refusal { line: Some(index as u32 + 1), ..refusal };
        let mut control = handle.control();
        let settings = control.settings().clone();
        let vrf = find_vrf(&settings, vrf.as_deref())?;
        let mut reader = RouteReader::new(&settings, vrf);
        let read = changes
            .iter()
            .enumerate()
            .map(|(n, text)| read_change(&mut reader, text).map_err(|it| at(n, it)));
        let changes: Vec<_> = read.collect::<Result<_, _>>()?;
        control
            .change_routes(vrf, Owner::Api, &changes)
            .map_err(|it| at(it.index, Refusal::work(it.message)))?;
        Ok(StatusCode::NO_CONTENT)
    };
    blocking(work).await
}

fn read_change(reader: &mut RouteReader, text: &str) -> Result<RouteChange, Refusal> {
    let (verb, route) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    let change = match verb {
        "add" => reader.add(route),
        "del" | "delete" => reader.delete(route),
        "replace" => reader.replace(route),
        _ => {
            let hint = "write, for example, add 10.1.0.0/16 via 10.0.0.2";
            return Err(Refusal::input("a change begins with `add`, `del` or `replace`").hint(hint));
        }
    };
    change.map_err(|fault| Refusal { file: None, ..fault.at("".as_ref(), None).into() })
}
