//! The commands that lay the pairs.
//!
//! Linux receives a veth's frames on the CPU that sent them, so the generator would do half of the
//! device's work, or for Linux itself all of it. RPS moves that to the workers' CPUs.

use super::{generator_interface, interface};
use crate::{Cabling, devices::Order};

/// How a port's frames are brought to the workers' CPUs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Steering {
    /// By the setting of the device's end, which only root may write.
    EachInterface,
    /// By the namespace's default for both ends, from Linux 6.3.
    WholeNamespace,
    None,
}

/// The workers' CPUs, in words of 32 bits with commas between.
fn rps_mask(order: &Order) -> String {
    let word =
        |at| order.workers.iter().filter(|&cpu| cpu / 32 == at).map(|cpu| 1 << (cpu % 32)).sum::<u32>();
    let words = (0..=order.workers.iter().max().unwrap_or(&0) / 32).rev();
    Vec::from_iter(words.map(|at| format!("{:x}", word(at)))).join(",")
}

pub fn script(order: &Order, steering: Steering) -> String {
    let (mask, mtu) = (rps_mask(order), order.mtu());
    // With IPv6 an interface would announce itself.
    let mut script = "cd /proc/sys/net\n[ ! -d ipv6 ] || echo 1 >ipv6/conf/default/disable_ipv6\n".to_owned();
    match steering {
        Steering::WholeNamespace => script += &format!("echo {mask} >core/rps_default_mask\n"),
        // The machine's default would be inherited.
        _ => script += "[ ! -w core/rps_default_mask ] || echo 0 >core/rps_default_mask\n",
    }
    let pair = |near: &str, far: &str, queues: usize| {
        let shape = format!("mtu {mtu} numrxqueues {queues} numtxqueues {queues}");
        format!("ip link add {near} up {shape} type veth peer name {far} {shape}\nip link set {far} up\n")
    };
    let relay = |from: &str, way: &str, to: &str| {
        format!(
            "tc qdisc add dev {from} ingress\n\
             tc filter add dev {from} ingress u32 match u32 0 0 action mirred {way} redirect dev {to}\n"
        )
    };
    let mut settings = String::new();
    for port in 0..order.ports {
        let (generator, device) = (generator_interface(port), interface(port));
        let (inner, outer) = (format!("in{port}"), format!("out{port}"));
        let steered = match (order.cabling, steering) {
            (Cabling::VethXdp, Steering::None) => {
                script += &pair(&generator, &device, order.queues());
                continue;
            }
            // XDP runs before RPS, so frames are steered on a first pair and passed on to a second.
            (Cabling::VethXdp, _) => {
                script += &(pair(&generator, &inner, 1) + &pair(&outer, &device, order.queues()));
                script += &(relay(&inner, "egress", &outer) + &relay(&outer, "ingress", &generator));
                inner
            }
            _ => {
                script += &pair(&generator, &device, 1);
                device
            }
        };
        settings += &format!("; echo {mask} >/sys/class/net/{steered}/queues/rx-0/rps_cpus");
    }
    if steering == Steering::EachInterface {
        // A sysfs shows the interfaces of whoever mounted it.
        script += &format!("unshare --mount sh -ec 'mount -t sysfs sysfs /sys{settings}'\n");
    }
    script
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::devices::order::tests::order;

    #[test]
    fn a_mask_has_a_comma_every_32_cpus() {
        assert_eq!(
            [&[1][..], &[0, 31], &[2, 64]].map(|cpus| rps_mask(&order(2, cpus))),
            ["2", "80000001", "1,0,4"]
        );
    }
}
