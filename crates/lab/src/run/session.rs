//! One method's trials on one device. Each waits its turn and is stored as it finishes.

use std::{
    collections::VecDeque,
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

use penstock_methods::{Counts, Measurer};
use penstock_results::{Limit, StoreError, Trial};
use penstock_traffic::{self as traffic, Report};

use super::{
    Bench, Event, Observer, Placement, Sharing, journal::Journal, rig::Rig, turns::Seat, white_box::Profiler,
};

#[allow(missing_docs)]
pub(super) struct Session<'a, 'rig, 'store> {
    pub bench: &'a Bench,
    pub rig: &'a mut Rig<'rig>,
    pub placement: &'a Placement,
    /// The device's threads on each worker's CPU.
    pub threads: Vec<Vec<u32>>,
    pub seat: Seat<'a>,
    pub journal: &'a Journal<'store>,
    pub observer: Observer<'a>,
    pub measurement: i64,
    /// Trials from before an interruption. A search asks for the same ones again, in the same order.
    pub stored: VecDeque<Trial>,
    /// The highest load that they were allowed.
    pub stored_max_load: Option<f64>,
    /// Every trial so far, stored or new.
    pub trials: Vec<Trial>,
    /// The store's failure, which a method can pass on only as text.
    pub store_error: Option<StoreError>,
}

impl Session<'_, '_, '_> {
    /// A trial at all the load that the device takes.
    pub fn flood(&mut self, duration: Duration, profiler: Option<&mut Profiler>) -> Result<Trial, String> {
        self.take_turn()?;
        let flooded = self.rig.flood(duration, profiler)?;
        self.keep(Trial {
            duration: flooded.report.duration.as_secs_f64(),
            sent: flooded.report.sent,
            received: flooded.report.received,
            limited_by: Some(self.blame(flooded.limited_by)),
            ..Trial::default()
        })
    }

    /// A trial at `load`, which is offered as a wire offers it: without waiting for room.
    pub fn paced(&mut self, load: f64, seconds: f64) -> Result<Trial, String> {
        if let Some(trial) = self.replay(load, seconds) {
            return Ok(trial);
        }
        self.offer(load, seconds, |trial| trial.like_a_wire().untimed()).map(|(trial, _)| trial)
    }

    /// A trial in which frames are timed. One that finds no room waits, so that a stall shows.
    pub fn timed(&mut self, load: f64, seconds: f64) -> Result<(Trial, Report), String> {
        self.offer(load, seconds, traffic::Trial::sending_all)
    }

    /// Fixes the method's highest load at `pps`, or at what it was before an interruption.
    pub fn fix_max_load(&mut self, pps: f64) -> Result<f64, String> {
        let pps = self.stored_max_load.unwrap_or(pps);
        let stored = self.journal.set_max_load(self.measurement, pps);
        stored.map(|()| pps).map_err(|error| self.store_error.insert(error).to_string())
    }

    fn offer(
        &mut self,
        load: f64,
        seconds: f64,
        manner: fn(traffic::Trial) -> traffic::Trial,
    ) -> Result<(Trial, Report), String> {
        let trial = manner(self.rig.trial(load, seconds)?);
        self.take_turn()?;
        self.rest();
        let report = self.rig.paced(trial)?;
        Ok((self.keep(self.trial_of(load, seconds, &report))?, report))
    }

    fn replay(&mut self, load: f64, seconds: f64) -> Option<Trial> {
        let trial = self.stored.pop_front()?;
        if (trial.load, trial.duration) != (Some(load), seconds) {
            self.stored.clear();
            return None;
        }
        self.trials.push(trial.clone());
        Some(trial)
    }

    fn take_turn(&mut self) -> Result<(), String> {
        if !self.seat.is_alone() {
            self.rig.suspend()?;
            self.seat.pass();
        }
        self.rig.resume()
    }

    fn rest(&self) {
        let start = Instant::now();
        while let Some(left) =
            self.bench.suite.pause.checked_sub(start.elapsed()).filter(|_| !self.bench.stop.load(Relaxed))
        {
            thread::sleep(left.min(Duration::from_millis(20)));
        }
    }

    fn keep(&mut self, trial: Trial) -> Result<Trial, String> {
        let stored = self.journal.add_trial(self.measurement, trial);
        let trial = stored.map_err(|error| self.store_error.insert(error).to_string())?;
        (self.observer)(Event::Trial(&trial));
        self.trials.push(trial.clone());
        Ok(trial)
    }

    fn trial_of(&self, load: f64, duration: f64, report: &Report) -> Trial {
        let traffic::Counts { sent, unsent, received, lost, duplicate, reordered, late, foreign, .. } =
            report.counts;
        let by_device = (lost + duplicate > 0).then_some(traffic::Limit::Device);
        Trial {
            ended: None,
            load: Some(load),
            duration,
            sent,
            unsent,
            received,
            duplicate,
            reordered,
            late,
            foreign,
            latency_ns: report.latency.map(|latency| latency.mean),
            limited_by: report.limited_by.or(by_device).map(|limit| self.blame(limit)),
        }
    }

    fn blame(&self, limit: traffic::Limit) -> Limit {
        // On one CPU each holds up the other, however long the generator seems to wait.
        let is_apart = self.placement.sharing != Sharing::Cpu && !self.rig.device.leans_on_generator;
        match limit {
            traffic::Limit::Device if is_apart => Limit::Device,
            traffic::Limit::Device | traffic::Limit::Generator => Limit::Generator,
            traffic::Limit::Link => Limit::Link,
        }
    }
}

/// A duplicate is as bad as a loss, and must not hide one.
pub(super) fn counts_of(trial: &Trial) -> Counts {
    let lost = (trial.sent.saturating_sub(trial.received) + trial.duplicate).min(trial.sent);
    Counts { sent: trial.sent, lost: lost as i64, latency_ns: trial.latency_ns }
}

impl Measurer for Session<'_, '_, '_> {
    fn measure(&mut self, load: f64, duration: f64) -> Result<Counts, String> {
        self.paced(load, duration).map(|trial| counts_of(&trial))
    }
}
