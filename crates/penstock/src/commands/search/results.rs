//! What every method reports, in one shape.

use std::fmt::{self, Display};

use penstock_methods::{Throughput, Trial, back_to_back, frame_loss, latency};
use serde::Serialize;

use super::findings::{self, Finding};

#[derive(Serialize)]
pub struct Report {
    method: &'static str,
    trial_seconds: f64,
    pub timed_out: bool,
    results: Vec<Finding>,
    trials: Vec<Step>,
    /// Why it does not pass `--gate`.
    #[serde(skip)]
    pub flaw: Option<&'static str>,
}

#[derive(Serialize)]
struct Step {
    load: f64,
    duration: f64,
    sent: u64,
    lost: i64,
    loss_ratio: f64,
    latency_ns: Option<u64>,
}

impl Report {
    fn new<'a>(
        method: &'static str,
        trials: impl IntoIterator<Item = &'a Trial>,
        results: Vec<Finding>,
        flaw: Option<&'static str>,
    ) -> Self {
        let step = |trial: &Trial| Step {
            load: trial.load,
            duration: trial.duration,
            sent: trial.counts.sent,
            lost: trial.counts.lost,
            loss_ratio: trial.loss_ratio(),
            latency_ns: trial.counts.latency_ns,
        };
        let trials: Vec<_> = trials.into_iter().map(step).collect();
        let trial_seconds = trials.iter().fold(0.0, |sum, trial| sum + trial.duration);
        Self { method, trial_seconds, timed_out: false, results, trials, flaw }
    }

    pub fn throughput(
        method: &'static str,
        trials: &[Trial],
        results: &[Throughput],
        stdev: Option<f64>,
    ) -> Self {
        let is_sound = results.iter().all(|result| result.regular && result.stable);
        let findings = results.iter().map(|&result| Finding::throughput(result, stdev)).collect();
        Self::new(method, trials, findings, (!is_sound).then_some("not every result is regular and stable"))
    }
}

impl From<frame_loss::Outcome> for Report {
    fn from(outcome: frame_loss::Outcome) -> Self {
        let flaw = (!outcome.complete).then_some("no two trials in a row were clean");
        Self::new(
            "frame-loss",
            outcome.points.iter().map(|(_, trial)| trial),
            Finding::losses(&outcome),
            flaw,
        )
    }
}

impl From<back_to_back::Outcome> for Report {
    fn from(outcome: back_to_back::Outcome) -> Self {
        let too_long = outcome.unbounded.then_some("the longest burst was forwarded whole");
        let flaw = too_long.or((outcome.frames == 0.0).then_some("no burst was forwarded whole"));
        Self::new("back-to-back", &outcome.trials, vec![Finding::burst(&outcome)], flaw)
    }
}

impl From<latency::Outcome> for Report {
    fn from(latency::Outcome { points }: latency::Outcome) -> Self {
        let is_silent = points.iter().any(|point| point.latency_ns.is_none());
        let flaw = is_silent.then_some("nothing came back at one of the loads");
        let trials = points.iter().flat_map(|point| &point.trials);
        Self::new("latency", trials, points.iter().map(Finding::latency).collect(), flaw)
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (count, seconds) = (self.trials.len(), (self.trial_seconds * 1e3).round() / 1e3);
        let plural = if count == 1 { "" } else { "s" };
        let ending = if self.timed_out { ", cut short by the time limit" } else { "" };
        writeln!(out, "{}\n{count} trial{plural}, {seconds} s in all{ending}", findings::table(&self.results))
    }
}
