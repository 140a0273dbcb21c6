use std::io;

use penstock_host::{CpuList, Topology, allowed_cpus, confine_thread};

/// The CPUs that the two busy threads run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Placement {
    pub device: usize,
    pub generator: usize,
    pub sharing: Sharing,
}

/// What the generator and the device have to share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// Each has a physical core.
    Nothing,
    /// They are hardware threads of one core.
    Core,
    /// They take turns on one CPU.
    Cpu,
}

impl Placement {
    /// The best pair among `allowed`: separate cores, on one memory node if it can be.
    pub fn choose(topology: &Topology, allowed: &CpuList) -> Option<Self> {
        let cores = topology.best_cores(allowed);
        let (&device, others) = cores.split_first()?;
        let near = others.iter().find(|&&cpu| topology.node(cpu) == topology.node(device));
        let (generator, sharing) = match (near.or(others.first()), allowed.iter().find(|&cpu| cpu != device))
        {
            (Some(&core), _) => (core, Sharing::Nothing),
            (None, Some(sibling)) => (sibling, Sharing::Core),
            (None, None) => (device, Sharing::Cpu),
        };
        Some(Self { device, generator, sharing })
    }
}

/// Keeps the calling thread on some CPUs until it is dropped.
pub(crate) struct Confined {
    before: CpuList,
}

impl Confined {
    pub fn to(cpus: &[usize]) -> io::Result<Self> {
        let before = allowed_cpus()?;
        confine_thread(&cpus.iter().copied().collect())?;
        Ok(Self { before })
    }
}

impl Drop for Confined {
    fn drop(&mut self) {
        // It fails only if all of those CPUs have since been taken away.
        let _ = confine_thread(&self.before);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn cores_are_shared_only_when_there_is_no_other_way() {
        // Four cores of two threads, with the even ones on node 0.
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}"));
            fs::create_dir_all(folder.join("topology")).unwrap();
            fs::create_dir_all(folder.join(format!("node{}", cpu % 2))).unwrap();
            fs::write(folder.join("topology/thread_siblings_list"), format!("{},{}", cpu % 4, cpu % 4 + 4))
                .unwrap();
        }
        let topology = Topology::under(root.path());
        for (allowed, sharing, is_one_node) in [
            ("0-7", Sharing::Nothing, true),
            ("2-3,7", Sharing::Nothing, false),
            ("3,7", Sharing::Core, true),
            ("2", Sharing::Cpu, true),
        ] {
            let allowed: CpuList = allowed.parse().unwrap();
            let chosen = Placement::choose(&topology, &allowed).unwrap();
            let Placement { device, generator, .. } = chosen;
            assert_eq!((device, chosen.sharing), (topology.best_cores(&allowed)[0], sharing));
            assert!(allowed.contains(generator), "{chosen:?}");
            assert_eq!(
                [device == generator, device % 4 == generator % 4, device % 2 == generator % 2],
                [sharing == Sharing::Cpu, sharing != Sharing::Nothing, is_one_node],
                "{chosen:?}"
            );
        }
    }
}
