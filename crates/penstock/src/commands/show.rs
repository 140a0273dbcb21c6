mod filters;
mod listing;
mod plugins;
pub mod sessions;
mod tunnel_rows;

use listing::{Row, print_list};
use penstock_control::api::{
    attachments, config,
    policers::{self, Policer},
    routes::{self, Choice, NextHop, Route},
    stations::{self, Neighbor, Station},
    tunnels::{self, Tunnel},
};
use penstock_control::attachments::OwnedAttachment;
use serde_json::{Value, json};

use crate::{Failure, control_option::ControlOption, counters, output::Output};

#[derive(clap::Args)]
#[command(subcommand_value_name = "SUBJECT", subcommand_help_heading = "Subjects")]
#[command(disable_help_subcommand = true, mut_arg("json", |json| json.global(true)))]
pub struct Args {
    #[command(subcommand)]
    subject: Subject,
    #[command(flatten)]
    control: ControlOption,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Subject {
    /// Each port's link, packets and bytes
    Ports,
    /// The ports that the CNI plugin or the API has attached
    Attachments,
    /// A VRF's routes, of every owner
    Routes {
        /// An address, for the routes that it would take; or a prefix, for all within it
        #[arg(value_name = "ADDRESS|PREFIX")]
        to: Option<String>,
        /// The VRF [default: default]
        #[arg(long, value_name = "NAME")]
        vrf: Option<String>,
    },
    /// The Ethernet addresses of gateways and hosts on routed links
    Neighbors,
    /// The addresses that bridges have learned
    Macs,
    /// Each tunnel's ends, MTU, packets and bytes
    Tunnels,
    /// Each ACL's rules, and the packets that they decided
    Acls {
        /// Only this one
        name: Option<String>,
    },
    /// Each port's policers, and their packets and bytes by colour
    Policers,
    /// The plugins that the data plane has, with their counters
    Plugins {
        /// Only this one, with its own table
        name: Option<String>,
    },
    /// NAT's sessions, or an ACL's
    Sessions(sessions::Args),
    /// Who has an outside port of deterministic NAT, or which ports an inside address has
    Subscriber {
        /// An outside address and port, or an inside address
        #[arg(value_name = "ADDRESS[:PORT]", value_parser = sessions::parse_clue)]
        clue: (std::net::Ipv4Addr, Option<u16>),
    },
    /// Dropped packets, by reason
    Drops,
    /// What each stage costs each worker
    Stages,
    /// The configuration in force, which `run` and `apply` load
    Config,
}

pub fn run(Args { subject, control, output }: Args) -> Result<(), Failure> {
    let client = control.client()?;
    // The tables are locked while an `apply` builds new ones.
    let patient = client.clone().patient();
    match subject {
        // The counters are parts of the document that `run` prints, under the same keys.
        Subject::Ports => {
            let stats = client.stats()?;
            output.print(&json!({ "ports": stats.ports }), counters::ports(&stats))
        }
        Subject::Drops => {
            let stats = client.stats()?;
            output.print(&json!({ "drops": stats.drops }), counters::drops(&stats))
        }
        Subject::Stages => {
            let stats = client.stats()?;
            let part = json!({ "workers": stats.workers, "cycles_per_second": stats.cycles_per_second });
            output.print(&part, counters::stages(&stats))
        }
        Subject::Routes { to, vrf } => {
            print_list::<Route>(patient.get(routes::PATH, &Choice { vrf, to })?, output)
        }
        Subject::Attachments => print_list::<OwnedAttachment>(patient.get(attachments::PATH, &())?, output),
        Subject::Neighbors => print_list::<Neighbor>(patient.get(stations::NEIGHBORS_PATH, &())?, output),
        Subject::Macs => print_list::<Station>(patient.get(stations::MACS_PATH, &())?, output),
        Subject::Tunnels => print_list::<Tunnel>(patient.get(tunnels::PATH, &())?, output),
        Subject::Acls { name } => filters::print_acls(&patient, name, output),
        Subject::Policers => print_list::<Policer>(patient.get(policers::PATH, &())?, output),
        Subject::Plugins { name } => plugins::print(&patient, name, output),
        Subject::Sessions(args) => sessions::print(&patient, args, output),
        Subject::Subscriber { clue } => sessions::print_subscriber(&patient, clue, output),
        Subject::Config if output.json => {
            output.print(&json!({ "config": patient.get(config::JSON_PATH, &())?.json::<Value>()? }), "")
        }
        Subject::Config => {
            output.print(&(), String::from_utf8_lossy(&patient.get(config::PATH, &())?.whole()?))
        }
    }
}

impl Row for Route {
    const KEY: &str = "routes";
    const HEADINGS: &[&str] = &["prefix", "metric", "owner", "used", "target"];

    fn cells(self) -> Vec<String> {
        let hop = |NextHop { port, gateway, weight }: &NextHop| {
            let via = gateway.map(|gateway| format!("via {gateway} ")).unwrap_or_default();
            match self.nexthops.len() {
                1 => format!("{via}dev {port}"),
                _ => format!("nexthop {via}dev {port} weight {weight}"),
            }
        };
        let hops: Vec<_> = self.nexthops.iter().map(hop).collect();
        let target = if hops.is_empty() { self.r#type } else { hops.join(" ") };
        vec![
            self.prefix,
            self.metric.to_string(),
            self.owner,
            if self.used { "yes" } else { "no" }.into(),
            target,
        ]
    }
}

impl Row for Neighbor {
    const KEY: &str = "neighbors";
    const HEADINGS: &[&str] = &["address", "mac", "state", "port", "vrf"];

    fn cells(self) -> Vec<String> {
        vec![self.address.to_string(), self.mac.unwrap_or("-".into()), self.state, self.port, self.vrf]
    }
}

impl Row for Station {
    const KEY: &str = "macs";
    const HEADINGS: &[&str] = &["mac", "bridge", "port", "age"];

    fn cells(self) -> Vec<String> {
        vec![self.mac, self.bridge, self.port, format!("{}s", self.age_seconds)]
    }
}

impl Row for OwnedAttachment {
    const KEY: &str = "attachments";
    const HEADINGS: &[&str] = &["port", "joins", "network", "container", "addresses", "device"];

    fn cells(self) -> Vec<String> {
        let Self { attachment: it, owner } = self;
        let joins =
            it.bridge.map(|name| format!("bridge {name}")).or(it.vrf.map(|name| format!("vrf {name}")));
        let (network, container, addresses) = match owner {
            // As much of an id as crictl shows.
            Some(owner) => {
                (owner.network, format!("{:.13} {}", owner.container, owner.interface), owner.addresses)
            }
            None => (String::new(), String::new(), it.addresses.iter().map(ToString::to_string).collect()),
        };
        let cells = [it.name, joins.unwrap_or_default(), network, container, addresses.join(","), it.device];
        cells.map(|cell| if cell.is_empty() { "-".into() } else { cell }).into()
    }
}
