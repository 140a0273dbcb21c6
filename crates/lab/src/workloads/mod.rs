//! What a device is configured with, what it is sent, and what must come out.

mod bridge;
mod patch;
mod routing;

use penstock_traffic::{BadRequest, Endpoint, Family, Flows, Prebuilt, SizeSpec, Traffic};

/// Every workload, in the order that they are run.
pub const WORKLOADS: &[&dyn Workload] = &[&patch::Patch, &bridge::Bridge, &routing::IPV4, &routing::IPV6];

/// What a configuration calls the device's ports. Traffic enters each and leaves by the other.
pub(crate) const PORTS: [&str; 2] = ["p0", "p1"];

/// A job for a device with two ports.
pub trait Workload: Sync {
    /// Its name on the command line.
    fn name(&self) -> &'static str;

    /// What it is, in a few words.
    fn summary(&self) -> String;

    /// Its part of the device's configuration.
    fn setup(&self) -> Setup;

    /// What the device is sent.
    fn traffic(&self) -> Result<Traffic, BadRequest>;

    /// Changes frames of that traffic before any is sent.
    fn adjust(&self, _frames: &mut Prebuilt) {}

    /// The drops that a correct device makes of that traffic.
    fn expected_drop(&self) -> Option<ExpectedDrop> {
        None
    }

    /// What a correct device sends from `port` when the other receives `frame`, if anything.
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>>;
}

/// Frames that a device is meant to drop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedDrop {
    /// The name that it counts them under.
    pub reason: &'static str,
    /// Their share of the frames sent, from 0 to 1.
    pub share: f64,
}

/// Pieces of a penstock configuration.
#[derive(Default)]
pub struct Setup {
    /// Lines for each port's table.
    pub port_keys: [String; 2],
    /// Further tables.
    pub tables: String,
    /// Files that those name, with their contents.
    pub files: Vec<(&'static str, String)>,
}

/// The smallest frames between hosts that share a link.
fn local_traffic(flows: Flows) -> Result<Traffic, BadRequest> {
    Traffic::new(2, [0, 1].map(|port| Endpoint::for_port(port, Family::Ipv4)).into(), &SizeSpec::Least, flows)
}

pub(crate) fn prebuild(workload: &dyn Workload, traffic: &Traffic) -> Result<Prebuilt, BadRequest> {
    let mut frames = Prebuilt::new(traffic)?;
    workload.adjust(&mut frames);
    Ok(frames)
}

/// Whether `frame` is, to the byte, a right thing to see leaving `port`. An error shows it.
pub(crate) fn check(
    workload: &dyn Workload,
    sent: &Prebuilt,
    port: usize,
    frame: &[u8],
) -> Result<(), String> {
    let hex = |bytes: &[u8]| bytes.iter().take(128).map(|byte| format!("{byte:02x}")).collect::<String>();
    let fault = match sent.original(port, frame).map(|original| workload.forwarded(port, &original)) {
        Some(Some(wanted)) if wanted == frame => return Ok(()),
        Some(Some(wanted)) => format!("should be {}", hex(&wanted)),
        Some(None) => "should have been filtered".into(),
        None => "was not sent to the other port".into(),
    };
    Err(format!("wrong frame from {}: {} {fault}", PORTS[port], hex(frame)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The workload's frames, with a copy of those for port 0.
    pub(super) fn frames_of(workload: &dyn Workload) -> (Prebuilt, Vec<Vec<u8>>) {
        let (mut frames, mut copies) =
            (prebuild(workload, &workload.traffic().unwrap()).unwrap(), Vec::new());
        frames.edit(|_, frame| copies.push(frame.to_vec()));
        copies.truncate(frames.count() / 2);
        (frames, copies)
    }

    #[test]
    fn any_change_to_a_right_frame_fails_the_check() {
        for &workload in WORKLOADS {
            let (frames, inputs) = frames_of(workload);
            let right = workload.forwarded(1, &inputs[5]).unwrap();
            assert_eq!(check(workload, &frames, 1, &right), Ok(()));
            assert!(check(workload, &frames, 0, &right).is_err());
            assert!(check(workload, &frames, 1, &[&right[..], &[0]].concat()).is_err());
            for at in 0..right.len() {
                let mut wrong = right.clone();
                wrong[at] ^= 1;
                assert!(check(workload, &frames, 1, &wrong).is_err(), "{} at {at}", workload.name());
                assert!(check(workload, &frames, 1, &right[..at]).is_err());
            }
        }
    }

    #[test]
    fn the_expected_drops_are_the_frames_that_are_not_forwarded() {
        for &workload in WORKLOADS {
            let (_, inputs) = frames_of(workload);
            let dropped = inputs.iter().filter(|frame| workload.forwarded(1, frame).is_none()).count();
            let share = workload.expected_drop().map_or(0.0, |drop| drop.share);
            assert_eq!(dropped as f64 / inputs.len() as f64, share, "{}", workload.name());
        }
    }

    #[test]
    fn a_plain_wire_passes_only_for_a_patch() {
        for &workload in WORKLOADS {
            let (frames, inputs) = frames_of(workload);
            let passes = inputs.iter().all(|frame| check(workload, &frames, 1, frame).is_ok());
            assert_eq!(passes, workload.name() == "patch", "{}", workload.name());
        }
    }
}
