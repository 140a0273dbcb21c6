//! A device, and the others of its network, on this machine.

use super::{
    Container, Device, Home, Launcher, Order, Prepared, Wiring,
    order::{RING_SLOTS, link},
    vm,
};
use crate::{
    run::Placement,
    site::Site,
    workloads::{End, Network, Role},
};

/// Prepares `kind` for `order`, and the rest of `network` on the other CPUs of `placement`.
pub(crate) fn wire(
    (kind, penstock): (&dyn Device, &Launcher),
    order: &Order,
    network: &Network,
    placement: &Placement,
) -> Result<Prepared, String> {
    let site = Site::new()?;
    let has = |role| network.others.iter().any(|member| member.role == role);
    let socket = |number| site.path(&format!("link{number}.sock")).display().to_string();
    let queues = if has(Role::Device) { order.queues() } else { 1 };
    // The one that lends its memory is the client, so a function never sees the switch's.
    let client = format!("role=client,ring={RING_SLOTS},zero_copy=true");
    let plug = |end: &End| match *end {
        End::Generator(port) => format!("{},{client}", link(&site, port, order.queues())),
        End::Serves(number) if has(Role::VirtualMachine) => format!("vhost:{},role=server", socket(number)),
        End::Joins(number) if has(Role::VirtualMachine) => socket(number),
        End::Serves(number) => format!("memif:{},queues={queues},role=server", socket(number)),
        End::Joins(number) => format!("memif:{},queues={queues},{client}", socket(number)),
    };
    let prepare = |order: Order, ends: &[End], role| {
        let plugs = Vec::from_iter(ends.iter().map(plug));
        let wiring = Some(Wiring { plugs: &plugs, shares_cpu: placement.is_oversubscribed });
        let order = Order { ports: ends.len(), wiring, ..order };
        match role {
            Role::Device => kind.prepare(&order),
            Role::VirtualMachine => vm::prepare(&order),
            Role::Container if placement.pods.is_some() => penstock.prepare(&order),
            Role::Container => penstock.prepare(&order).map(|mut prepared| {
                let home = Home { door: None, cgroup: None, cpus: order.all_cpus() };
                prepared.move_to(&home, Some(Container { keeps_network: false }));
                prepared
            }),
        }
    };
    let mut first = prepare(*order, &network.ends, Role::Device)?;
    for (member, workers) in network.others.iter().zip(placement.others.chunks(queues)) {
        first.others.push(prepare(Order { job: &member.job, workers, ..*order }, &member.ends, member.role)?);
    }
    let pods = placement.pods.iter().flat_map(|pods| &pods.homes);
    first.others.iter_mut().zip(pods).for_each(|(other, home)| other.move_to(home, None));
    let beside = first.others.first().map(|other| other.configuration.clone()).unwrap_or_default();
    let both = format!("{}\n# The first of the others:\n{beside}", first.configuration);
    first.configuration = both.replace(&*site.root().to_string_lossy(), ".");
    first.ports = order.generator_ports(&site, order.queues())?;
    first.links = Some(site);
    Ok(first)
}
