//! The lab's devices under test: each is started for real, and its frames are checked.

#[path = "../common/mod.rs"]
mod common;
mod lifetime;
#[allow(dead_code)]
#[path = "../../../ports/tests/conformance/namespace.rs"]
mod namespace;
mod rig;

use std::{fs, process::Command, sync::Arc, thread, time::Duration};

use penstock_lab::{Cabling, devices::Order, job::Job};
use penstock_traffic::Family::{Ipv4, Ipv6};
use rig::{FLOWS, exercise, named, order, router};

const BRIDGE: Job = Job::Bridge { stations: 4 * FLOWS };

fn every_job() -> [Job; 4] {
    [Job::Patch, BRIDGE, router(Ipv4, 4, FLOWS), router(Ipv6, 4, FLOWS)]
}

#[test]
fn penstock_does_every_job() {
    for job in every_job() {
        let mut running = exercise(&*named("penstock"), order(&job, 4, 9000));
        assert_eq!(running.stats().unwrap().unwrap().ports.len(), 4);
    }
}

#[test]
fn needs_testpmd_as_a_patch() {
    exercise(&*named("testpmd"), order(&Job::Patch, 4, 9000));
    assert_eq!(named("testpmd").prepare(&order(&BRIDGE, 2, 64)).err().unwrap(), "testpmd cannot be a bridge");
}

#[test]
fn needs_l3fwd_as_a_router() {
    for family in [Ipv4, Ipv6] {
        exercise(&*named("l3fwd"), order(&router(family, 4, FLOWS), 4, 9000));
    }
}

#[test]
fn needs_ovs_for_every_job() {
    let own_network = fs::read_link("/proc/self/ns/net").unwrap();
    for job in every_job() {
        for process in exercise(&*named("ovs"), order(&job, 4, 1518)).processes() {
            assert_ne!(fs::read_link(format!("/proc/{process}/ns/net")).ok().as_ref(), Some(&own_network));
        }
    }
    assert!(named("ovs").refusal(&order(&Job::Patch, 2, 9000)).unwrap().contains("1518 bytes"));
}

#[test]
fn needs_ovs_to_cache_any_number_of_flows_from_the_start() {
    let rig = rig::Rig::new(&*named("ovs"), order(&Job::Patch, 2, 1518), FLOWS).check_frames();
    let socket = format!("/proc/{}/cwd/control.sock", rig.running.processes()[0]);
    let shown = Command::new("ovs-appctl").args(["-t", &socket, "upcall/show"]).output().unwrap();
    let shown = String::from_utf8([shown.stdout, shown.stderr].concat()).unwrap();
    let limit = shown.split_once("(limit ").and_then(|(_, rest)| rest.split_once(')')?.0.parse().ok());
    assert!(limit > Some(1_000_000), "{shown}");
}

#[test]
fn linux_sends_nothing_of_its_own_and_forwards_jumbo_frames_needs_namespaces() {
    namespace::within(|| {
        let (jobs, linux) = (every_job(), named("linux"));
        let on_veths = |job| Order { cabling: Cabling::VethPacket, ..order(job, 4, 9000) };
        let start =
            |job| linux.prepare(&on_veths(job)).unwrap().start(common::PATIENCE, Arc::default()).unwrap();
        let idle = Vec::from_iter(jobs[1..].iter().map(start));
        // IPv6 would have spoken within a second.
        thread::sleep(Duration::from_millis(1200));
        for running in idle {
            let counters = fs::read_to_string(format!("/proc/{}/net/dev", running.processes()[0])).unwrap();
            let lines = Vec::from_iter(counters.lines().filter_map(|line| line.split_once(':')));
            let is_silent =
                lines.iter().all(|(_, counts)| counts.split_whitespace().all(|count| count == "0"));
            assert!(lines.len() > 8 && is_silent, "{counters}");
        }
        rig::Rig::new(&*linux, on_veths(&jobs[3]), FLOWS).check_frames();
    });
}

#[test]
fn needs_vpp_for_every_job() {
    for job in every_job() {
        let running = exercise(&*named("vpp"), order(&job, 4, 9000));
        let maps = fs::read_to_string(format!("/proc/{}/maps", running.processes()[0])).unwrap();
        let shared = Vec::from_iter(maps.split_whitespace().filter(|word| word.starts_with("/dev/shm/")));
        drop(running);
        assert!(!shared.is_empty() && shared.iter().all(|path| !fs::exists(path).unwrap()), "{shared:?}");
    }
}
