use std::{fs, path::PathBuf};

use crate::CpuList;

/// How CPUs share cores and memory nodes. Where sysfs is silent, each CPU is a core of its own.
#[derive(Clone, Debug)]
pub struct Topology {
    root: PathBuf,
}

impl Topology {
    /// This machine.
    pub fn local() -> Self {
        Self::under("/")
    }

    /// The machine whose `sys` lies under `root`.
    pub fn under(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The hardware threads of the physical core that `cpu` belongs to.
    pub fn siblings(&self, cpu: usize) -> CpuList {
        let listed = self.list(&format!("cpu{cpu}/topology/thread_siblings_list"));
        listed.iter().chain([cpu]).collect()
    }

    /// The memory node nearest to `cpu`.
    pub fn node(&self, cpu: usize) -> Option<usize> {
        let entries = fs::read_dir(self.path(&format!("cpu{cpu}"))).ok()?;
        entries.flatten().find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    }

    /// One CPU from each physical core in `allowed`, best for a busy loop first: isolated CPUs,
    /// and CPU 0's core last, since housekeeping gathers there.
    pub fn best_cores(&self, allowed: &CpuList) -> Vec<usize> {
        let isolated = self.list("isolated");
        let mut cpus: Vec<usize> = allowed.iter().collect();
        cpus.sort_by_key(|&cpu| (!isolated.contains(cpu), self.siblings(cpu).contains(0)));
        let mut taken = Vec::new();
        for cpu in cpus {
            if !self.siblings(cpu).iter().any(|sibling| taken.contains(&sibling)) {
                taken.push(cpu);
            }
        }
        taken
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join("sys/devices/system/cpu").join(name)
    }

    fn list(&self, name: &str) -> CpuList {
        let text = fs::read_to_string(self.path(name)).unwrap_or_default();
        text.parse().unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four cores of two threads on two nodes, with CPUs 1 and 5 isolated.
    fn machine(root: &std::path::Path) -> Topology {
        let topology = Topology::under(root);
        for cpu in 0..8 {
            let folder = topology.path(&format!("cpu{cpu}"));
            fs::create_dir_all(folder.join("topology")).unwrap();
            fs::create_dir_all(folder.join(format!("node{}", cpu % 4 / 2))).unwrap();
            let siblings = format!("{},{}\n", cpu % 4, cpu % 4 + 4);
            fs::write(folder.join("topology/thread_siblings_list"), siblings).unwrap();
        }
        fs::write(topology.path("isolated"), "1,5\n").unwrap();
        topology
    }

    #[test]
    fn best_cores_are_distinct_allowed_and_isolated_first() {
        let root = tempfile::tempdir().unwrap();
        let topology = machine(root.path());
        assert_eq!(topology.best_cores(&(0..8).collect()), [1, 2, 3, 0]);
        assert_eq!(topology.best_cores(&"2,4,6".parse().unwrap()), [2, 4]);
        assert_eq!((topology.node(1), topology.node(6), topology.node(9)), (Some(0), Some(1), None));
    }

    #[test]
    fn without_sysfs_every_cpu_is_a_core() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(Topology::under(root.path()).best_cores(&(0..2).collect()), [1, 0]);
    }
}
