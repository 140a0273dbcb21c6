//! Open vSwitch on DPDK, with a database and a network namespace of its own.

use std::{path::PathBuf, process::Command};

use super::{
    Chore, Device, NO_FUNCTIONS, Order, Prepared, dpdk,
    installed::{ask, find, need, version_after},
    memory::{MIB, Memory},
    prepared::site_for,
};
use crate::job::{Job, JobKind, Route};

const PACKAGE: &str = "openvswitch-switch-dpdk";
const DEBIAN_DAEMON: &str = "/usr/lib/openvswitch-switch-dpdk/ovs-vswitchd-dpdk";
const COMPLAINT: &str = "the configuration failed";
/// The size of its largest MAC table.
const MOST_ENTRIES: usize = 1_000_000;
/// With more flows than its exact-match cache holds, that cache costs more than it saves.
const EXACT_MATCHES: usize = 8192;
/// The limit on cached flows, which is never to bind. Left alone it starts at 10,000 and creeps up,
/// and a pause during a pass over the flows divides it by the seconds that have gone by.
const FLOW_LIMIT: usize = 1_000_000_000;

pub(super) struct Ovs;

fn daemon() -> Result<PathBuf, String> {
    find(DEBIAN_DAEMON).map_or_else(|| need("ovs-vswitchd", PACKAGE), Ok)
}

/// The options with which `unshare` can make a network namespace here, for the bridge's tap.
fn namespace() -> Result<&'static [&'static str], String> {
    let mut answer = String::new();
    for options in [&["--net"][..], &["--user", "--map-root-user", "--net"]] {
        match ask("unshare", &[options, &["sh", "-c", ": <>/dev/net/tun"]].concat()) {
            (true, _) => return Ok(options),
            (false, error) => answer = error,
        }
    }
    Err(format!("it needs a network namespace of its own, and /dev/net/tun: {answer}"))
}

/// It sends on a ring for each worker, and one for its other threads.
fn send_rings(order: &Order) -> usize {
    order.workers.len() + 1
}

/// Its pool is the largest power of two that fits, and has at least 16,384 buffers.
fn memory(order: &Order) -> Memory {
    let buffers = order.buffers(send_rings(order)).next_power_of_two().max(1 << 14);
    Memory::of(order, &[dpdk::BASE_BYTES + dpdk::pool_bytes(order, buffers)])
}

/// The workers' CPUs as a hexadecimal mask of any length.
fn cpu_mask(cpus: &[usize]) -> String {
    let digit = |place| cpus.iter().filter(|&cpu| cpu / 4 == place).map(|cpu| 1 << (cpu % 4)).sum::<u8>();
    (0..=cpus.iter().max().unwrap_or(&0) / 4).rev().map(|place| format!("{:x}", digit(place))).collect()
}

fn flows(order: &Order) -> Vec<String> {
    match order.job {
        Job::Patch => (0..order.ports)
            .map(|port| format!("in_port={},actions=output:{}", port + 1, (port ^ 1) + 1))
            .collect(),
        Job::Bridge { .. } | Job::Switch(_) => vec!["actions=normal".into()],
        Job::Router(routing) | Job::Function(routing, _) => {
            Vec::from_iter(routing.routes.iter().map(|&Route { prefix, port, neighbor }| {
                let link = &routing.links[usize::from(port)];
                format!(
                    "priority={},{}={prefix},actions=dec_ttl,mod_dl_src:{},mod_dl_dst:{},output:{}",
                    prefix.prefix_len(),
                    if prefix.addr().is_ipv4() { "ip,nw_dst" } else { "ipv6,ipv6_dst" },
                    link.mac,
                    link.neighbors[usize::from(neighbor)].1,
                    port + 1
                )
            }))
        }
    }
}

