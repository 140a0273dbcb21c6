//! Sets up a topology's nodes for a contest.

use std::{collections::HashMap, time::Duration};

use penstock_results::Cpus;
use penstock_stateful::Outcome;
use penstock_traffic::{FloodReport, Report, Trial};

use super::{
    link::{Alarm, Link},
    message::{Greeting, Part, Request, Started, VERSION},
};
use crate::{
    Bench, Contest,
    devices::{Failure, Running},
    source::{Sampler, Source},
    suite::{Node, Topology},
};

/// A generator and its devices, all at work.
pub(crate) struct Deployed {
    pub source: Box<dyn Source>,
    pub device: Running,
    pub configuration: String,
    pub cpus: Cpus,
}

struct Remote {
    link: Link,
    ports: usize,
    in_flight: u64,
}

impl Source for Remote {
    fn port_without_link(&mut self) -> Result<Option<String>, String> {
        let port;
        (port, self.in_flight) = self.link.ask(Request::Links)?;
        Ok(port)
    }

    fn in_flight(&self) -> u64 {
        self.in_flight
    }

    fn flood(&mut self, duration: Duration, sample: Sampler) -> Result<FloodReport, String> {
        let (report, samples): (_, Vec<Vec<Vec<u8>>>) = self.link.ask(Request::Flood(duration))?;
        for (port, frames) in samples.iter().enumerate().take(self.ports) {
            frames.iter().for_each(|frame| sample(port, frame));
        }
        Ok(report)
    }

    fn paced(&mut self, trial: Trial) -> Result<Report, String> {
        self.link.ask(Request::Paced(trial))
    }

    fn transact(&mut self, tps: f64, drain: Duration) -> Result<Outcome, String> {
        self.link.ask(Request::Transact(tps, drain))
    }

    fn settle(&mut self, quiet: Duration, patience: Duration) -> Result<bool, String> {
        self.link.ask(Request::Settle(quiet, patience))
    }
}

/// The CPUs of each node, the generator's first, and whether some have to be shared. The generator has its
/// worst core, and each device the best that are left on its machine.
fn seat(nodes: &[Greeting], workers: usize) -> Result<(Vec<Vec<usize>>, bool), String> {
    let generator = *nodes[0].cores.last().ok_or("the generator has no CPU")?;
    let mut taken = HashMap::from([(&nodes[0].machine, vec![generator])]);
    let (mut seats, mut is_shared) = (vec![vec![generator]], false);
    for Greeting { machine, cores, .. } in &nodes[1..] {
        let (taken, mut cpus) = (taken.entry(machine).or_default(), cores.clone());
        cpus.sort_by_key(|cpu| (taken.contains(cpu), *machine == nodes[0].machine && *cpu == generator));
        let cpus = cpus.get(..workers).ok_or_else(|| format!("a device has fewer than {workers} cores"))?;
        is_shared |= cpus.iter().any(|cpu| taken.contains(cpu));
        taken.extend(cpus);
        seats.push(cpus.into());
    }
    Ok((seats, is_shared))
}

/// Starts `device` on each of the nodes of `topology` that are for one, and then the generator.
pub(crate) fn deploy(
    bench: &Bench,
    contest: &Contest,
    topology: &Topology,
    device: &str,
) -> Result<Deployed, Failure> {
    let alarm = Alarm::default();
    let deployed = deploy_under(&alarm, bench, contest, topology, device);
    deployed.map_err(|reason| alarm.get().cloned().unwrap_or_else(|| reason.into()))
}

fn deploy_under(
    alarm: &Alarm,
    bench: &Bench,
    Contest { cell, .. }: &Contest,
    topology: &Topology,
    device: &str,
) -> Result<Deployed, String> {
    let nodes: Vec<(String, &Node)> = topology.nodes().collect();
    let (mut links, mut greetings, controller) = (Vec::new(), Vec::new(), fastrand::u64(..));
    for (name, node) in &nodes {
        let link = Link::open(name.clone(), node, &bench.penstock, alarm, &bench.stop)?;
        let greeting: Greeting = link.ask(Request::Hello(controller))?;
        if greeting.version != VERSION {
            return Err(format!("{name} has penstock {}, and this is {VERSION}", greeting.version));
        }
        links.push(link);
        greetings.push(greeting);
    }
    let (seats, is_shared) = seat(&greetings, cell.workers as usize)?;
    if is_shared && !bench.suite.oversubscribe {
        return Err(
            "nodes that are on one machine have too few cores between them; see --oversubscribe".into()
        );
    }
    let neighbours = |at: usize| {
        let greetings = &greetings;
        (0..nodes.len()).filter(move |&other| greetings[other].machine == greetings[at].machine)
    };
    let part = |at: usize| {
        // Control threads go where fewest would be disturbed, and beside the generator before a worker.
        let load = |cpu: &usize| neighbours(at).filter(|&other| seats[other].contains(cpu)).max();
        Part {
            workload: cell.workload.clone(),
            scale: cell.scale.unwrap_or(0),
            size: cell.size.clone().unwrap_or_default(),
            is_paired: topology.devices.len() > 1,
            ports: nodes[at].1.ports.iter().take(cell.ports as usize).cloned().collect(),
            cpus: seats[at].clone(),
            spare_cpu: greetings[at].cores.iter().copied().min_by_key(load).unwrap_or(seats[at][0]),
            shares_cpu: is_shared,
        }
    };
    links[0].ask::<()>(Request::Generate(part(0)))?;
    let (mut devices, mut configurations) = (Vec::new(), Vec::new());
    for (member, link) in links.drain(1..).enumerate() {
        let started: Started = link.ask(Request::Forward(part(member + 1), device.into(), member))?;
        configurations.push(format!("# On {}:\n{}", nodes[member + 1].0, started.configuration));
        devices.push(Running::on_node(link, started.setup, started.handicaps, bench));
    }
    let mut device = devices.remove(0);
    device.others = devices;
    device.hinders_generator = neighbours(0).skip(1).any(|other| seats[other].contains(&seats[0][0]));
    let others = seats[2..].concat();
    Ok(Deployed {
        source: Box::new(Remote { link: links.remove(0), ports: cell.ports as usize, in_flight: 0 }),
        device,
        configuration: configurations.join("\n"),
        cpus: Cpus {
            workers: seats[1].clone(),
            generator: Some(seats[0][0]),
            others,
            oversubscribed: is_shared,
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_on_one_machine_share_a_core_only_if_they_must_and_the_generators_last() {
        let seats = |machines: &str, cores: &[usize]| {
            let node =
                |name: char| Greeting { version: String::new(), machine: name.into(), cores: cores.into() };
            seat(&Vec::from_iter(machines.chars().map(node)), 1)
                .map(|(seats, is_shared)| (seats.concat(), is_shared))
        };
        assert_eq!(seats("abc", &[1, 0]), Ok((vec![0, 1, 1], false)));
        assert_eq!(seats("aaa", &[2, 1, 0]), Ok((vec![0, 2, 1], false)));
        assert_eq!(seats("aaa", &[1, 0]), Ok((vec![0, 1, 1], true)));
        assert_eq!(seats("aa", &[3]), Ok((vec![3, 3], true)));
    }
}
