//! What every method reports, in one shape.

use std::fmt::{self, Display};

use penstock_methods::{Throughput, Trial, binary, mlr, mrr, plr};
use serde::Serialize;

use crate::output::Table;

#[derive(Serialize)]
pub struct Report {
    method: &'static str,
    trial_seconds: f64,
    timed_out: bool,
    results: Vec<Finding>,
    trials: Vec<Step>,
}

/// Rates are in packets a second.
#[derive(Serialize)]
struct Finding {
    loss_ratio: f64,
    lower: Option<f64>,
    upper: Option<f64>,
    throughput: Option<f64>,
    stdev: Option<f64>,
    regular: bool,
    stable: bool,
}

#[derive(Serialize)]
struct Step {
    load: f64,
    duration: f64,
    sent: u64,
    lost: i64,
    loss_ratio: f64,
}

impl Report {
    fn new(method: &'static str, trials: &[Trial], results: Vec<Finding>) -> Self {
        let step = |trial: &Trial| Step {
            load: trial.load,
            duration: trial.duration,
            sent: trial.counts.sent,
            lost: trial.counts.lost,
            loss_ratio: trial.loss_ratio(),
        };
        let trial_seconds = trials.iter().fold(0.0, |sum, trial| sum + trial.duration);
        Self { method, trial_seconds, timed_out: false, results, trials: trials.iter().map(step).collect() }
    }

    /// Whether it passes `--gate`.
    pub fn is_sound(&self) -> bool {
        self.results.iter().all(|finding| finding.regular && finding.stable)
    }
}

impl From<Throughput> for Finding {
    fn from(Throughput { loss_ratio, lower, upper, throughput, regular, stable }: Throughput) -> Self {
        Self { loss_ratio, lower, upper, throughput, stdev: None, regular, stable }
    }
}

impl From<mlr::Outcome> for Report {
    fn from(mlr::Outcome { trials, results, timed_out }: mlr::Outcome) -> Self {
        Self { timed_out, ..Self::new("mlr", &trials, results.into_iter().map(Finding::from).collect()) }
    }
}

impl From<plr::Outcome> for Report {
    fn from(plr::Outcome { trials, result }: plr::Outcome) -> Self {
        Self::new("plr", &trials, vec![result.into()])
    }
}

impl From<binary::Outcome> for Report {
    fn from(binary::Outcome { trials, result }: binary::Outcome) -> Self {
        Self::new("binary", &trials, vec![result.into()])
    }
}

impl From<mrr::Outcome> for Report {
    fn from(mrr::Outcome { trials, result, stdev }: mrr::Outcome) -> Self {
        Self::new("mrr", &trials, vec![Finding { stdev, ..result.into() }])
    }
}

/// Three significant digits, so that a tiny loss never reads as none.
pub fn ratio(ratio: f64) -> String {
    let rounded: f64 = format!("{ratio:.2e}").parse().unwrap_or(ratio);
    if rounded == 0.0 || rounded >= 1e-4 { rounded.to_string() } else { format!("{rounded:e}") }
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rate = |pps: Option<f64>| pps.map_or("-".into(), |pps| format!("{pps:.0}"));
        let verdict = |holds| if holds { "yes" } else { "no" };
        let mut table = Table::new(&["loss ratio", "throughput pps", "lower", "upper", "regular", "stable"]);
        for finding in &self.results {
            let spread = finding.stdev.map(|stdev| format!(" ± {stdev:.0}")).unwrap_or_default();
            table.row(&[
                &ratio(finding.loss_ratio),
                &(rate(finding.throughput) + &spread),
                &rate(finding.lower),
                &rate(finding.upper),
                &verdict(finding.regular),
                &verdict(finding.stable),
            ]);
        }
        let (count, seconds) = (self.trials.len(), (self.trial_seconds * 1e3).round() / 1e3);
        let plural = if count == 1 { "" } else { "s" };
        let ending = if self.timed_out { ", cut short by the time limit" } else { "" };
        writeln!(out, "{table}\n{count} trial{plural}, {seconds} s in all{ending}")
    }
}
