//! Where a workload is put to work: on which topology, and among how many others.

use penstock_results::Cell;

use super::{Cpus, Placement, Sharing, Work};
use crate::{
    Cabling,
    devices::{Container, GUEST_MIB, Image, Memory, obstacle},
    suite::{Suite, THREE_NODE, TWO_NODE, Test},
    workloads::{Arrangement, Genre, Role},
};

/// What a function in a container needs, with its buffers.
const CONTAINER_MIB: usize = 48;

/// `cell` and `work` on each of the test's topologies, or for a study of density in each cell of its matrix.
pub(super) fn arranged(suite: &Suite, test: &Test, cell: &Cell, work: &Work) -> Vec<(Cell, Work)> {
    let mut all = Vec::new();
    for name in &test.topologies {
        let (mut cell, mut work) = (cell.clone(), work.clone());
        work.topology = suite.topologies.get(name).cloned();
        cell.topology = Some(name.clone()).filter(|name| name != TWO_NODE);
        if name == THREE_NODE || work.topology.as_ref().is_some_and(|it| it.devices.len() > 1) {
            work.arrangement = Arrangement::Paired;
        }
        if work.topology.is_some() {
            // A node has the ports that it lists, whatever the test's cabling.
            (cell.cabling, work.cabling) = (Some(Cabling::Own.to_string()), Cabling::Memif);
        }
        if !matches!(work.workload.genre(), Genre::Services(_)) || cell.topology.is_some() {
            all.push((cell, work));
            continue;
        }
        for (&services, &functions) in
            test.services.iter().flat_map(|it| test.functions.iter().map(move |n| (it, n)))
        {
            let arrangement =
                Arrangement::Services { services: services as usize, functions: functions as usize };
            let cell = Cell { services: Some(services), functions: Some(functions), ..cell.clone() };
            all.push((cell, Work { arrangement, ..work.clone() }));
        }
    }
    all
}

/// Why `work` cannot be done here, whatever the cores.
fn refusal(cell: &Cell, work: &Work, functions: usize) -> Option<String> {
    let is_network = work.arrangement != Arrangement::Alone;
    let reason = match work.workload.genre() {
        Genre::Services(_) | Genre::Hosts(_) if cell.topology.is_some() => {
            "it runs only in the topology two-node"
        }
        _ if work.topology.is_some() && (cell.smt || cell.frequency_mhz.is_some()) => {
            "the lab sets neither SMT nor frequencies on a node"
        }
        _ if is_network && work.cabling != Cabling::Memif => {
            "the lab joins several data planes only by memif"
        }
        Genre::Hosts(_) if work.cabling != Cabling::VethPacket => {
            "the hosts are joined to the device by veth-packet"
        }
        Genre::Hosts(tool) => return tool.obstacle(),
        Genre::Services(Role::VirtualMachine) => {
            return Image::find().err().or_else(|| Memory::lack(functions * 3 * GUEST_MIB / 2));
        }
        Genre::Services(_) => {
            return Container::obstacle().or_else(|| Memory::lack(functions * CONTAINER_MIB));
        }
        Genre::Frames | Genre::Transactions(_) => return None,
    };
    Some(reason.into())
}

/// The CPUs for `work` in `cell`, or why this machine cannot do it.
pub(super) fn place(cell: &Cell, work: &Work, cpus: &Cpus, oversubscribe: bool) -> Result<Placement, String> {
    let others = match work.arrangement {
        Arrangement::Alone => 0,
        Arrangement::Paired => cell.workers as usize,
        Arrangement::Services { services, functions } => services * functions * work.shape.ports / 2,
    };
    let refusal =
        refusal(cell, work, others).or_else(|| work.workload.refusal(&work.shape, work.arrangement));
    refusal.or_else(|| obstacle(work.cabling)).map_or(Ok(()), Err)?;
    if work.topology.is_some() {
        // The nodes have their own.
        return cpus.place(1, false, true).map(|placed| Placement { sharing: Sharing::Nothing, ..placed });
    }
    cpus.place_others(cpus.place_cell(cell, oversubscribe)?, others, oversubscribe)
}
