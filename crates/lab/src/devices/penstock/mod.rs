//! penstock itself.

mod functions;

use std::{
    ffi::OsString,
    path::{self, PathBuf},
    process::Command,
};

use super::{
    Chore, Device, Order, Prepared,
    memory::Memory,
    order::{RING_SLOTS, link},
    prepared::{Launch, site_for},
    veth::interface,
};
use crate::{
    Cabling,
    job::{Function, Job, JobKind, Route, Routing},
    site::Site,
    suite::quoted,
};

pub(super) const CONTROL_SOCKET: &str = "control.sock";
const CONFIGURATION: &str = "penstock.toml";
const DEFAULT_MACS: usize = 1 << 20;
/// The most routes, and the most addresses in a bridge.
const MOST_ENTRIES: usize = 1 << 24;
const SESSION_BYTES: usize = 128;

/// The command that starts penstock. `run` and its arguments are added to it.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Launcher {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Launcher {
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }
}

impl Device for Launcher {
    fn name(&self) -> &str {
        "penstock"
    }

    fn version(&self) -> Result<String, String> {
        Ok(env!("CARGO_PKG_VERSION").into())
    }

    fn does(&self, _: JobKind) -> bool {
        true
    }

    fn cablings(&self) -> &[Cabling] {
        Cabling::LAID
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        let is_too_big = order.entries() > MOST_ENTRIES;
        let sessions = order.job.function().map_or(0, Function::session_room);
        (order.flaw().or(is_too_big.then(|| format!("its tables hold at most {MOST_ENTRIES} entries"))))
            .or_else(|| Memory::of(order, &[]).shortage(sessions * SESSION_BYTES))
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let site = site_for(self, order)?;
        let configuration = configure(&site, order)?;
        let mut command = self.command();
        command.arg("run").arg(site.path(CONFIGURATION)).arg("--control").arg(site.path(CONTROL_SOCKET));
        // The launcher's paths may be relative.
        command.current_dir(path::absolute(".").unwrap_or_else(|_| site.root().into()));
        let links =
            if order.wiring.is_some() { "joined to other data planes or nodes" } else { "zero-copy memif" };
        let links = order.socket_family().unwrap_or(links);
        let mut launch = Launch::new(order, site, command, "\nready\n", links.into());
        launch.has_stats = true;
        launch.prepared(order, &configuration)
    }

    fn can_be_wired(&self) -> bool {
        true
    }

    fn can_be_changed(&self) -> bool {
        true
    }

    fn command_for(&self, &Chore { order, first_new, site }: &Chore) -> Result<Command, String> {
        let mut command = self.command();
        match (first_new, order.job) {
            (None, _) => command.args(["clear", "sessions"]),
            (Some(first), Job::Router(routing)) => {
                let lines =
                    routing.routes[first..].iter().map(|route| format!("add {}", line(routing, route)));
                site.write("changes.txt", lines)?;
                command.args(["route", "batch"]).arg(site.path("changes.txt"))
            }
            (Some(_), _) => {
                configure(site, order).map(|_| command.arg("apply").arg(site.path(CONFIGURATION)))?
            }
        }
        .arg("--control")
        .arg(site.path(CONTROL_SOCKET));
        Ok(command)
    }
}

fn line(routing: &Routing, route: &Route) -> String {
    let (gateway, _) = routing.links[usize::from(route.port)].neighbors[usize::from(route.neighbor)];
    format!("{} via {gateway}", route.prefix)
}

/// Writes the order as a configuration and a route file, and gives what may be stored of the former.
pub(super) fn configure(site: &Site, order: &Order) -> Result<String, String> {
    let function = order.job.function();
    if let Some(routing) = order.routing() {
        let lines = routing.routes.iter().map(|route| line(routing, route));
        site.write("routes.txt", lines.chain(function.into_iter().flat_map(functions::routes)))?;
    }
    site.write(CONFIGURATION, [configuration(site, order, function)])?;
    Ok(configuration(site, order, function.map(Function::excerpt).as_ref()))
}

fn configuration(site: &Site, order: &Order, function: Option<&Function>) -> String {
    let idle = if order.shares_cpu() { "sleep" } else { "spin" };
    let mut text = format!("workers = \"{}\"\nidle = \"{idle}\"\n", order.worker_list());
    if order.job.has_keys() {
        // Sequence numbers are reserved on disk, and these must not be among the user's own.
        text += "state_dir = \"state\"\n";
    }
    for port in 0..order.ports {
        let queues = order.queues();
        let device = match order.cabling {
            _ if let Some(wiring) = order.wiring => wiring.plugs[port].clone(),
            Cabling::VethPacket => format!("packet:{},queues={queues}", interface(port)),
            Cabling::VethXdp => format!("xdp:{},queues={queues}", interface(port)),
            _ => format!("{},role=client,ring={RING_SLOTS},zero_copy=true", link(site, port, queues)),
        };
        text += &format!("\n[ports.p{port}]\ndevice = {}\nmtu = {}\n", quoted(device), order.mtu());
        if let Some(link) = order.link(port) {
            text += &format!("mac = \"{}\"\naddresses = [\"{}\"]\n", link.mac, link.address);
        }
        text.extend(function.map(|function| functions::port_keys(function, port)));
    }
    let names: Vec<_> = (0..order.ports).map(|port| format!("p{port}")).collect();
    match order.job {
        Job::Patch => {
            for pair in names.chunks(2) {
                text += &format!("\n[patches.{}]\nports = {pair:?}\n", pair.join("-"));
            }
        }
        Job::Bridge { .. } => {
            // It must not forget stations while other devices have their turns.
            let macs = order.entries().max(DEFAULT_MACS);
            text +=
                &format!("\n[bridges.lan]\nports = {names:?}\nmax_macs = {macs}\nageing = \"1000000s\"\n");
        }
        Job::Switch(bridges) => {
            for (number, ports) in bridges.iter().enumerate() {
                let ports = Vec::from_iter(ports.iter().map(|&port| &names[port]));
                text += &format!("\n[bridges.b{number}]\nports = {ports:?}\nageing = \"1000000s\"\n");
            }
        }
        Job::Router(_) | Job::Function(..) => text += &routing_table(order),
    }
    text.extend(function.map(|function| functions::routing_keys(function) + &functions::tables(function)));
    text
}

fn routing_table(order: &Order) -> String {
    let neighbors = (0..order.ports).flat_map(|port| {
        let neighbors = order.link(port).into_iter().flat_map(|link| &link.neighbors);
        neighbors.map(move |(ip, mac)| format!("{ip} lladdr {mac} dev p{port}"))
    });
    format!("\n[routing]\nneighbors = {:#?}\nroute_files = [\"routes.txt\"]\n", Vec::from_iter(neighbors))
}
