//! The maximum receive rate: what a device forwards when it is offered all that it will take.

use std::{env, fmt::Display, sync::atomic::AtomicBool, time::Duration};

use penstock_dataplane::Stats;
use penstock_ports::DeviceSpec;
use penstock_runtime::memory::Pages;
use penstock_traffic::{Flood, FloodReport, Generator, Limit, Prebuilt, Traffic};

use crate::{
    Launcher, Placement, Sharing, Spread, Workload,
    device::{self, Device},
    ledger::{Ledger, MOST_IN_FLIGHT},
    placement::Confined,
    site::Site,
    workloads::{self, PORTS},
};

/// How workloads are measured.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Bench {
    pub launcher: Launcher,
    pub placement: Placement,
    /// How many trials follow the warm-up, which lasts at least as long as one of them.
    pub trials: u32,
    pub trial_duration: Duration,
    /// How long a device may take to start, answer or forward before it counts as hung.
    pub patience: Duration,
}

/// One workload's figures, over both directions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Measurement {
    /// Millions of frames forwarded a second.
    pub mpps: Spread,
    /// The mean size of the frames, FCS included.
    pub frame_size: f64,
    /// Time-stamp cycles that the worker was busy for each packet that it received.
    pub cycles_per_packet: Spread,
    /// What limited most trials.
    pub limited_by: Limit,
    /// The pages under the device's packet buffers.
    pub pages: Pages,
    /// How many forwarded frames were checked. All were right.
    pub checked: u64,
}

/// Why a workload has no figures.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{reason}")]
pub struct Failure {
    /// What went wrong.
    pub reason: String,
    /// The end of what the device printed.
    pub log: String,
}

fn cannot<E: Display>(what: &str) -> impl FnOnce(E) -> Failure {
    move |error| Failure { reason: format!("cannot {what}: {error}"), log: String::new() }
}

impl Bench {
    /// Measures `workload` on the calling thread, telling `progress` how many trials are done.
    /// Whatever the outcome, no process or file is left.
    pub fn measure(
        &self,
        workload: &dyn Workload,
        stop: &AtomicBool,
        progress: &mut dyn FnMut(u32),
    ) -> Result<Measurement, Failure> {
        let Placement { device: device_cpu, generator: generator_cpu, .. } = self.placement;
        // First, so that the frames are built in memory near the generator's CPU.
        let _confined = Confined::to(&[generator_cpu]).map_err(cannot("move to the generator's CPU"))?;
        let traffic = workload.traffic().map_err(cannot("describe the traffic"))?;
        let frames = workloads::prebuild(workload, &traffic).map_err(cannot("build the frames"))?;
        let site = Site::under(&env::temp_dir()).map_err(cannot("make a temporary folder"))?;
        device::configure(&site, workload, device_cpu).map_err(cannot("write the configuration"))?;
        let generator = listen(&site, &traffic)?;
        let device = Confined::to(&[generator_cpu, device_cpu])
            .and_then(|_inherited| Device::start(&self.launcher, &site, self.patience, stop))
            .map_err(cannot("start the data plane"))?;
        let flood = Flood::new(&frames);
        let mut rig =
            Rig { bench: self, workload, frames: &frames, flood, device, generator, stop, checked: 0 };
        let trials = rig.warm_up().and_then(|()| rig.trials(progress));
        match trials {
            Ok((trials, pages)) => Ok(Measurement {
                mpps: Spread::of(trials.iter().map(|trial| trial.flood.pps() / 1e6)),
                frame_size: traffic.sizes().mean(),
                cycles_per_packet: Spread::of(trials.iter().map(|trial| trial.cycles_per_packet)),
                limited_by: self.limit_of(&trials),
                pages,
                checked: rig.checked,
            }),
            Err(symptom) => {
                let (death, log) = rig.device.inquest();
                Err(Failure { reason: death.unwrap_or(symptom), log })
            }
        }
    }

    fn limit_of(&self, trials: &[Trial]) -> Limit {
        let by_device = trials.iter().filter(|trial| trial.limited_by == Limit::Device).count();
        // On one CPU each holds up the other, however long the generator seems to wait.
        let is_device = 2 * by_device > trials.len() && self.placement.sharing != Sharing::Cpu;
        if is_device { Limit::Device } else { Limit::Generator }
    }
}

