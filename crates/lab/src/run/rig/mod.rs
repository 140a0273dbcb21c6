//! A generator joined to a device, and its trials.

mod admission;
mod changes;
mod proof;

use std::time::{Duration, Instant};

pub(super) use admission::Sounding;
use penstock_runtime::BATCH;
use penstock_traffic::{FloodReport, Limit, Report, Trial};

use super::{
    ledger::{Backlog, Ledger, drops_between},
    white_box::Profiler,
};
use crate::{
    devices::{Device, Failure, NO_CHANGES, Order, Running},
    source::Source,
    workloads::{Loaded, Seen},
};

/// Long enough to fill the caches again after another device's turn.
pub(super) const WARMING: Duration = Duration::from_millis(50);
const GLANCE: Duration = Duration::from_millis(10);
const QUIET: Duration = Duration::from_millis(1);
/// The rate and seconds of the frames that show a device to be empty.
const MARKER: (f64, f64) = (64_000.0, 0.001);
/// After this long without traffic a bridge may soon forget its stations. It must be well above
/// what warming up takes, or each device's warm-up would make the others need another.
const FORGETTING: Duration = Duration::from_secs(120);
/// Above this many frames a second, reading every one would make the generator the limit.
pub(super) const MOST_READ: f64 = 10e6;

pub(super) struct Rig<'a> {
    /// Before the device, so that it hangs up first and does not warn of a lost link.
    source: Box<dyn Source + 'a>,
    pub device: Running,
    pub loaded: &'a Loaded,
    /// It is forgotten whenever the device's sessions may have timed out.
    seen: Seen,
    kind: &'a dyn Device,
    order: Order<'a>,
    /// The unused entries that its table has been given.
    added: usize,
    /// When every session was last seen to be open.
    filled: Option<Instant>,
    drain: Duration,
    longest_warm_up: Duration,
    suspended: Option<Instant>,
    /// Whether no frame is on its way.
    is_quiet: bool,
    backlog: Backlog,
    /// How many forwarded frames have been compared with what had to come out.
    pub checked: u64,
    /// Whether every flow has passed at a light load, with no loss or duplicate.
    pub is_proven: bool,
    pub sounding: Sounding,
}

/// A trial at all the load that a device takes.
pub(super) struct Flooded {
    pub report: FloodReport,
    pub limited_by: Limit,
}

