//! What each kind of method finds, as JSON and as a table. Rates are in packets a second.

use penstock_methods::{Throughput, back_to_back, frame_loss, latency};
use serde::Serialize;

use crate::output::Table;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Finding {
    Throughput {
        loss_ratio: f64,
        lower: Option<f64>,
        upper: Option<f64>,
        throughput: Option<f64>,
        stdev: Option<f64>,
        regular: bool,
        stable: bool,
    },
    Loss {
        percent: f64,
        load: f64,
        loss_ratio: f64,
    },
    Burst {
        frames: f64,
        min: f64,
        max: f64,
        stdev: Option<f64>,
        unbounded: bool,
        buffer_seconds: Option<f64>,
    },
    Latency {
        percent: f64,
        load: f64,
        loss_ratio: f64,
        latency_ns: Option<f64>,
    },
}

impl Finding {
    pub fn throughput(result: Throughput, stdev: Option<f64>) -> Self {
        let Throughput { loss_ratio, lower, upper, throughput, regular, stable } = result;
        Self::Throughput { loss_ratio, lower, upper, throughput, stdev, regular, stable }
    }

    pub fn losses(outcome: &frame_loss::Outcome) -> Vec<Self> {
        let points = outcome.points.iter().map(|(share, trial)| Self::Loss {
            percent: (share * 1e9).round() / 1e7,
            load: trial.load,
            loss_ratio: trial.loss_ratio(),
        });
        points.collect()
    }

    pub fn burst(outcome: &back_to_back::Outcome) -> Self {
        let back_to_back::Outcome { frames, range: (min, max), stdev, unbounded, buffer_time, .. } = *outcome;
        Self::Burst { frames, min, max, stdev, unbounded, buffer_seconds: buffer_time }
    }

    pub fn latency(point: &latency::Point) -> Self {
        let latency::Point { percent, load, latency_ns, ref trials } = *point;
        let loss_ratio = trials.iter().map(|trial| trial.loss_ratio()).sum::<f64>() / trials.len() as f64;
        Self::Latency { percent, load, loss_ratio, latency_ns }
    }

    /// Each cell of its row, after the column's heading.
    fn cells(&self) -> Vec<(&'static str, String)> {
        let whole = |value: Option<f64>| value.map_or("-".into(), |value| format!("{value:.0}"));
        let spread = |stdev: Option<f64>| stdev.map(|stdev| format!(" ± {stdev:.0}")).unwrap_or_default();
        let verdict = |holds| if holds { "yes" } else { "no" }.to_string();
        match *self {
            Self::Throughput { loss_ratio, lower, upper, throughput, stdev, regular, stable } => vec![
                ("loss ratio", brief(loss_ratio)),
                ("throughput pps", whole(throughput) + &spread(stdev)),
                ("lower", whole(lower)),
                ("upper", whole(upper)),
                ("regular", verdict(regular)),
                ("stable", verdict(stable)),
            ],
            Self::Loss { percent, load, loss_ratio } => vec![
                ("of maximum", format!("{percent}%")),
                ("load pps", whole(Some(load))),
                ("loss ratio", brief(loss_ratio)),
            ],
            Self::Burst { frames, min, max, stdev, unbounded, buffer_seconds } => vec![
                ("frames", whole(Some(frames)) + &spread(stdev)),
                ("min", whole(Some(min))),
                ("max", whole(Some(max))),
                ("unbounded", verdict(unbounded)),
                ("buffer µs", buffer_seconds.map_or("-".into(), |seconds| brief(seconds * 1e6))),
            ],
            Self::Latency { percent, load, loss_ratio, latency_ns } => vec![
                ("of throughput", format!("{percent}%")),
                ("load pps", whole(Some(load))),
                ("loss ratio", brief(loss_ratio)),
                ("latency ns", whole(latency_ns)),
            ],
        }
    }
}

/// The findings of one search, which are all of a kind.
pub fn table(findings: &[Finding]) -> Table {
    let headings = findings.iter().take(1).flat_map(Finding::cells).map(|(heading, _)| heading);
    let mut table = Table::new(&headings.collect::<Vec<_>>());
    for cells in findings.iter().map(Finding::cells) {
        table.row(&cells.iter().map(|(_, cell)| cell as _).collect::<Vec<_>>());
    }
    table
}

/// Three significant digits, so that a tiny figure never reads as none.
pub fn brief(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || rounded >= 1e-4 { rounded.to_string() } else { format!("{rounded:e}") }
}
