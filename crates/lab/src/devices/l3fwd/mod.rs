//! DPDK's sample router, on its fastest look-up.

mod source;

use std::time::Duration;

use penstock_traffic::Family;

use super::{
    Device, Liberties, Order, Prepared, dpdk,
    memory::{MIB, Memory},
    prepared::site_for,
};
use crate::job::JobKind;

const BUILD_TIME: Duration = Duration::from_secs(600);
const SPARE_GROUPS: usize = 1024;

pub(super) struct L3fwd;

/// The groups of 256 entries that its tables need below their first 24 bits.
fn groups(order: &Order) -> usize {
    order.trie_nodes(24) + SPARE_GROUPS
}

fn memory(order: &Order, groups: usize) -> Memory {
    // Each family has a first level of 64 MiB, and each route two nodes in a tree.
    let tables = 2 * 66 * MIB + groups * 1032 + order.entries() * 2 * 220;
    let pool = dpdk::pool_bytes(order, order.buffers(2 * order.workers.len()));
    Memory::of(order, &[dpdk::BASE_BYTES + tables + pool])
}

impl Device for L3fwd {
    fn name(&self) -> &str {
        "l3fwd"
    }

    fn version(&self) -> Result<String, String> {
        source::version()
    }

    fn does(&self, job: JobKind) -> bool {
        job == JobKind::Router
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        order.flaw().or_else(|| memory(order, groups(order)).shortage(order.entries() * 32))
    }

    fn liberties(&self) -> Liberties {
        Liberties { any_macs: true, keeps_ipv6_hop_limit: true, negative_zero_checksum: true }
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let (site, program, groups) = (site_for(self, order)?, source::program()?, groups(order));
        let (routing, memory) = (order.routing().ok_or("l3fwd only routes")?, memory(order, groups));
        let mut variables = vec![("L3FWD_BUFFER", dpdk::buffer_len(order))];
        for (family, file, variable, filler) in [
            (Family::Ipv4, "routes4", "L3FWD_GROUPS4", "R0.0.0.0/8 0"),
            (Family::Ipv6, "routes6", "L3FWD_GROUPS6", "R100::/24 0"),
        ] {
            if family == routing.family && !routing.routes.is_empty() {
                site.write(
                    file,
                    routing.routes.iter().map(|route| format!("R{} {}", route.prefix, route.port)),
                )?;
                variables.push((variable, groups));
            } else {
                // It will not start without a route of each family.
                site.write(file, [filler])?;
                variables.push((variable, SPARE_GROUPS));
            }
        }
        let queues = order.dealt_queues().map(|(port, queue, lcore)| format!("({port},{queue},{lcore})"));
        // memif ignores the size of a queue, but the pool grows with it.
        let options = format!(
            "{} -- -p {:#x} --parse-ptype --lookup=fib --tx-queue-size=2048 --config={} \
             --rule_ipv4=routes4 --rule_ipv6=routes6",
            dpdk::eal_with_ports(order, order.workers, &memory),
            (1 << order.ports) - 1,
            Vec::from_iter(queues).join(","),
        );
        let mut command = dpdk::command("/bin/sh", &site)?;
        command.args(["-c", source::BUILD_AND_RUN, "l3fwd"]).arg(&program).args(options.split(' '));
        command.envs(variables.iter().map(|(name, value)| (name, value.to_string())));
        let mut launch = dpdk::launch(order, site, command, "entering main loop", &memory);
        launch.rings = order.workers.len();
        if !program.exists() {
            source::copy_to(&launch.site)?;
            launch.delay = BUILD_TIME;
        }
        let variables = String::from_iter(variables.iter().map(|(name, value)| format!("{name}={value} ")));
        launch.prepared(order, &format!("{variables}l3fwd {options}"))
    }
}