impl Rig<'_> {
    /// Ends the device, and gives its death as the reason in place of `symptom`, if it died.
    pub fn inquest(self, symptom: String) -> Failure {
        self.device.failure(symptom)
    }

    pub fn refusal_to_change(&self) -> Option<String> {
        (!self.kind.can_be_changed()).then(|| NO_CHANGES.into())
    }

    /// The most frames that are on their way at once.
    pub fn in_flight(&self) -> u64 {
        (self.source.in_flight() + (self.order.ports * BATCH) as u64) * (1 + self.device.others.len() as u64)
    }

    /// Takes the device off its CPUs, for another's turn.
    pub fn suspend(&mut self) -> Result<(), String> {
        self.suspended.get_or_insert_with(Instant::now);
        self.device.suspend()
    }

    /// Brings a suspended device back up to speed.
    pub fn resume(&mut self) -> Result<(), String> {
        let Some(since) = self.suspended.take() else { return Ok(()) };
        self.device.resume()?;
        if since.elapsed() > FORGETTING {
            self.warm_up()?;
        }
        self.checked_flood(WARMING).map(drop)
    }

    /// Fails unless the device still forwards rightly. One that hung would pass for a slow one.
    pub fn verify(&mut self) -> Result<(), String> {
        self.resume()?;
        self.checked_flood(GLANCE).map(drop)
    }

    /// One trial at all the load that the device takes, which `profiler` watches.
    pub fn flood(
        &mut self,
        duration: Duration,
        mut profiler: Option<&mut Profiler>,
    ) -> Result<Flooded, String> {
        let (before, backlog) = (self.device.stats()?, self.backlog);
        profiler.iter_mut().for_each(|profiler| profiler.start());
        let report = self.checked_flood(duration)?;
        profiler.iter_mut().for_each(|profiler| profiler.stop(report.received));
        let stats = before.zip(self.device.stats()?);
        if let Some((profiler, (before, after))) = profiler.zip(stats.as_ref()) {
            profiler.add_stages(before, after);
        }
        let drops = stats.map(|(before, after)| drops_between(&before, &after));
        let ledger = Ledger {
            sent: report.sent,
            received: report.received,
            in_flight: self.in_flight(),
            backlog,
            drops,
        };
        ledger.check(self.loaded.expected_drop)?;
        let was_starved = self.source.write_off_missing(WARMING);
        let limited_by = match report.limited_by() {
            _ if was_starved || ledger.was_read_too_slowly() => Limit::Generator,
            // Only the lab's own links to a lone device make the generator wait.
            Limit::Generator if !self.device.is_alone_here() && report.shows_overload() => Limit::Device,
            limit => limit,
        };
        Ok(Flooded { report, limited_by })
    }

    /// It is drawn out until each port's output has been checked, which also catches a device that
    /// has hung, or forwards one way only.
    fn checked_flood(&mut self, duration: Duration) -> Result<FloodReport, String> {
        self.is_quiet = false;
        let liberties = self.kind.liberties();
        let Self { loaded, seen, source, device, checked, .. } = self;
        let (mut total, traffic) = (FloodReport::default(), &loaded.case.traffic);
        let mut is_checked =
            Vec::from_iter((0..self.order.ports).map(|port| traffic.flows(traffic.partner(port)) == 0));
        device.wait_to("keep forwarding every way", || {
            let mut verdict = Ok(());
            let mut sample = |port: usize, frame: &[u8]| {
                if verdict.is_ok() {
                    verdict = loaded.check(port, frame, seen, |wanted, got| liberties.tolerates(wanted, got));
                }
                (*checked, is_checked[port]) = (*checked + 1, true);
            };
            total += source.flood(duration, &mut sample)?;
            verdict?;
            if total.link_down {
                return Err("the data plane dropped its link".into());
            }
            Ok(is_checked.iter().all(|&done| done).then_some(()))
        })?;
        self.backlog = self.backlog.after(total.sent, total.received);
        device.check().map(|()| total)
    }

    /// A paced trial with the suite's drain.
    pub fn trial(&self, pps: f64, seconds: f64) -> Result<Trial, String> {
        Self::trial_draining(pps, seconds, self.drain)
    }

    fn trial_draining(pps: f64, seconds: f64, drain: Duration) -> Result<Trial, String> {
        let duration = Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())?;
        let trial = Trial::new(pps, duration, drain).map_err(|error| error.to_string())?.ending_early();
        Ok(if pps > MOST_READ { trial.skimming() } else { trial })
    }

    /// Runs `trial` between quiet ports. An error is a device that has failed, not one that is slow.
    pub fn paced(&mut self, trial: Trial) -> Result<Report, String> {
        self.settle()?;
        let report = self.source.paced(trial)?;
        self.close(report)
    }

    fn close(&mut self, report: Report) -> Result<Report, String> {
        self.seen.forget();
        self.device.check()?;
        // A flood would take a late frame for a wrong one, and a device that hung must be found out.
        self.is_quiet = report.counts.lost == 0 && report.counts.received > 0;
        self.settle()?;
        if report.limited_by == Some(Limit::Link) {
            self.verify()?;
        }
        Ok(report)
    }

    /// Empties the device. Silence alone would not do, as a stalled device is silent too: a few more
    /// frames are sent, and have to come back.
    fn settle(&mut self) -> Result<(), String> {
        let marker = self.trial(MARKER.0, MARKER.1)?.untimed();
        let Self { source, device, is_quiet, loaded, .. } = self;
        device.wait_to("forward a light load", || {
            if !*is_quiet && source.settle(QUIET, WARMING)? {
                source.write_off_missing(WARMING);
                let counts = source.paced(marker)?.counts;
                // A surplus of frames that were only counted is what the device still held.
                let has_emptied =
                    counts.received > 0 && (counts.duplicate == 0 || !loaded.case.traffic.is_sealed());
                *is_quiet = counts.unsent == 0
                    && has_emptied
                    && (counts.lost == 0 || source.settle(QUIET, WARMING)?);
            }
            Ok(is_quiet.then_some(()))
        })
    }
}
