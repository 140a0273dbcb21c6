//! DPDK's testpmd, which moves frames between ports without reading them.

use super::{
    Device, Order, Prepared, dpdk,
    installed::{ask, need, version_after},
    memory::Memory,
    prepared::site_for,
};
use crate::{Cabling, job::JobKind};

pub(super) struct Testpmd;

fn memory(order: &Order) -> Memory {
    Memory::of(order, &[dpdk::BASE_BYTES + dpdk::pool_bytes(order, buffers(order))])
}

/// An AF_XDP queue keeps up to 4,096 offered to the kernel, and 2,048 on their way out.
fn buffers(order: &Order) -> usize {
    order.buffers(order.queues()) * if order.cabling == Cabling::VethXdp { 3 } else { 1 }
}

impl Device for Testpmd {
    fn name(&self) -> &str {
        "testpmd"
    }

    fn version(&self) -> Result<String, String> {
        let (_, answer) = ask(need("dpdk-testpmd", "dpdk-dev")?, &["--no-pci", "-v", "--help"]);
        version_after("'DPDK ", &answer).map(|version| format!("DPDK {version}"))
    }

    fn does(&self, job: JobKind) -> bool {
        job == JobKind::Patch
    }

    fn cablings(&self) -> &[Cabling] {
        Cabling::LAID
    }

    fn refusal(&self, order: &Order) -> Option<String> {
        if order.cabling == Cabling::VethXdp && order.longest_frame > 1518 {
            return Some("DPDK's AF_XDP driver is given frames of at most 1518 bytes".into());
        }
        order.flaw().or_else(|| memory(order).shortage(0))
    }

    fn prepare(&self, order: &Order) -> Result<Prepared, String> {
        let (site, memory, queues) = (site_for(self, order)?, memory(order), order.queues());
        // Without a period for statistics, it would end with its standard input.
        let options = format!(
            "{} -- --forward-mode=io --nb-cores={} --rxq={queues} --txq={queues} --burst=128 --mbcache=512 \
             --mbuf-size={} --total-num-mbufs={} --no-mlockall --no-flush-rx --disable-link-check \
             --stats-period=86400",
            dpdk::eal_with_ports(order, &[&[order.spare_cpu], order.workers].concat(), &memory),
            order.workers.len(),
            dpdk::buffer_len(order),
            buffers(order),
        );
        let mut command = dpdk::command("stdbuf", &site)?;
        command.arg("-oL").arg(need("dpdk-testpmd", "dpdk-dev")?).args(options.split(' '));
        dpdk::launch(order, site, command, "packet forwarding - ports=", &memory)
            .prepared(order, &format!("dpdk-testpmd {options}"))
    }
}
