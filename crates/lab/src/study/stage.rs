//! All that a contest of a study runs on, and the change from one condition to the next.

use std::{
    fs,
    sync::{Mutex, PoisonError},
    thread,
    time::Duration,
};

use penstock_host::Topology;
use penstock_results::Condition;

use super::{Room, cgroups::Ground, fittings::Fittings, room::Need, seats::Seat};
use crate::{
    Bench, Contest,
    devices::{Helper, Home, Launcher, ask},
    run::Placement,
};

/// For the scheduler to spread the neighbour out. It also keeps a real-time generator from being throttled.
pub const SETTLING: Duration = Duration::from_millis(30);

pub struct Stage {
    /// As it was planned, but on the cores that were granted.
    pub placement: Placement,
    pub is_in_containers: bool,
    pub has_real_time: bool,
    is_crowded: bool,
    /// The condition whose neighbour runs, if one does.
    noise: Mutex<Option<Condition>>,
    fittings: Fittings,
}

/// Puts the calling thread, and those that it starts, before every ordinary one.
fn go_real_time() -> bool {
    let thread = fs::read_link("/proc/thread-self").unwrap_or_default();
    ask("chrt", &["--fifo", "--pid", "1", &thread.file_name().unwrap_or_default().to_string_lossy()]).0
}

impl Stage {
    pub fn set(
        bench: &Bench,
        penstock: &Launcher,
        contest: &Contest,
        planned: &Placement,
        room: &Room,
    ) -> Result<Self, String> {
        let fittings = match (!room.is_pooled).then(|| Ground::new(&room.arena)) {
            _ if let Some(pods) = &planned.pods => super::in_pods::fittings(bench, contest, room, pods)?,
            None => Fittings::pooled(bench, penstock, contest, room)?,
            Some(Ok(ground)) => Fittings::private(bench, penstock, contest, room, ground)?,
            Some(Err(why)) => Fittings::by_affinity(bench, contest, room, &why)?,
        };
        let workers_on =
            |seat: &Seat| Need::workers_on(contest.cell.smt, &seat.isolated.cpus, &Topology::local());
        let is_crowded = room.is_crowded && !fittings.neighbours.is_empty();
        Ok(Self {
            placement: Placement {
                workers: fittings.seats.iter().flat_map(workers_on).collect(),
                ..planned.clone()
            },
            is_in_containers: contest.cell.container == Some(true),
            has_real_time: is_crowded && ask("chrt", &["--fifo", "1", "true"]).0,
            is_crowded,
            noise: Mutex::new(None),
            fittings,
        })
    }

    pub fn seats(&self) -> usize {
        self.fittings.seats.len()
    }

    pub fn home(&self, seat: usize, condition: Condition) -> &Home {
        let seat = &self.fittings.seats[seat];
        if condition.is_isolated() { &seat.isolated } else { &seat.shared }
    }

    /// Lets the neighbour of `condition` run, if it has one, and no other.
    pub fn bring_about(&self, bench: &Bench, condition: Condition) -> Result<(), String> {
        let of =
            |wanted| self.fittings.neighbours.iter().find(|(it, _)| Some(*it) == wanted).map(|(_, it)| it);
        let mut noise = self.noise.lock().unwrap_or_else(PoisonError::into_inner);
        if *noise != Some(condition) {
            of(noise.replace(condition)).map_or(Ok(()), |neighbour| neighbour.suspend(bench))?;
            of(*noise).inspect(|neighbour| neighbour.resume());
            thread::sleep(SETTLING);
        }
        of(*noise).into_iter().chain(&self.fittings.holders).try_for_each(Helper::check)
    }

    /// Has the calling thread, which must soon end, go before a neighbour that may come on to its CPU.
    pub fn favour_generator(&self) {
        if self.has_real_time {
            go_real_time();
        }
    }

    /// How it isolates, for a row's setup.
    pub fn setup(&self) -> String {
        let priority = if self.has_real_time { ", real-time generator" } else { "" };
        format!("{}{priority}", self.fittings.means)
    }

    pub fn caveats(&self, condition: Condition) -> Vec<String> {
        let of_means =
            self.fittings.caveat.clone().filter(|(is_isolated, _)| *is_isolated == condition.is_isolated());
        let is_exposed = self.is_crowded && !self.has_real_time && condition.is_noisy();
        let exposed = "The neighbour could take the generator's core, as the generator could get no real-time priority.";
        of_means.map(|(_, caveat)| caveat).into_iter().chain(is_exposed.then(|| exposed.into())).collect()
    }
}
