//! Puts a study's devices, functions and neighbour on the CPUs that the kubelet gave their pods.

use std::{
    os::unix::net::UnixStream,
    path::Path,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use penstock_host::{CpuList, cpus_of_task};
use rustix::net::sockopt::socket_peercred;

use super::{Door, Tenant, piece::tenants};
use crate::{
    Bench, Cabling, Contest, Cpus, Sharing,
    devices::{Home, Image, need, obstacle},
    run::Placement,
    study::Room,
    workloads::{Genre, Role},
};

/// The kubelet takes newly granted CPUs from running containers every 10 s.
const RECONCILING: Duration = Duration::from_secs(15);
const STARTING: Duration = Duration::from_secs(60);
const POLL_GAP: Duration = Duration::from_millis(50);

/// The pods beside the one that measures.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pods {
    /// Each device's or function's, with the cores that it works on.
    pub homes: Vec<Home>,
    /// All the CPUs of each of those.
    pub granted: Vec<CpuList>,
    pub neighbour: Option<Home>,
    /// Whether those that asked for CPUs of their own have them.
    pub are_apart: bool,
}

impl Bench {
    /// Moves what a [`Piece`](super::Piece) has pods for into them. They share `folder` with this one.
    pub fn move_into_pods(&mut self, folder: &Path, cpus: &Cpus) -> Result<(), String> {
        let [contest] = &self.contests[..] else { return Err("a pod measures one cell".into()) };
        let tenants = tenants(contest, self.suite.oversubscribe);
        if tenants.is_empty() {
            return Ok(());
        }
        let door = |tenant| Door {
            penstock: self.penstock.program.clone(),
            socket: Door::socket_of(folder, tenant),
        };
        let doors = Vec::from_iter((0..tenants.len()).map(door));
        let hosts = doors.iter().map(|door| self.host_at(door)).collect::<Result<Vec<_>, _>>()?;
        let (granted, are_apart) = self.grants(&hosts, &tenants, &cpus.allowed)?;
        let pods = tenants.into_iter().zip(doors).zip(granted);
        let pods = pods.map(|((tenant, door), cpus)| (tenant, Home { cgroup: None, cpus, door: Some(door) }));
        let seat = || seat(contest, pods.collect(), are_apart, cpus, self.suite.oversubscribe);
        self.contests[0].placement = lack(contest).and_then(|()| seat());
        Ok(())
    }

    /// The id of the process that listens there.
    fn host_at(&self, door: &Door) -> Result<u32, String> {
        let start = Instant::now();
        loop {
            match UnixStream::connect(&door.socket).and_then(|stream| Ok(socket_peercred(&stream)?)) {
                Ok(peer) => return Ok(peer.pid.as_raw_nonzero().get() as u32),
                Err(error) if start.elapsed() > STARTING || self.stop.load(Relaxed) => {
                    return Err(format!("cannot reach the pod at {}: {error}", door.socket.display()));
                }
                Err(_) => thread::sleep(POLL_GAP),
            }
        }
    }

    /// The CPUs of each pod once the kubelet has settled them, and whether it set apart all that asked.
    fn grants(
        &self,
        hosts: &[u32],
        tenants: &[Tenant],
        ours: &CpuList,
    ) -> Result<(Vec<CpuList>, bool), String> {
        let start = Instant::now();
        loop {
            let granted = hosts.iter().map(|&host| cpus_of_task(host)).collect::<Result<Vec<_>, _>>();
            let granted = granted.map_err(|error| format!("cannot read another pod's CPUs: {error}"))?;
            let is_apart = |(at, cpus): (usize, &CpuList)| {
                let is_alone =
                    || granted.iter().enumerate().all(|(other, its)| other == at || !its.meets(cpus));
                !cpus.meets(ours)
                    && (!matches!(tenants[at], Tenant::Isolated(_) | Tenant::Function) || is_alone())
            };
            let are_apart = granted.iter().enumerate().all(is_apart);
            // Without the static policy, every pod has every CPU for good.
            let is_final = are_apart || granted.iter().all(|cpus| cpus == ours);
            if is_final || start.elapsed() > RECONCILING || self.stop.load(Relaxed) {
                return Ok((granted, are_apart));
            }
            thread::sleep(POLL_GAP);
        }
    }
}

