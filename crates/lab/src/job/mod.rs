//! What a device is to do, in terms that any data plane can be configured from.

mod function;
mod growth;
mod tunnel;

use std::{fmt, net::IpAddr};

pub use function::{Action, Function, Nat, NatMode, Policer, Rule};
use ipnet::IpNet;
use penstock_packet::Mac;
use penstock_traffic::Family;
pub use tunnel::{Cipher, Entrance, Key, Sa, Tunnel, TunnelKind};

/// Ports work in pairs: what enters port 0 leaves by 1 and the reverse, then 2 and 3, and so on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Job {
    /// All that enters a port leaves by its partner.
    Patch,
    /// One learning bridge over all ports.
    Bridge {
        /// How many addresses it must hold.
        stations: u32,
    },
    /// Several learning bridges, each over the ports that are listed.
    Switch(Vec<Vec<usize>>),
    /// A router with static routes and neighbours.
    Router(Routing),
    /// A router that also applies a network function.
    Function(Routing, Function),
}

/// A job without its tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum JobKind {
    Patch,
    Bridge,
    Router,
    Function,
}

impl Job {
    /// Which kind it is.
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Patch => JobKind::Patch,
            Self::Bridge { .. } | Self::Switch(_) => JobKind::Bridge,
            Self::Router(_) => JobKind::Router,
            Self::Function(..) => JobKind::Function,
        }
    }

    /// How many stations, routes or entries of its function a device must hold.
    pub fn entries(&self) -> usize {
        match self {
            Self::Patch | Self::Switch(_) => 0,
            Self::Bridge { stations } => *stations as usize,
            Self::Router(routing) => routing.routes.len(),
            Self::Function(_, function) => function.entries(),
        }
    }

    /// Its network function, if it has one.
    pub fn function(&self) -> Option<&Function> {
        if let Self::Function(_, function) = self { Some(function) } else { None }
    }

    /// Whether it encrypts or decrypts.
    pub fn has_keys(&self) -> bool {
        self.tunnels().iter().any(|tunnel| tunnel.sas().is_some())
    }

    /// Those of its function, if that has any.
    pub fn tunnels(&self) -> &[Tunnel] {
        self.function().map_or(&[], Function::tunnels)
    }
}

impl fmt::Display for JobKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Patch => "patch",
            Self::Bridge => "bridge",
            Self::Router => "router",
            Self::Function => "function",
        })
    }
}

/// A router's tables.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Routing {
    /// That of the packets that are routed, tunnels aside.
    pub family: Family,
    /// One for each port.
    pub links: Vec<Link>,
    pub routes: Vec<Route>,
}

/// A routed port and its next hops.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Link {
    pub mac: Mac,
    /// The port's own address, with its subnet's length.
    pub address: IpNet,
    pub neighbors: Vec<(IpAddr, Mac)>,
}

/// A prefix, and the next hop that it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Route {
    pub prefix: IpNet,
    pub port: u8,
    /// An index into that port's neighbours.
    pub neighbor: u8,
}
