//! What a device is configured with, what it is sent, and what must come out.

mod bridge;
mod difference;
mod full_table;
mod host_routes;
mod patch;
mod routed;

use penstock_traffic::{BadRequest, Endpoint, Family, Flows, Prebuilt, SizeSpec, Traffic};

use crate::job::{Job, JobKind};

/// Every workload that forwards frames.
pub const WORKLOADS: &[&dyn Workload] = &[
    &patch::Patch,
    &bridge::Bridge,
    &host_routes::IPV4,
    &host_routes::IPV6,
    &full_table::IPV4,
    &full_table::IPV6,
];

/// A kind of work, at any size.
pub trait Workload: Sync {
    /// Its name in a suite and on the command line.
    fn name(&self) -> &'static str;

    /// What it is, in a few words.
    fn summary(&self) -> &'static str;

    /// What a device must be able to do for it.
    fn kind(&self) -> JobKind;

    /// The version of IP in its frames.
    fn family(&self) -> Family {
        Family::Ipv4
    }

    /// The sizes of its table, if it has one.
    fn scales(&self) -> Option<Scales>;

    /// Builds its tables and traffic. The same shape always gives the same ones.
    fn case(&self, shape: &Shape) -> Result<Case, BadRequest>;
}

/// Entries in a workload's table, over all ports. The least is one for each port.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Scales {
    pub usual: u32,
    pub most: u32,
}

/// The sizes that a suite chooses.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Shape {
    pub ports: usize,
    /// Zero for a workload without a table.
    pub scale: u32,
    pub sizes: SizeSpec,
}

/// A workload in one shape.
#[allow(missing_docs)]
pub struct Case {
    pub job: Job,
    pub traffic: Traffic,
    pub oracle: Box<dyn Oracle>,
}

/// Knows what a correct device does, without any of the data plane's code.
pub trait Oracle: Send + Sync {
    /// What it sends from `port` when that port's partner receives `frame`, if anything.
    fn forwarded(&self, port: usize, frame: &[u8]) -> Option<Vec<u8>>;

    /// Turns some of a flood's frames into ones that must be dropped.
    fn plant_drops(&self, _frames: &mut Prebuilt) -> Option<ExpectedDrop> {
        None
    }
}

/// Frames that a device is meant to drop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedDrop {
    /// The name that penstock counts them under.
    pub reason: &'static str,
    /// Their share of the frames sent, from 0 to 1.
    pub share: f64,
}

/// A case with the frames that it is flooded with.
pub(crate) struct Loaded {
    pub case: Case,
    pub frames: Prebuilt,
    pub expected_drop: Option<ExpectedDrop>,
}

impl Loaded {
    pub fn new(workload: &dyn Workload, shape: &Shape) -> Result<Self, BadRequest> {
        let case = workload.case(shape)?;
        let mut frames = Prebuilt::new(&case.traffic)?;
        let expected_drop = case.oracle.plant_drops(&mut frames);
        Ok(Self { case, frames, expected_drop })
    }

    /// Whether `frame` is a right thing to see leaving `port`, as `is_right` compares the frame
    /// wanted with it. An error shows it.
    pub fn check(
        &self,
        port: usize,
        frame: &[u8],
        is_right: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Result<(), String> {
        let original = self.frames.original(port, frame);
        let fault = match original.map(|original| self.case.oracle.forwarded(port, &original)) {
            Some(Some(wanted)) if is_right(&wanted, frame) => return Ok(()),
            Some(Some(wanted)) => difference::describe(&wanted, frame),
            Some(None) => "it should have been filtered".into(),
            None => "it was not sent to that port's partner".into(),
        };
        Err(format!("wrong frame from port {port}: {fault} ({})", difference::hex(frame)))
    }
}

/// Frames between hosts that share a link.
fn local_traffic(shape: &Shape, flows: Flows) -> Result<Traffic, BadRequest> {
    let endpoints = (0..shape.ports).map(|port| Endpoint::for_port(port, Family::Ipv4));
    Traffic::new(shape.ports, endpoints.collect(), &shape.sizes, flows)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The workload on two ports, with a copy of the frames for port 0.
    pub(super) fn frames_of(workload: &dyn Workload, scale: u32) -> (Loaded, Vec<Vec<u8>>) {
        let shape = Shape { ports: 2, scale, sizes: SizeSpec::Least };
        let (mut loaded, mut copies) = (Loaded::new(workload, &shape).unwrap(), Vec::new());
        loaded.frames.edit(|_, frame| copies.push(frame.to_vec()));
        copies.retain(|frame| loaded.frames.original(1, frame).is_some());
        (loaded, copies)
    }

    #[test]
    fn any_change_to_a_right_frame_fails_the_check() {
        for &workload in WORKLOADS {
            let (loaded, inputs) = frames_of(workload, 1000);
            let passes = |port, frame: &[u8]| loaded.check(port, frame, <[u8]>::eq).is_ok();
            let right = loaded.case.oracle.forwarded(1, &inputs[5]).unwrap();
            assert!(passes(1, &right) && !passes(0, &right) && !passes(1, &[&right[..], &[0]].concat()));
            for at in 0..right.len() {
                let mut wrong = right.clone();
                wrong[at] ^= 1;
                assert!(!passes(1, &wrong) && !passes(1, &right[..at]), "{} at {at}", workload.name());
            }
        }
    }

    #[test]
    fn the_expected_drops_are_the_frames_that_are_not_forwarded() {
        for (&workload, scale) in WORKLOADS.iter().flat_map(|workload| [(workload, 2), (workload, 6250)]) {
            let (loaded, inputs) = frames_of(workload, scale);
            let dropped = inputs.iter().filter(|frame| loaded.case.oracle.forwarded(1, frame).is_none());
            let share = loaded.expected_drop.map_or(0.0, |drop| drop.share);
            assert_eq!(dropped.count() as f64 / inputs.len() as f64, share, "{}", workload.name());
        }
    }

    #[test]
    fn a_plain_wire_passes_only_for_a_patch() {
        for &workload in WORKLOADS {
            let (loaded, inputs) = frames_of(workload, 1000);
            let passes = inputs.iter().all(|frame| loaded.check(1, frame, <[u8]>::eq).is_ok());
            assert_eq!(passes, workload.name() == "patch", "{}", workload.name());
        }
    }

    #[test]
    fn a_table_has_as_many_entries_as_its_scale() {
        for &workload in WORKLOADS {
            for (ports, scale) in [(2, 2), (2, 1001), (16, 16), (6, 5000)] {
                match workload.case(&Shape { ports, scale, sizes: SizeSpec::Imix }).unwrap().job {
                    Job::Patch => assert!(workload.scales().is_none()),
                    Job::Bridge { stations } => assert_eq!(stations, scale),
                    Job::Router(routing) => assert_eq!(routing.routes.len(), scale as usize),
                }
            }
        }
    }
}