/// Becomes the daemon in `$1`, so that its end is seen, with the database server in `$2`.
fn script(order: &Order, memory: &Memory) -> String {
    let mut eal = dpdk::eal(memory);
    if memory.page_mib.is_some() {
        let limits = vec![(memory.mib + 1).to_string(); memory.nodes.last().map_or(1, |node| node + 1)];
        eal += &format!(" --socket-limit {}", limits.join(","));
    }
    // Flows and stations must not expire while other devices have their turns.
    let settings = [
        "dpdk-init=true".into(),
        format!("dpdk-extra='\"{eal}\"'"),
        format!("pmd-cpu-mask=0x{}", cpu_mask(order.workers)),
        "pmd-rxq-assign=roundrobin".into(),
        "smc-enable=true".into(),
        format!("emc-insert-inv-prob={}", if order.entries() > EXACT_MATCHES { 0 } else { 100 }),
        format!("flow-limit={FLOW_LIMIT}"),
        "max-idle=3600000".into(),
        // Each pass over its flows takes time from the generator. Passes also keep stations alive.
        "max-revalidator=600000".into(),
    ];
    let settings = settings.map(|setting| format!(" \\\n  other_config:{setting}")).concat();
    let ports = String::from_iter((0..order.ports).map(|port| {
        format!(
            " \\\n  -- add-port br p{port} -- set Interface p{port} type=dpdk ofport_request={} \
             options:n_rxq={} options:dpdk-devargs='\"{}\"'",
            port + 1,
            order.queues(),
            dpdk::memif(order, port)
        )
    }));
    format!(
        "export OVS_RUNDIR=. OVS_DBDIR=. OVS_LOGDIR=. OVS_SYSCONFDIR=. OVS_SYSLOG_METHOD=null
ovsdb-tool create conf.db || exit
\"$2\" conf.db --remote=punix:db.sock &
until [ -S db.sock ]; do sleep 0.02; done
ovs-vsctl --retry --no-wait init -- set Open_vSwitch .{settings} || exit
ovs-vsctl add-br br -- set Bridge br datapath_type=netdev fail_mode=secure \\
  other_config:mac-table-size={MOST_ENTRIES} other_config:mac-aging-time=3600{ports} &&
  ! ovs-vsctl --bare --columns=error list Interface | grep . &&
  ovs-appctl -t /proc/self/cwd/control.sock upcall/set-flow-limit {FLOW_LIMIT} &&
  ovs-ofctl --no-names --bundle add-flows br flows && echo all configured || echo {COMPLAINT} &
exec \"$1\" --unixctl=control.sock --disable-system --disable-system-route -vcoverage:off -vtimeval:off"
    )
}

impl Device for Ovs {
    fn name(&self) -> &str {
        "ovs"
    }

    fn version(&self) -> Result<String, String> {
        let (_, answer) = ask(daemon()?, &["--version"]);
        let version = version_after("(Open vSwitch) ", &answer)?;
        let dpdk = version_after("\nDPDK ", &answer)
            .map_err(|_| format!("this Open vSwitch has no DPDK; Debian has one in {PACKAGE}"))?;
        Ok(format!("{version}, DPDK {dpdk}"))
    }

    fn does(&self, _: JobKind) -> bool {
        true
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        if order.job.function().is_some() {
            Some(NO_FUNCTIONS.into())
        } else if order.longest_frame > 1518 {
            Some("DPDK's memif driver limits its frames to 1518 bytes".into())
        } else if order.entries() > MOST_ENTRIES {
            Some(format!("it is given at most {MOST_ENTRIES} stations or routes"))
        } else {
            let tables = 128 * MIB + order.entries() * 4096;
            order.flaw().or_else(|| memory(order).shortage(tables)).or_else(|| namespace().err())
        }
    }

    /// Its exact-match cache takes in a flow at one frame in a hundred, and it tunes itself each second.
    fn least_warm_up(&self) -> std::time::Duration {
        std::time::Duration::from_secs(3)
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let (site, memory) = (site_for(self, order)?, memory(order));
        site.write("flows", flows(order))?;
        let (script, mut command) = (script(order, &memory), dpdk::command("unshare", &site)?);
        command.args(namespace()?).args(["sh", "-c", &script, "ovs"]).arg(daemon()?);
        command.arg(need("ovsdb-server", PACKAGE)?);
        let mut launch = dpdk::launch(order, site, command, "all configured", &memory);
        (launch.complaint, launch.rings) = (Some(COMPLAINT), send_rings(order));
        // Its workers move themselves, and all else stays behind.
        launch.cpus = [order.spare_cpu].into_iter().collect();
        launch.prepared(order, &script)
    }

    fn can_be_changed(&self) -> bool {
        true
    }

    fn command_for(&self, &Chore { order, first_new, site }: &Chore) -> Result<Command, String> {
        site.write("changes", flows(order).iter().skip(first_new.ok_or(NO_FUNCTIONS)?))?;
        let mut command = Command::new(need("ovs-ofctl", PACKAGE)?);
        command.args(["--no-names", "--bundle", "add-flows", "br", "changes"]);
        command.current_dir(site.root()).env("OVS_RUNDIR", ".");
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mask_reaches_any_cpu() {
        assert_eq!(super::cpu_mask(&[0, 3, 9]), "209");
        assert_eq!(super::cpu_mask(&[130]), format!("4{}", "0".repeat(32)));
    }
}
