//! FD.io's VPP, with only the plug-ins that the job needs.

mod changes;
mod functions;
mod installation;
mod links;
mod tunnels;

use std::{process::Command, time::Duration};

use installation::{lack, program};
use penstock_host::CpuList;
use penstock_traffic::Family;

use super::{
    Chore, Device, Order, Prepared,
    installed::{ask, version_after},
    memory::{MIB, Memory},
    prepared::{Launch, site_for},
};
use crate::{
    job::{Function, Job, JobKind, Route, Routing},
    site::Site,
};

/// It waits two seconds before it reads its commands.
const START_TIME: Duration = Duration::from_secs(3);
const MOST_STATIONS: usize = 1 << 24;

pub(super) struct Vpp;

fn interface(port: usize) -> String {
    format!("memif1/{port}")
}

/// A frame longer than one buffer is a chain of them, and each takes a slot.
fn buffers(order: &Order) -> usize {
    order.buffers(order.workers.len()) + order.workers.len() * 256 * order.longest_frame.div_ceil(2048)
}

/// The bytes of its heap, counters and buffers. Its vectors are copied as they grow.
fn sizes(order: &Order) -> [usize; 3] {
    let (threads, entries) = (order.workers.len() + 1, order.entries());
    let (tables, counters) = match order.routing() {
        _ if let Some(function) = order.job.function() => {
            let [heap, counters] = functions::sizes(function, threads);
            (256 * MIB + heap, counters)
        }
        Some(routing) if routing.family == Family::Ipv4 => {
            (entries * 1024 + order.trie_nodes(16) * 4096, entries * threads * 128)
        }
        Some(_) => (entries * 1280, entries * threads * 128),
        None => (entries * 256, 0),
    };
    [(192 + 32 * threads) * MIB + tables, (32 + threads) * MIB + counters, buffers(order) * 4096]
        .map(|bytes| bytes.next_multiple_of(2 * MIB))
}

/// The CPUs of its worker threads. On a lone CPU it has none, and its main thread forwards.
fn worker_threads(order: &Order) -> CpuList {
    order.worker_list().without(&[order.spare_cpu].into_iter().collect())
}

fn startup(order: &Order, site: &Site, memory: &Memory) -> String {
    let (root, threads) = (site.root().display(), worker_threads(order));
    let workers = if threads.is_empty() { String::new() } else { format!(" corelist-workers {threads}") };
    let [heap, counters, _] = sizes(order).map(|bytes| bytes / MIB);
    let page = memory.page_mib.map_or("default".into(), |mib| format!("{mib}M"));
    let buckets = order.entries().next_power_of_two().max(1 << 14);
    let table = match order.job {
        Job::Patch | Job::Switch(_) => String::new(),
        Job::Bridge { .. } => format!("l2fib {{ num-buckets {buckets} table-size {heap}M }}\n"),
        // An IPv6 look-up tries each prefix length, and a miss is cheapest in an empty bucket.
        Job::Router(_) => format!("ip6 {{ hash-buckets {} heap-size {heap}M }}\n", 4 * buckets),
        Job::Function(_, function) => functions::startup(function),
    };
    let plugins = ["memif"].into_iter().chain(order.job.function().and_then(functions::plugin));
    let plugins = String::from_iter(plugins.map(|name| format!(" plugin {name}_plugin.so {{ enable }}")));
    format!(
        "unix {{ nodaemon nosyslog runtime-dir {root} exec {root}/commands cli-listen {root}/cli.sock }}
cpu {{ main-core {}{workers} }}
memory {{ main-heap-size {heap}M main-heap-page-size {page} }}
statseg {{ size {counters}M page-size {page} }}
buffers {{ buffers-per-numa {} page-size {page} }}
plugins {{ plugin default {{ disable }}{plugins} }}
{table}",
        order.spare_cpu,
        buffers(order),
    )
}

