//! What a device goes through before it is measured: it starts, warms up and shows its forwarding right.

use std::time::{Duration, Instant};

use penstock_traffic::Limit;

use super::{Rig, WARMING};
use crate::{
    devices::{Device, Failure, Order, Prepared, Running},
    run::{Bench, placement::Confined},
    source::{Local, Source},
    workloads::{Loaded, Seen},
};

/// A device that caches flows, as Open vSwitch does, speeds up until each has passed about so often.
const WARM_PASSES: u64 = 100;
/// How far above a flood's rate the maximum load of a link without a line rate is put.
const OVERLOAD: f64 = 1.5;
/// So many sampled frames would be ones to filter, if a device filtered none.
const CHANCES_TO_LEAK: f64 = 10.0;
const LONGEST_WATCH: Duration = Duration::from_secs(6);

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
        order: &Order<'a>,
        kind: &'a dyn Device,
        loaded: &'a Loaded,
        longest_warm_up: Duration,
    ) -> Result<Self, Failure> {
        let generator = prepared.generator(&loaded.case.traffic, filtered_share(loaded))?;
        let ports = prepared.ports.clone();
        let device = {
            // The cores of a pool are out of this process's reach, and a device is brought there later.
            let _inherited = Confined::to(&[order.workers, &[order.spare_cpu]].concat());
            prepared.start(bench.patience, bench.stop.clone())?
        };
        let source = Box::new(Local::new(generator, ports, loaded, &bench.stop));
        Self::admit(bench, source, device, order, kind, loaded, longest_warm_up)
    }

    /// The same for a device that has been started.
    pub fn admit(
        bench: &'a Bench,
        source: Box<dyn Source + 'a>,
        device: Running,
        order: &Order<'a>,
        kind: &'a dyn Device,
        loaded: &'a Loaded,
        longest_warm_up: Duration,
    ) -> Result<Self, Failure> {
        let mut rig = Self {
            source,
            device,
            loaded,
            seen: Seen::default(),
            kind,
            order: *order,
            added: 0,
            filled: None,
            drain: bench.suite.drain,
            longest_warm_up,
            suspended: None,
            is_quiet: false,
            backlog: Default::default(),
            checked: 0,
            is_proven: false,
            sounding: Sounding::default(),
        };
        let admitted = rig.connect().and_then(|()| rig.warm_up()).and_then(|()| rig.sound());
        match admitted.and_then(|()| rig.watch_for_leaks()).and_then(|()| rig.prove()) {
            Ok(()) => Ok(Self { checked: 0, ..rig }),
            Err(symptom) => Err(rig.inquest(symptom)),
        }
    }

    fn connect(&mut self) -> Result<(), String> {
        let (Self { source, device, .. }, mut unlinked) = (self, None);
        let linked = device.wait_to("connect", || {
            unlinked = source.port_without_link()?;
            Ok(unlinked.is_none().then_some(()))
        });
        linked.map_err(|reason| match unlinked {
            Some(port) => format!("{reason}: the generator's port {port} has no link"),
            None => reason,
        })
    }

    /// Floods until a bridge must have learned every address and what it flooded has come out, and
    /// then until caches are warm.
    pub(super) fn warm_up(&mut self) -> Result<(), String> {
        let (flows, start, mut received) = (self.loaded.frames.count() as u64, Instant::now(), 0);
        self.seen.forget();
        let least = 2 * flows + 4 * self.in_flight();
        while received < least
            || start.elapsed() < self.kind.least_warm_up()
            || (received < WARM_PASSES * flows && start.elapsed() < self.longest_warm_up)
        {
            let Self { source, device, backlog, .. } = self;
            received += device.wait_to("forward anything", || {
                let report = source.flood(WARMING, &mut |_, _| {})?;
                *backlog = backlog.after(report.sent, report.received);
                Ok(Some(report.received).filter(|&count| count > 0))
            })?;
        }
        Ok(())
    }

    /// Short trials sample too few frames to catch a device that filters nothing.
    fn watch_for_leaks(&mut self) -> Result<(), String> {
        let (share, start) = (filtered_share(self.loaded), Instant::now());
        while share > 0.0 && self.checked as f64 * share < CHANCES_TO_LEAK && start.elapsed() < LONGEST_WATCH
        {
            self.checked_flood(WARMING)?;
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
            // Only what is sent matters here, so the suite's drain is not waited out for what is lost.
            let trial = Self::trial_draining(load, 0.02, self.drain.min(WARMING))?;
            let report = self.paced(trial.like_a_wire().untimed())?;
            let offered = (report.counts.sent + report.counts.refused) as f64 / report.duration.as_secs_f64();
            let is_too_much = report.limited_by == Some(Limit::Generator);
            found.overload = found.overload.max(if is_too_much { offered.min(load) } else { load });
        }
        self.sounding = found;
        Ok(())
    }
}

fn filtered_share(loaded: &Loaded) -> f64 {
    loaded.expected_drop.map_or(0.0, |drop| drop.share)
}
