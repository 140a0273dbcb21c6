//! What a device goes through before it is measured: it starts, warms up and shows its forwarding right.

use std::time::{Duration, Instant};

use penstock_ports::DeviceSpec;
use penstock_traffic::{Flood, Generator, Limit, Report, Trial};

use super::{MOST_READ, Rig, WARMING};
use crate::{
    devices::{Device, Failure, Order, Prepared},
    run::{Bench, placement::Confined},
    workloads::Loaded,
};

/// A device that caches flows, as Open vSwitch does, speeds up until each has passed about so often.
const WARM_PASSES: u64 = 100;
const LONGEST_WARM_UP: Duration = Duration::from_secs(6);
/// Far longer than a busy machine keeps a device off its CPU.
const PROOF_DRAIN: Duration = Duration::from_secs(1);
/// How far above a flood's rate the maximum load of a link without a line rate is put.
const OVERLOAD: f64 = 1.5;

/// What a device and its generator were found to do, in frames a second.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sounding {
    /// The best of a few floods.
    pub capacity: f64,
    /// A load that overloads the device, or else the most that the generator can offer it.
    pub overload: f64,
}

impl<'a> Rig<'a> {
    /// Starts the device, and returns once it has shown that it forwards every flow.
    pub fn start(
        bench: &'a Bench,
        prepared: Prepared,
        order: &Order,
        kind: &'a dyn Device,
        loaded: &'a Loaded,
    ) -> Result<Self, Failure> {
        let failure = |reason| Failure { reason, log: String::new() };
        let specs = prepared.ports.clone();
        let generator = listen(&specs, loaded).map_err(failure)?;
        let device = {
            let _inherited = Confined::to(&[order.workers, &[order.spare_cpu]].concat()).map_err(failure)?;
            prepared.start(bench.patience, bench.stop.clone())?
        };
        let mut rig = Self {
            generator,
            device,
            loaded,
            flood: Flood::new(&loaded.frames),
            kind,
            ports: order.ports,
            drain: bench.suite.drain,
            stop: &bench.stop,
            suspended: None,
            is_quiet: false,
            checked: 0,
            sounding: Sounding::default(),
        };
        let admitted = rig.connect(&specs).and_then(|()| rig.warm_up()).and_then(|()| rig.sound());
        match admitted.and_then(|()| rig.prove()) {
            Ok(()) => Ok(rig),
            Err(symptom) => Err(rig.inquest(symptom)),
        }
    }

    fn connect(&mut self, specs: &[DeviceSpec]) -> Result<(), String> {
        let Self { generator, device, .. } = self;
        let linked = device.wait_to("connect", || Ok(generator.port_without_link().is_none().then_some(())));
        linked.map_err(|reason| match generator.port_without_link().map(|port| (port, &specs[port])) {
            Some((port, DeviceSpec::Memif(link))) => {
                format!("{reason}: port {port} has no link on {}", link.socket)
            }
            _ => reason,
        })
    }

    /// Floods until a bridge must have learned every address and what it flooded has come out, and
    /// then until caches are warm.
    pub(super) fn warm_up(&mut self) -> Result<(), String> {
        let (flows, start, mut received) = (self.loaded.frames.count() as u64, Instant::now(), 0);
        let least = 2 * flows + 4 * self.in_flight();
        while received < least
            || start.elapsed() < self.kind.least_warm_up()
            || (received < WARM_PASSES * flows && start.elapsed() < LONGEST_WARM_UP)
        {
            let Self { flood, generator, device, stop, .. } = self;
            received += device.wait_to("forward anything", || {
                let report = flood.run(generator, WARMING, stop, &mut |_, _| {});
                Ok(Some(report.map_err(|error| error.to_string())?.received).filter(|&count| count > 0))
            })?;
        }
        Ok(())
    }

    /// Each figure is the best of several tries, so that one stall cannot cap hours of searching.
    fn sound(&mut self) -> Result<(), String> {
        let mut found = Sounding::default();
        for _ in 0..3 {
            found.capacity = found.capacity.max(self.flood(WARMING / 2, None)?.report.pps());
        }
        let load = (found.capacity * OVERLOAD).max(1000.0);
        for _ in 0..3 {
            let report = self.paced(self.trial(load, 0.02)?.like_a_wire().untimed())?;
            let offered = (report.counts.sent + report.counts.refused) as f64 / report.duration.as_secs_f64();
            let is_too_much = report.limited_by == Some(Limit::Generator);
            found.overload = found.overload.max(if is_too_much { offered.min(load) } else { load });
        }
        self.sounding = found;
        Ok(())
    }

    /// A flood cannot tell a missing route from overload, but a light load can. Noise may spoil a
    /// try, so each is lighter than the last, and loss that slow reading explains is no evidence.
    fn prove(&mut self) -> Result<(), String> {
        let mut faults = Vec::new();
        for share in [0.25, 0.1, 0.05, 0.05, 0.05, 0.05] {
            let pps = (self.sounding.capacity.min(2.0 * MOST_READ) * share).max(1000.0);
            // Ports differ a little in their numbers of flows.
            let duration = Duration::from_secs_f64((1.2 * self.loaded.frames.count() as f64 / pps).max(0.01));
            let trial =
                Trial::new(pps, duration, self.drain.max(PROOF_DRAIN)).map_err(|error| error.to_string())?;
            let Report { counts, limited_by, .. } =
                self.paced(trial.untimed().sending_all().ending_early())?;
            match (counts.lost, counts.duplicate) {
                (0, 0) => return Ok(()),
                (_, 0) if limited_by == Some(Limit::Generator) => {}
                (0, copies) => faults.push(format!("duplicated {copies} of {} frames", counts.sent)),
                (lost, _) => faults.push(format!("lost {lost} of {} frames", counts.sent)),
            }
            if let [_, _, fault] = &faults[..] {
                return Err(format!("even at a light load, the data plane {fault}"));
            }
        }
        Ok(())
    }
}

/// The generator is the memif server, so that the device can be a zero-copy client.
fn listen(ports: &[DeviceSpec], loaded: &Loaded) -> Result<Generator, String> {
    let names: Vec<_> = (0..ports.len()).map(|port| port.to_string()).collect();
    let devices: Vec<_> = names.iter().map(String::as_str).zip(ports).collect();
    Generator::open(&devices, &loaded.case.traffic)
        .map_err(|error| format!("cannot open the generator's ports: {error}"))
}
