//! A study whose seats and neighbour are pods, which the kubelet has set apart.

use std::process::Command;

use super::{Room, fittings::Fittings, seats::Seat};
use crate::{
    Bench, Contest,
    devices::{Helper, Home},
    pods::Pods,
};

pub fn fittings(bench: &Bench, contest: &Contest, room: &Room, pods: &Pods) -> Result<Fittings, String> {
    let mut it = Fittings::default();
    for (home, granted) in pods.homes.iter().zip(&pods.granted) {
        it.seats
            .push(Seat { shared: Home { cpus: granted.clone(), ..home.clone() }, isolated: home.clone() });
    }
    it.means = "in a pod, on the kubelet's CPUs";
    let caveat = "The kubelet did not keep other pods off its CPUs, so it was not isolated.";
    it.caveat = (!pods.are_apart).then(|| (true, caveat.into()));
    let noisy = contest.conditions.iter().find(|condition| condition.is_noisy());
    if let Some((&condition, home)) = noisy.zip(pods.neighbour.as_ref()) {
        let mut stress = Command::new("stress-ng");
        stress.args(["--cpu", &room.neighbours.to_string(), "--cpu-load", "50", "--timeout", "0"]);
        let neighbour = Helper::start("stress-ng", |site| home.wrap(&stress, None, site))?;
        // Besides the busy ones, there are the stand-in and a parent that only waits.
        neighbour.wait_to("begin", bench, || neighbour.processes().len() >= room.neighbours + 2)?;
        neighbour.suspend(bench)?;
        it.neighbours.push((condition, neighbour));
    }
    Ok(it)
}
