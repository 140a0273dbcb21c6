//! The pages that a peer's buffers and tables are put on.

use std::{collections::BTreeSet, fs, path::Path};

use penstock_host::Topology;
use rustix::{
    process::{Resource, getrlimit},
    thread::CapabilitySet,
};

use super::{Order, veth::is_privileged};

pub(super) const MIB: usize = 1 << 20;

/// What a peer needs, and where it can be had. The host's settings are only read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Memory {
    /// On each of `nodes`.
    pub mib: usize,
    pub nodes: BTreeSet<usize>,
    /// The size of the reserved pages that there are enough of.
    pub page_mib: Option<usize>,
}

impl Memory {
    /// Room for `parts` of so many bytes, each of which takes whole pages.
    pub fn of(order: &Order, parts: &[usize]) -> Self {
        let topology = Topology::local();
        let nodes = order.all_cpus().iter().map(|cpu| topology.node(cpu).unwrap_or(0)).collect();
        Self::under(Path::new("/sys"), nodes, parts)
    }

    fn under(sys: &Path, nodes: BTreeSet<usize>, parts: &[usize]) -> Self {
        let pages = |page_mib: usize| parts.iter().map(|bytes| bytes.div_ceil(page_mib * MIB)).sum::<usize>();
        let count = |folder: &str, page_mib: usize, file: &str| {
            let path =
                sys.join(format!("{folder}/hugepages/hugepages-{}kB/{file}_hugepages", page_mib << 10));
            fs::read_to_string(path).ok()?.trim().parse::<usize>().ok()
        };
        let suffices = |&page_mib: &usize| {
            let [free, promised] =
                ["free", "resv"].map(|file| count("kernel/mm", page_mib, file).unwrap_or(0));
            let on_node = |node| count(&format!("devices/system/node/node{node}"), page_mib, "free");
            free >= promised + nodes.len() * pages(page_mib)
                && nodes.iter().filter_map(on_node).all(|free| free >= pages(page_mib))
        };
        // The larger first, as DPDK takes them.
        let page_mib = [1024, 2].into_iter().find(suffices);
        let unit = page_mib.unwrap_or(2);
        Self { mib: pages(unit) * unit, nodes, page_mib }
    }

    /// For a peer that locks its huge pages, which an ordinary user's limit may not allow.
    pub fn locked(self) -> Self {
        let is_exempt = is_privileged(CapabilitySet::IPC_LOCK);
        let fits = getrlimit(Resource::Memlock)
            .current
            .is_none_or(|limit| limit >= (self.mib * self.nodes.len() * MIB) as u64);
        Self { page_mib: self.page_mib.filter(|_| is_exempt || fits), ..self }
    }

    /// Why the peer does not fit, if it needs `other_bytes` of ordinary memory as well.
    pub fn shortage(&self, other_bytes: usize) -> Option<String> {
        Self::lack(other_bytes / MIB + if self.page_mib.is_some() { 0 } else { self.mib })
    }

    /// Why the machine cannot give so many MiB of ordinary memory.
    pub fn lack(needed: usize) -> Option<String> {
        let info = fs::read_to_string("/proc/meminfo").ok()?;
        let available =
            info.split_once("MemAvailable:")?.1.split_whitespace().next()?.parse::<usize>().ok()? >> 10;
        (needed > available)
            .then(|| format!("it needs {needed} MiB of memory, and {available} MiB are available"))
    }

    /// Its kind, for a device's setup.
    pub fn pages(&self) -> &'static str {
        match self.page_mib {
            Some(2) => "reserved 2 MiB pages",
            Some(_) => "reserved 1 GiB pages",
            None => "small pages",
        }
    }

    /// What it lacks, if it is on small pages. `also` is what else huge ones would need.
    pub fn handicap(&self, also: &str) -> Option<String> {
        let mib = self.mib * self.nodes.len();
        self.page_mib
            .is_none()
            .then(|| format!("It ran on small pages, and its best needs {mib} MiB of free huge pages{also}."))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn huge_pages_are_used_only_if_enough_are_free_on_each_node() {
        let sys = tempfile::tempdir().unwrap();
        let choose = |nodes: &[usize]| {
            let memory = Memory::under(sys.path(), nodes.iter().copied().collect(), &[99 * MIB, MIB]);
            assert_eq!(memory.handicap("").is_some(), memory.page_mib.is_none());
            (memory.page_mib, memory.mib)
        };
        let set = |folder: &str, kib: usize, file: &str, count: usize| {
            let folder = sys.path().join(format!("{folder}/hugepages/hugepages-{kib}kB"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join(format!("{file}_hugepages")), format!("{count}\n")).unwrap();
        };
        assert_eq!(choose(&[0]), (None, 102));
        set("kernel/mm", 2048, "free", 200);
        set("devices/system/node/node1", 2048, "free", 50);
        assert_eq!([choose(&[0]), choose(&[0, 1])], [(Some(2), 102), (None, 102)]);
        set("kernel/mm", 2048, "resv", 150);
        assert_eq!(choose(&[0]), (None, 102));
        set("kernel/mm", 1 << 20, "free", 2);
        assert_eq!(choose(&[0]), (Some(1024), 2048));
    }

    #[test]
    fn more_than_the_machine_has_is_refused() {
        let memory = |mib| Memory { mib, nodes: [0].into(), page_mib: None };
        assert_eq!(memory(1).shortage(0), None);
        assert!(memory(1 << 40).shortage(0).is_some() && memory(1).shortage(1 << 60).is_some());
    }
}
