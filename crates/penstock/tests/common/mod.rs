//! What the tests of the built program share.

// Each test program uses its own part of this.
#![allow(dead_code)]

pub mod capture;
pub mod process;
pub mod run;

use std::{
    thread,
    time::{Duration, Instant},
};

/// Only a test that is going to fail waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Tries `attempt`, less and less often, until it gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(20), Duration::from_millis(50)));
    }
}

/// One of the package's examples, which `cargo test` builds unless it is given only some targets.
#[track_caller]
pub fn example(name: &str) -> std::process::Command {
    let path = std::path::Path::new(env!("CARGO_BIN_EXE_penstock")).with_file_name("examples").join(name);
    assert!(path.exists(), "{} is not built; run `cargo build --examples` first", path.display());
    std::process::Command::new(path)
}

/// A frame of `len` bytes that no other `number` gives. Past its header, no part is like another.
pub fn frame(number: usize, len: usize) -> Vec<u8> {
    let header = [2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 0x88, 0xb5];
    let mut random = fastrand::Rng::with_seed(number as u64);
    let filling = std::iter::repeat_with(|| random.u8(..));
    header.into_iter().chain((number as u32).to_be_bytes()).chain(filling).take(len).collect()
}

/// Numbered frames of these lengths.
pub fn frames(lengths: impl IntoIterator<Item = usize>) -> Vec<Vec<u8>> {
    lengths.into_iter().enumerate().map(|(number, len)| frame(number, len)).collect()
}

/// Compares without printing jumbo frames.
#[track_caller]
pub fn assert_same_frames(found: &[Vec<u8>], wanted: &[Vec<u8>]) {
    for (index, (found, wanted)) in found.iter().zip(wanted).enumerate() {
        assert!(found == wanted, "frame {index} of {} bytes came as {} others", wanted.len(), found.len());
    }
    assert_eq!(found.len(), wanted.len(), "the number of frames");
}

/// A configuration's table for one port.
pub fn port(name: &str, device: &str) -> String {
    format!("[ports.{name}]\ndevice = '{device}'\n")
}

/// A configuration's tables for two ports and the patch between them.
pub fn patch([(a, a_device), (b, b_device)]: [(&str, &str); 2]) -> String {
    format!("{}{}[patches.{a}_{b}]\nports = ['{a}', '{b}']\n", port(a, a_device), port(b, b_device))
}

/// A configuration's tables for a port that sends back all that it receives.
pub fn mirror(name: &str, device: &str) -> String {
    format!("{}[patches.{name}_mirror]\nports = ['{name}', '{name}']\n", port(name, device))
}

/// A configuration's line for workers on two CPUs.
pub fn two_workers() -> String {
    let cpus: Vec<_> = penstock_host::allowed_cpus().unwrap().iter().collect();
    assert!(cpus.len() >= 2, "scripts/test skips this on one CPU");
    format!("workers = '{},{}'\n", cpus[0], cpus[1])
}
