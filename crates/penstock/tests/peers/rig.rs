//! Gives a device a job, and checks the frames that it forwards.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use ipnet::IpNet;
use penstock_lab::{
    Cabling,
    devices::{Device, Launcher, Liberties, Order, Running, built_in},
    job::{Job, Link, Route, Routing},
};
use penstock_packet::{Mac, ipv4};
use penstock_traffic::{Endpoint, Family, Flood, Flows, Generator, Prebuilt, SizeSpec, Traffic, Vary};

use crate::common::PATIENCE;

pub const FLOWS: u32 = 300;

pub fn named(name: &str) -> Box<dyn Device> {
    built_in(name, &Launcher { program: env!("CARGO_BIN_EXE_penstock").into(), arguments: Vec::new() })
        .unwrap()
}

/// Station 0 on a link is the router, and 1 and 2 are its next hops.
fn station(family: Family, port: usize, station: u8) -> (IpAddr, Mac) {
    let ip = match family {
        Family::Ipv4 => Ipv4Addr::new(198, 18, port as u8, station + 1).into(),
        Family::Ipv6 => {
            Ipv6Addr::new(0x2001, 0xdb8, 0xff, port as u16, 0, 0, 0, u16::from(station) + 1).into()
        }
    };
    (ip, Mac([2, 0, 0, 0, port as u8, station + 1]))
}

/// A router with `hosts` routes behind each port. An address's last bit picks its next hop.
pub fn router(family: Family, ports: usize, hosts: u32) -> Job {
    let link = |port| {
        let (ip, mac) = station(family, port, 0);
        let address = IpNet::new(ip, if ip.is_ipv4() { 24 } else { 64 }).unwrap();
        Link { mac, address, neighbors: vec![station(family, port, 1), station(family, port, 2)] }
    };
    let route = |port, host: u32| {
        let (ip, last): (IpAddr, _) = match Endpoint::for_port(port, family).ip {
            IpAddr::V4(ip) => (Ipv4Addr::from(ip.to_bits() + host).into(), ip.octets()[3]),
            IpAddr::V6(ip) => (Ipv6Addr::from(ip.to_bits() + u128::from(host)).into(), ip.octets()[15]),
        };
        Route { prefix: ip.into(), port: port as u8, neighbor: (last ^ host as u8) & 1 }
    };
    let routes = (0..ports).flat_map(|port| (0..hosts).map(move |host| route(port, host))).collect();
    Job::Router(Routing { family, links: (0..ports).map(link).collect(), routes })
}

/// An order for one worker, which has a CPU of its own if there are two.
pub fn order(job: &Job, ports: usize, longest_frame: usize) -> Order<'_> {
    let cpus = Vec::from_iter(penstock_host::allowed_cpus().unwrap().iter()).leak();
    Order {
        job,
        ports,
        cabling: Cabling::Memif,
        workers: &cpus[cpus.len() - 1..],
        spare_cpu: cpus[0],
        longest_frame,
        instance: 0,
        wiring: None,
    }
}

fn forwarded(job: &Job, port: usize, frame: &[u8]) -> Vec<u8> {
    let mut frame = frame.to_vec();
    if let Job::Router(Routing { family, links, .. }) = job {
        let (hop_limit, last) = if *family == Family::Ipv4 { (22, 33) } else { (21, 53) };
        frame[hop_limit] -= 1;
        if *family == Family::Ipv4 {
            ipv4::set_checksum(&mut frame[14..34]);
        }
        let (_, next_hop) = links[port].neighbors[usize::from(frame[last] & 1)];
        frame[..12].copy_from_slice(&[next_hop.0, links[port].mac.0].concat());
    }
    frame
}

pub struct Rig<'a> {
    pub generator: Generator,
    pub running: Running,
    pub frames: Prebuilt,
    order: Order<'a>,
    liberties: Liberties,
}

impl<'a> Rig<'a> {
    pub fn new(device: &dyn Device, order: Order<'a>, flows: u32) -> Self {
        let (family, vary, links) = match order.job {
            Job::Router(routing) => (routing.family, Vary::Ip, &routing.links[..]),
            _ => (Family::Ipv4, Vary::Mac, &[][..]),
        };
        let endpoint = |port: usize| Endpoint {
            next_hop: links.get(port).map(|link| link.mac),
            ..Endpoint::for_port(port, family)
        };
        let sizes = SizeSpec::Mix(vec![(80, 1), (order.longest_frame, 1)]);
        let endpoints = (0..order.ports).map(endpoint).collect();
        let traffic = Traffic::new(order.ports, endpoints, &sizes, Flows { count: flows, vary }).unwrap();

        device.version().unwrap();
        let prepared = device.prepare(&order).unwrap();
        assert!(!prepared.configuration.contains("penstock-bench-"), "{}", prepared.configuration);
        let generator = prepared.generator(&traffic, 0.0).unwrap();
        let running = prepared
            .start(PATIENCE, Arc::default())
            .unwrap_or_else(|failure| panic!("{failure}\n{}", failure.log));
        Self {
            generator,
            running,
            frames: Prebuilt::new(&traffic).unwrap(),
            order,
            liberties: device.liberties(),
        }
    }

    /// Floods until each port has sent right frames of both sizes.
    pub fn check_frames(mut self) -> Self {
        let Self { generator, running, frames, order, liberties } = &mut self;
        let (mut flood, mut seen) = (Flood::new(frames), vec![[0; 2]; order.ports]);
        let linked = running.wait_to("connect", || Ok(generator.port_without_link().is_none().then_some(())));
        let outcome = linked.and_then(|()| {
            running.wait_to("forward", || {
                let mut verdict = Ok(());
                let mut sample = |port: usize, got: &[u8]| {
                    match frames.original(port, got).map(|sent| forwarded(order.job, port, &sent)) {
                        Some(wanted) if liberties.tolerates(&wanted, got) => {
                            seen[port][usize::from(got.len() + 4 == order.longest_frame)] += 1;
                        }
                        // A bridge floods until it has learned.
                        None if matches!(order.job, Job::Bridge { .. }) => seen.fill([0; 2]),
                        _ => {
                            verdict = Err(format!(
                                "port {port} sent {} bytes: {:02x?}",
                                got.len(),
                                &got[..got.len().min(60)]
                            ))
                        }
                    }
                };
                flood
                    .run(generator, Duration::from_millis(50), &AtomicBool::new(false), &mut sample)
                    .unwrap();
                verdict.map(|()| seen.as_flattened().iter().all(|&count| count >= 10).then_some(()))
            })
        });
        if let Err(symptom) = outcome {
            let (death, log) = self.running.inquest();
            panic!("{symptom}; {death:?}; right frames: {seen:?}\n{log}");
        }
        self
    }
}

/// Has `device` forward, before and after a pause.
pub fn exercise(device: &dyn Device, order: Order) -> Running {
    let mut rig = Rig::new(device, order, FLOWS).check_frames();
    rig.running.suspend().unwrap();
    rig.running.resume().unwrap();
    rig.check_frames().running
}
