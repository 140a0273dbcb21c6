//! What the DPDK peers share. Each runs in its site, so paths are relative.

use std::{os::unix::fs::symlink, process::Command};

use super::{
    Order,
    memory::{MIB, Memory},
    order::{RING_SLOTS, SOCKET},
    prepared::Launch,
    shim::SHIM,
    veth::interface,
};
use crate::{Cabling, site::Site};

/// What DPDK needs besides buffers and tables.
pub(super) const BASE_BYTES: usize = 64 * MIB;

/// A buffer holds a whole frame, since the memif driver mishandles chains.
fn frame_room(order: &Order) -> usize {
    match order.cabling {
        // This driver wants room for a whole slot of its ring, which has a header and must divide a block.
        Cabling::VethPacket => (order.longest_frame + 128).next_power_of_two().max(2048),
        _ => order.longest_frame.next_multiple_of(1024).max(2048),
    }
}

/// An mbuf's data room, with its headroom.
pub(super) fn buffer_len(order: &Order) -> usize {
    frame_room(order) + 128
}

/// The memory for so many mbufs, with their headers and what is lost at the ends of pages.
pub(super) fn pool_bytes(order: &Order, buffers: usize) -> usize {
    buffers * (buffer_len(order) + 1024) * 5 / 4
}

/// The environment's options, except for its lcores.
pub(super) fn eal(memory: &Memory) -> String {
    let pages = if memory.page_mib.is_some() {
        // It is all taken at once: the generator could not see memory that came after its link.
        let share = |node| if memory.nodes.contains(&node) { memory.mib } else { 0 }.to_string();
        let shares = Vec::from_iter((0..=memory.nodes.last().copied().unwrap_or(0)).map(share)).join(",");
        format!("--in-memory --socket-mem {shares}")
    } else {
        // Unless it sees `--legacy-mem`, OVS adds an option that needs huge pages.
        format!("--no-huge --legacy-mem --no-shconf -m {}", memory.mib)
    };
    format!("--no-pci --no-telemetry --iova-mode va --single-file-segments {pages}")
}

/// The virtual device for `port`.
fn device(order: &Order, port: usize) -> String {
    let (name, queues) = (interface(port), order.queues());
    match order.cabling {
        Cabling::VethPacket => {
            let ring = format!("framesz={},blocksz=65536,framecnt={RING_SLOTS}", frame_room(order));
            format!("net_af_packet{port},iface={name},qpairs={queues},{ring}")
        }
        Cabling::VethXdp => format!("net_af_xdp{port},iface={name},queue_count={queues}"),
        Cabling::Memif | Cabling::Own => memif(order, port),
    }
}

pub(super) fn memif(order: &Order, port: usize) -> String {
    let mac = order.routing().map(|routing| format!(",mac={}", routing.links[port].mac)).unwrap_or_default();
    // The driver takes only an absolute path.
    let socket = format!("socket=/proc/self/cwd/{SOCKET},socket-abstract=no");
    let mode = if SHIM.is_ok() { "zero-copy=yes".into() } else { format!("bsize={}", frame_room(order)) };
    format!("net_memif{port},role=client,id={port},{socket},{mode}{mac}")
}

/// The options of a program that is given its ports at the start, with an lcore on each of `cpus`.
pub(super) fn eal_with_ports(order: &Order, cpus: &[usize], memory: &Memory) -> String {
    let lcores = Vec::from_iter(cpus.iter().enumerate().map(|(lcore, cpu)| format!("{lcore}@{cpu}")));
    let ports = String::from_iter((0..order.ports).map(|port| format!(" --vdev {}", device(order, port))));
    format!("{} --lcores {}{ports}", eal(memory), lcores.join(","))
}

/// Has DPDK keep its run-time files in the site, where they disturb no other instance.
pub(super) fn command(program: &str, site: &Site) -> Result<Command, String> {
    let mut command = Command::new(program);
    command.current_dir(site.root()).env("RUNTIME_DIRECTORY", ".");
    if let Ok(shim) = &*SHIM {
        // By a link, since the loader splits a path at spaces.
        symlink(shim, site.path("shim.so"))
            .map_err(|error| format!("cannot link to {}: {error}", shim.display()))?;
        command.env("LD_PRELOAD", "/proc/self/cwd/shim.so");
    }
    Ok(command)
}

/// A launch of a [`command`], which says what it runs on.
pub(super) fn launch(order: &Order, site: Site, command: Command, ready: &str, memory: &Memory) -> Launch {
    let copying = SHIM.as_ref().err().filter(|_| order.cabling == Cabling::Memif);
    let links =
        order.socket_family().unwrap_or(if copying.is_some() { "copying memif" } else { "zero-copy memif" });
    let mut launch = Launch::new(order, site, command, ready, format!("{links}, {}", memory.pages()));
    let copying = copying.map(|why| format!("It ran on copying memif, not its best: {why}."));
    launch.handicaps.extend(copying.into_iter().chain(memory.handicap("")));
    launch
}
