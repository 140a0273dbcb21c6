//! Profiles, sent through a scripted device on a simulated clock.

mod accounting;
mod dissection;
mod fields;
mod mistakes;
// The fixed pattern's tests use the rest of it.
#[allow(dead_code)]
#[path = "../../../traffic/tests/mock/mod.rs"]
mod mock;
mod pacing;

use std::{sync::atomic::AtomicBool, time::Duration};

use mock::Mock;
use penstock_profile::Options;
use penstock_runtime::{Pool, PoolPart};
use penstock_streams::{Engine, Report, Trial, Workers};

const UDP: &str = "headers = ['ethernet', 'ipv4', 'udp']";

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn options(ports: usize) -> Options {
    let (wait, drain) = (millis(1000), millis(500));
    Options { ports, load: None, duration: None, line_rate: None, size: Default::default(), wait, drain }
}

/// A second at `rate`.
fn second(ports: usize, rate: &str) -> Options {
    Options { load: Some(rate.parse().unwrap()), duration: Some(millis(1000)), ..options(ports) }
}

fn read(text: &str, options: &Options) -> Result<Trial, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("version = 1\n{text}")).unwrap();
    penstock_profile::read(file.path(), options).map_err(|mistake| mistake.to_string())
}

fn engine(mock: &Mock, queues: usize) -> Engine {
    let pool = Pool::new(&[PoolPart { node: None, buffers: 8192 }]).unwrap();
    Engine::new(mock.ports(queues), &pool, Box::new(mock.clone()), &Workers::default()).unwrap()
}

#[track_caller]
fn run_on(engine: &mut Engine, text: &str, options: &Options) -> Report {
    read(text, options).unwrap().run(engine, &AtomicBool::new(false), None).unwrap()
}

#[track_caller]
fn run(mock: &Mock, text: &str, options: &Options) -> Report {
    run_on(&mut engine(mock, 1), text, options)
}

/// A cable, on which the generator wakes only when a frame is due.
fn cable(ports: usize) -> Mock {
    let mock = Mock::cable(ports, Duration::ZERO);
    mock.world().poll_gap = millis(1000);
    mock
}

/// The frames that the device took.
fn frames(mock: &Mock) -> Vec<Vec<u8>> {
    mock.world().taken.iter().map(|(.., frame)| frame.clone()).collect()
}