fn route(routing: &Routing, &Route { prefix, port, neighbor }: &Route) -> String {
    let (gateway, _) = routing.links[usize::from(port)].neighbors[usize::from(neighbor)];
    format!("ip route add {prefix} via {gateway} {}", interface(port.into()))
}

fn commands(order: &Order, site: &Site) -> Result<Vec<String>, String> {
    let mut lines = links::commands(order, site)?;
    for port in 0..order.ports {
        let name = interface(port);
        lines.push(format!("set interface mtu packet {} {name}", order.mtu()));
        lines.push(format!("set interface state {name} up"));
        if let Some(link) = order.link(port) {
            lines.push(format!("set interface ip address {name} {}", link.address));
            if link.address.addr().is_ipv6() {
                lines.push(format!("ip6 nd {name} ra-suppress"));
            }
            lines.extend(
                link.neighbors.iter().map(|(ip, mac)| format!("set ip neighbor {name} {ip} {mac} static")),
            );
        } else if *order.job == Job::Patch {
            lines.push(format!("test l2patch rx {name} tx {}", interface(port ^ 1)));
        } else if let Job::Switch(bridges) = order.job {
            let numbers = (1..).zip(bridges).filter(|(_, ports)| ports.contains(&port));
            lines.extend(numbers.map(|(number, _)| format!("set interface l2 bridge {name} {number}")));
        } else if order.job.kind() == JobKind::Bridge {
            lines.push(format!("set interface l2 bridge {name} 1"));
        }
    }
    Ok(lines)
}

impl Device for Vpp {
    fn name(&self) -> &str {
        "vpp"
    }

    fn version(&self) -> Result<String, String> {
        version_after("vpp v", &ask(program()?, &["-v"]).1)
    }

    fn does(&self, _: JobKind) -> bool {
        true
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        if order.workers.len() > 1 && order.workers.contains(&order.spare_cpu) {
            Some("its main thread needs a CPU that no worker has".into())
        } else if order.job.kind() == JobKind::Bridge && order.entries() > MOST_STATIONS {
            Some(format!("it learns at most {MOST_STATIONS} stations"))
        } else {
            order
                .flaw()
                .or_else(|| lack(order))
                .or_else(|| Memory::of(order, &sizes(order)).locked().shortage(0))
        }
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let (site, memory) = (site_for(self, order)?, Memory::of(order, &sizes(order)).locked());
        let (startup, commands) = (startup(order, &site, &memory), commands(order, &site)?.join("\n"));
        let routes = order.routing().into_iter().flat_map(|all| all.routes.iter().map(|it| route(all, it)));
        let of_function = |function: Option<&Function>| {
            function.map(|function| functions::commands(function, order)).unwrap_or_default()
        };
        let tables = routes.chain(of_function(order.job.function()));
        site.write(
            "commands",
            [commands.clone()].into_iter().chain(tables).chain(["echo all configured".into()]),
        )?;
        site.write(
            "vpp.conf",
            [&startup, &format!("api-segment {{ prefix {} }}", site.shared_memory_prefix())],
        )?;
        let setup = format!("zero-copy memif, {}", memory.pages());
        let mut command = Command::new("stdbuf");
        command.arg("-oL").arg(program()?).arg("-c").arg(site.path("vpp.conf"));
        let mut launch = Launch::new(order, site, command, "all configured", setup);
        launch.handicaps.extend(memory.handicap(" and as high a `ulimit -l`"));
        launch
            .handicaps
            .extend(order.shares_cpu().then(|| "It kept polling on a CPU that it shared.".into()));
        (launch.complaint, launch.rings, launch.delay) =
            (Some("CLI line error"), order.workers.len(), START_TIME);
        let excerpt = of_function(order.job.function().map(Function::excerpt).as_ref());
        launch.prepared(order, &[vec![startup, commands], excerpt].concat().join("\n"))
    }

    fn can_be_wired(&self) -> bool {
        true
    }

    fn can_be_changed(&self) -> bool {
        true
    }

    fn command_for(&self, chore: &Chore) -> Result<Command, String> {
        changes::command(chore)
    }
}
