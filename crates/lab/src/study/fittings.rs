//! The three ways to set a study's seats apart from its neighbour.

use std::iter;

use penstock_host::CpuList;
use penstock_platform::{
    default_state,
    pools::{Layout, Pools},
};
use penstock_results::Condition;

use super::{
    Room,
    cgroups::Ground,
    neighbour,
    seats::{Seat, hold},
};
use crate::{
    Bench, Contest,
    devices::{Helper, Home, Launcher},
    site::Site,
};

/// In the order that they must go.
#[derive(Default)]
pub struct Fittings {
    pub seats: Vec<Seat>,
    /// Each noisy condition has its own, which is suspended outside its turns.
    pub neighbours: Vec<(Condition, Helper)>,
    pub holders: Vec<Helper>,
    _ground: Option<(Ground, Site)>,
    pub means: &'static str,
    /// With whether each is of the isolated conditions or of the others.
    pub caveat: Option<(bool, String)>,
}

fn taken(seats: &[CpuList]) -> CpuList {
    seats.iter().fold(CpuList::default(), |all, seat| all.with(seat))
}

impl Fittings {
    fn invite(
        &mut self,
        bench: &Bench,
        contest: &Contest,
        condition: Condition,
        homes: &[Home],
    ) -> Result<(), String> {
        if contest.conditions.contains(&condition) {
            self.neighbours.push((condition, neighbour::start(bench, homes)?));
        }
        Ok(())
    }

    /// Pools of the study's own, in `ground`.
    pub fn private(
        bench: &Bench,
        penstock: &Launcher,
        contest: &Contest,
        room: &Room,
        ground: Ground,
    ) -> Result<Self, String> {
        let (host, pools, site) = (ground.add("host")?, ground.add("pools")?, Site::new()?);
        let (state, home) =
            (site.path("state"), |path| Home { door: None, cgroup: Some(path), cpus: room.arena.clone() });
        let containers = (0..room.seats.len()).map(|seat| match contest.cell.container {
            Some(true) => ground.add(&format!("container-{seat}")).map(|group| home(group.path)),
            _ => Ok(home(host.path.clone())),
        });
        let shared = containers.collect::<Result<Vec<_>, _>>()?;
        let mut it =
            Self { _ground: Some((ground, site)), means: "isolated by pools of its own", ..Self::default() };
        // Both ask for every CPU. It is the making of the pools that takes some from the second.
        it.invite(bench, contest, Condition::SharedNoisy, &vec![home(host.path); room.neighbours])?;
        it.invite(
            bench,
            contest,
            Condition::IsolatedNoisy,
            &vec![home(pools.path.clone()); room.neighbours],
        )?;
        let layout = Layout { dataplane: taken(&room.seats), within: Some(pools.path), ..Layout::default() };
        Pools::at(&state).init(&layout, false).map_err(|error| format!("cannot make pools: {error}"))?;
        for (like, shared) in room.seats.iter().zip(shared) {
            let (holder, isolated) = hold(bench, penstock, &state, like)?;
            it.holders.push(holder);
            it.seats.push(Seat { shared, isolated });
        }
        Ok(it)
    }

    /// The machine's pools. Nothing can be on both sides of their edge, so the neighbour is let in.
    pub fn pooled(
        bench: &Bench,
        penstock: &Launcher,
        contest: &Contest,
        room: &Room,
    ) -> Result<Self, String> {
        let caveat =
            "The machine has pools, so its cores were isolated from all but the neighbour even here.";
        let mut it = Self {
            means: "isolated by the machine's pools",
            caveat: Some((false, caveat.into())),
            ..Self::default()
        };
        for like in &room.seats {
            let (holder, home) = hold(bench, penstock, &default_state(), like)?;
            it.holders.push(holder);
            it.seats.push(Seat { shared: home.clone(), isolated: home });
        }
        let outside = Home { door: None, cgroup: None, cpus: room.arena.without(&taken(&room.seats)) };
        let inside = it.seats.iter().flat_map(|seat| vec![seat.shared.clone(); seat.shared.cpus.len()]);
        let everywhere = Vec::from_iter(inside.chain(iter::repeat(outside.clone())).take(room.neighbours));
        it.invite(bench, contest, Condition::SharedNoisy, &everywhere)?;
        it.invite(bench, contest, Condition::IsolatedNoisy, &vec![outside; room.neighbours])?;
        Ok(it)
    }

    /// CPU masks alone, since there can be no cpusets for the reason `why`.
    pub fn by_affinity(bench: &Bench, contest: &Contest, room: &Room, why: &str) -> Result<Self, String> {
        let home = |cpus: &CpuList| Home { door: None, cgroup: None, cpus: cpus.clone() };
        let seats = room.seats.iter().map(|seat| Seat { shared: home(&room.arena), isolated: home(seat) });
        let caveat =
            Some((true, format!("It had no cpuset, and only a CPU mask kept the neighbour off: {why}.")));
        let mut it =
            Self { seats: seats.collect(), means: "isolated by CPU masks alone", caveat, ..Self::default() };
        it.invite(bench, contest, Condition::SharedNoisy, &vec![home(&room.arena); room.neighbours])?;
        let outside = home(&room.arena.without(&taken(&room.seats)));
        it.invite(bench, contest, Condition::IsolatedNoisy, &vec![outside; room.neighbours])?;
        Ok(it)
    }
}
