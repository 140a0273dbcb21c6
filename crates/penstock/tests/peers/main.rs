//! The lab's devices under test: each is started for real, and its frames are checked.

#[path = "../common/mod.rs"]
mod common;
mod lifetime;
mod rig;

use penstock_lab::job::Job;
use penstock_traffic::Family::{Ipv4, Ipv6};
use rig::{FLOWS, exercise, named, order, router};

const BRIDGE: Job = Job::Bridge { stations: 4 * FLOWS };

#[test]
fn penstock_does_every_job() {
    for job in [Job::Patch, BRIDGE, router(Ipv4, 4, FLOWS), router(Ipv6, 4, FLOWS)] {
        let mut running = exercise(&*named("penstock"), order(&job, 4, 9000));
        assert_eq!(running.stats().unwrap().unwrap().ports.len(), 4);
    }
}
