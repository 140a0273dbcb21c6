//! How a study divides the machine among its instances, their generators and the neighbour.

use penstock_host::CpuList;

use crate::run::{Cpus, Placement, Sharing};

/// What a contest asks for. A seat is the cores of an instance, or of one end of one.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    pub seats: usize,
    pub cores_each: usize,
    /// Whether two threads of each core are used.
    pub smt: bool,
    pub generators: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Room {
    /// The whole cores of each seat.
    pub seats: Vec<CpuList>,
    /// Whether they are in the machine's own dataplane pool.
    pub is_pooled: bool,
    pub generators: Vec<usize>,
    /// The CPUs that the neighbour asks for, the seats' among them.
    pub arena: CpuList,
    /// How many busy processes it has: one for each CPU there that is not a generator's.
    pub neighbours: usize,
    /// Whether the arena includes the generators' cores, for want of any other beside the seats.
    pub is_crowded: bool,
}

impl Need {
    /// The CPUs that work on the cores of a `seat`.
    pub fn workers_on(smt: bool, seat: &CpuList, cpus: &penstock_host::Topology) -> Vec<usize> {
        let threads = |core: CpuList| Vec::from_iter(core.iter().take(if smt { 2 } else { 1 }));
        cpus.cores(seat).into_iter().flat_map(threads).collect()
    }

    /// Seats come from the `free` cores of the machine's pool, if it has one. An error says what it lacks.
    pub fn place(self, cpus: &Cpus, free: Option<&CpuList>) -> Result<Placement, String> {
        let (topology, source) = (&cpus.topology, free.unwrap_or(&cpus.allowed));
        let whole = |cores: &[usize], among: &CpuList| {
            cores.iter().fold(CpuList::default(), |all, &cpu| all.with(&topology.siblings(cpu).among(among)))
        };
        let mut cores = cpus.ranked(source);
        let (there_are, wanted, besides) =
            (cores.len(), self.seats * self.cores_each, self.generators.max(1));
        cores.retain(|&core| !self.smt || whole(&[core], source).len() > 1);
        if self.smt && cores.is_empty() {
            return Err("no core has two hardware threads".into());
        }
        cores.truncate(wanted);
        let taken = whole(&cores, source);
        let rest = cpus.allowed.without(free.unwrap_or(&taken));
        let others = cpus.ranked(&rest);
        if cores.len() < wanted || others.len() < besides {
            let whom = if self.generators > 0 { "for generators" } else { "for the neighbour" };
            return Err(match free {
                None => format!(
                    "it needs {} cores, {besides} of them {whom}, and there are {there_are}",
                    wanted + besides
                ),
                Some(_) => format!(
                    "it needs {wanted} of the dataplane pool's free cores and {besides} more {whom}, and there are {there_are} and {}",
                    others.len()
                ),
            });
        }
        let generators = others[..self.generators].to_vec();
        let spare = rest.without(&whole(&generators, &rest));
        // The scheduler spreads nothing over the CPUs of `isolcpus`.
        let spare = spare.without(&topology.isolated());
        let seats = Vec::from_iter(cores.chunks(self.cores_each).map(|cores| whole(cores, source)));
        let workers = seats.iter().flat_map(|seat| Self::workers_on(self.smt, seat, topology)).collect();
        let room = Room {
            seats,
            is_pooled: free.is_some(),
            generators,
            arena: taken.with(if spare.is_empty() { &rest } else { &spare }),
            neighbours: taken.len() + spare.len(),
            is_crowded: spare.is_empty() && self.generators > 0,
        };
        let (generator, sharing) = (others[0], Sharing::Nothing);
        Ok(Placement { room: Some(room), ..Placement::new(workers, generator, generator, sharing) })
    }
}

#[cfg(test)]
mod tests {
    use penstock_host::{Topology, files};

    use super::*;

    /// On four cores of two threads: the seats, generators, arena, neighbours, and whether it is crowded.
    fn place(allowed: &str, free: Option<&str>, seats: usize, generators: usize) -> Result<String, String> {
        let root = tempfile::tempdir().unwrap();
        for cpu in 0..8 {
            let folder = root.path().join(format!("sys/devices/system/cpu/cpu{cpu}"));
            files::make(
                folder,
                &[("topology/thread_siblings_list", &format!("{},{}", cpu % 4, cpu % 4 + 4))],
            );
        }
        let cpus = Cpus { topology: Topology::under(root.path()), allowed: allowed.parse().unwrap() };
        let free = free.map(|free| free.parse().unwrap());
        let need = Need { seats, cores_each: 1, smt: false, generators };
        let Room { seats, generators, arena, neighbours, is_crowded, .. } =
            need.place(&cpus, free.as_ref())?.room.unwrap();
        let seats = Vec::from_iter(seats.iter().map(CpuList::to_string)).join(" ");
        Ok(format!("{seats} {generators:?} {arena} {neighbours} {is_crowded}"))
    }

    #[test]
    fn the_neighbour_is_kept_off_a_generator_unless_it_has_nowhere_else_to_go() {
        assert_eq!(place("0-7", None, 1, 1).unwrap(), "1,5 [2] 0-1,3-5,7 6 false");
        assert_eq!(place("0-7", None, 2, 2).unwrap(), "1,5 2,6 [3, 0] 0-7 4 true");
        assert_eq!(place("0-1", None, 1, 1).unwrap(), "1 [0] 0-1 1 true");
        assert_eq!(place("0-1", None, 1, 0).unwrap(), "1 [] 0-1 2 false");
        assert_eq!(place("0-1", Some("2-3"), 1, 1).unwrap(), "2 [1] 0,2 2 false");
    }

    #[test]
    fn too_few_cores_are_counted() {
        assert_eq!(
            place("0-7", None, 4, 4).unwrap_err(),
            "it needs 8 cores, 4 of them for generators, and there are 4"
        );
        assert!(place("0,4", None, 1, 0).unwrap_err().contains("1 of them for the neighbour"));
        assert!(place("0-1", Some(""), 1, 1).unwrap_err().ends_with("there are 0 and 2"));
    }
}