/// The generator is the memif server, so that the device can be a zero-copy client.
fn listen(site: &Site, traffic: &Traffic) -> Result<Generator, Failure> {
    let specs = (0..PORTS.len()).map(|port| format!("{},role=server", device::link(site, port)).parse());
    let specs: Vec<DeviceSpec> = specs.collect::<Result<_, _>>().map_err(cannot("name the links"))?;
    let devices: Vec<_> = PORTS.into_iter().zip(&specs).collect();
    Generator::open(&devices, traffic).map_err(cannot("open the generator's ports"))
}

struct Trial {
    flood: FloodReport,
    limited_by: Limit,
    cycles_per_packet: f64,
}

/// A generator joined to a device.
struct Rig<'a> {
    bench: &'a Bench,
    workload: &'a dyn Workload,
    frames: &'a Prebuilt,
    flood: Flood<'a>,
    /// Before the device, so that it hangs up first and does not warn of a lost link.
    generator: Generator,
    device: Device<'a>,
    stop: &'a AtomicBool,
    checked: u64,
}

impl Rig<'_> {
    /// Goes on until a bridge must have learned every address, and what it flooded has come out.
    fn warm_up(&mut self) -> Result<(), String> {
        let Self { bench, flood, generator, device, stop, .. } = self;
        device.wait_to("connect", || Ok(generator.port_without_link().is_none().then_some(())))?;
        let mut missing = self.frames.count() as u64 + 4 * MOST_IN_FLIGHT;
        while missing > 0 {
            let received = device.wait_to("forward anything", || {
                let report = flood.run(generator, bench.trial_duration, stop, &mut |_, _| {});
                report
                    .map(|report| Some(report.received).filter(|&count| count > 0))
                    .map_err(|error| error.to_string())
            })?;
            missing = missing.saturating_sub(received);
        }
        Ok(())
    }

    fn trials(&mut self, progress: &mut dyn FnMut(u32)) -> Result<(Vec<Trial>, Pages), String> {
        let (mut trials, mut before) = (Vec::new(), self.device.stats()?);
        let opening = Ledger { drops: before.drops.clone(), ..Ledger::default() };
        let mut ledger = opening.clone();
        for done in 0..self.bench.trials {
            progress(done);
            let flood = self.checked_flood(self.bench.trial_duration)?;
            let after = self.device.stats()?;
            let closing = Ledger {
                sent: ledger.sent + flood.sent,
                received: ledger.received + flood.received,
                drops: after.drops.clone(),
            };
            // Over all trials so far, so that the frames in flight are allowed for only once.
            closing.since(&opening).check(self.workload.expected_drop())?;
            let limited_by = if closing.since(&ledger).was_read_too_slowly() {
                Limit::Generator
            } else {
                flood.limited_by()
            };
            let spent = |count: fn(&Stats) -> u64| count(&after).saturating_sub(count(&before)) as f64;
            let cycles_per_packet = spent(busy_cycles) / spent(received).max(1.0);
            trials.push(Trial { flood, limited_by, cycles_per_packet });
            (before, ledger) = (after, closing);
        }
        // A worker that hung during the last trial would otherwise pass for a slow one.
        self.checked_flood(Duration::from_millis(10))?;
        Ok((trials, before.pages))
    }

    /// One trial. It is drawn out until each port's output has been checked, which also catches a
    /// device that has hung, or forwards one way only.
    fn checked_flood(&mut self, duration: Duration) -> Result<FloodReport, String> {
        let Self { workload, frames, flood, generator, device, stop, checked, .. } = self;
        let (mut total, mut is_checked) = (FloodReport::default(), [false; PORTS.len()]);
        device.wait_to("keep forwarding both ways", || {
            let mut verdict = Ok(());
            let mut sample = |port: usize, frame: &[u8]| {
                if verdict.is_ok() {
                    verdict = workloads::check(*workload, frames, port, frame);
                }
                (*checked, is_checked[port]) = (*checked + 1, true);
            };
            total += flood.run(generator, duration, stop, &mut sample).map_err(|error| error.to_string())?;
            verdict?;
            if total.link_down {
                return Err("the data plane dropped its link".into());
            }
            Ok(is_checked.iter().all(|&seen| seen).then_some(total))
        })
    }
}

fn busy_cycles(stats: &Stats) -> u64 {
    stats.workers.iter().flat_map(|worker| &worker.stages).map(|stage| stage.cycles).sum()
}

fn received(stats: &Stats) -> u64 {
    stats.ports.values().map(|port| port.rx_packets).sum()
}