/// Fails with what the image or the node lacks for `contest`, but for cores.
fn lack(contest: &Contest) -> Result<(), String> {
    if contest.conditions.iter().any(|condition| condition.is_noisy()) {
        need("stress-ng", "stress-ng")?;
    }
    let refusal = match (&contest.work, &contest.sockets) {
        (Some(work), _) if contest.conditions.is_empty() && work.cabling != Cabling::Memif => {
            Some("the lab joins several data planes only by memif".into())
        }
        (Some(work), _) if work.workload.genre() == Genre::Services(Role::VirtualMachine) => {
            Image::find().err()
        }
        (Some(work), _) => {
            work.workload.refusal(&work.shape, work.arrangement).or_else(|| obstacle(work.cabling))
        }
        // It has no size if the plan found fault with that, or with its ports.
        (_, Some(sockets)) if sockets.bytes == 0 => contest.placement.clone().err(),
        _ => need("qperf", "qperf").err().or_else(|| obstacle(Cabling::VethPacket)),
    };
    refusal.map_or(Ok(()), Err)
}

fn seat(
    Contest { cell, conditions, sockets, .. }: &Contest,
    tenants: Vec<(Tenant, Home)>,
    are_apart: bool,
    ours: &Cpus,
    oversubscribe: bool,
) -> Result<Placement, String> {
    let (mut placement, generators) = if conditions.is_empty() {
        let placement = ours.place(cell.workers as usize, cell.smt, oversubscribe)?;
        (placement.clone(), vec![placement.generator])
    } else {
        let (cores, count) =
            (ours.ranked(&ours.allowed), if sockets.is_some() { 0 } else { cell.instances.unwrap_or(1) });
        let too_few = || format!("it needs {count} cores for generators, and its pod has {}", cores.len());
        let first = cores.len().checked_sub(count.max(1) as usize).ok_or_else(too_few)?;
        let placement = Placement::new(Vec::new(), cores[first], cores[first], Sharing::Nothing);
        (placement, cores[first..][..count as usize].to_vec())
    };
    let (mut pods, mut busy) = (Pods { are_apart, ..Pods::default() }, placement.workers.clone());
    for (tenant, home) in tenants {
        let count = match tenant {
            Tenant::Isolated(cores) | Tenant::Shared(cores) => cores as usize,
            Tenant::Function | Tenant::CrowdedFunction => 1,
            Tenant::Neighbour => {
                pods.neighbour = Some(home);
                continue;
            }
        };
        let mut cores = ours.ranked(&home.cpus);
        cores.sort_by_key(|core| (generators.contains(core), busy.iter().filter(|&cpu| cpu == core).count()));
        let too_few = || format!("it needs {count} cores in a pod that has {}", cores.len());
        let cores = cores.get(..count).ok_or_else(too_few)?;
        placement.is_oversubscribed |=
            cores.iter().any(|core| busy.contains(core) || generators.contains(core));
        busy.extend(cores);
        let whole =
            cores.iter().fold(CpuList::default(), |all, &core| all.with(&ours.topology.siblings(core)));
        let cpus = whole.among(&home.cpus).with(&cores.iter().copied().collect());
        if cell.smt && !conditions.is_empty() && cpus.len() < 2 * count {
            return Err("its pod has no core with two hardware threads".into());
        }
        pods.granted.push(home.cpus.clone());
        pods.homes.push(Home { cpus, ..home });
    }
    if placement.is_oversubscribed && !oversubscribe {
        return Err("its pods have too few cores between them; see --oversubscribe".into());
    } else if conditions.is_empty() {
        placement.others = busy.split_off(placement.workers.len());
    } else {
        let seats = pods.homes.iter().map(|home| home.cpus.clone()).collect();
        let arena = pods.neighbour.as_ref().map(|home| home.cpus.clone()).unwrap_or_default();
        let neighbours = arena.without(&generators.iter().copied().collect()).len().max(1);
        placement.room =
            Some(Room { seats, is_pooled: true, generators, arena, neighbours, is_crowded: false });
    }
    Ok(Placement { pods: Some(pods), ..placement })
}
