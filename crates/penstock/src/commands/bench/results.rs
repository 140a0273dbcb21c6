//! The results of a bench, as JSON and for people.

use std::fmt::{self, Display};

use penstock_lab::{Failure, Measurement, Workload};
use penstock_runtime::memory::Pages;
use penstock_traffic::Limit;
use serde::Serialize;

use crate::output::Table;

#[derive(Default, Serialize)]
pub struct Results {
    results: Vec<Row>,
}

/// A row has its figures, or else `error` and `log`.
#[derive(Serialize)]
struct Row {
    workload: &'static str,
    device: &'static str,
    method: &'static str,
    frame_size: Option<f64>,
    mpps: Option<f64>,
    mpps_stdev: Option<f64>,
    gbps: Option<f64>,
    cycles_per_packet: Option<f64>,
    cycles_per_packet_stdev: Option<f64>,
    limited_by: Option<Limit>,
    pages: Option<Pages>,
    checked: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    log: Option<String>,
}

impl Results {
    pub fn add(&mut self, workload: &dyn Workload, outcome: Result<Measurement, Failure>) {
        let figures = outcome.as_ref().ok().copied();
        let (error, log) = outcome.err().map(|failure| (failure.reason, failure.log)).unzip();
        self.results.push(Row {
            workload: workload.name(),
            device: "penstock",
            method: "mrr",
            frame_size: figures.map(|figures| figures.frame_size),
            mpps: figures.map(|figures| figures.mpps.mean),
            mpps_stdev: figures.and_then(|figures| figures.mpps.stdev),
            gbps: figures.map(|figures| figures.mpps.mean * figures.frame_size * 8e-3),
            cycles_per_packet: figures.map(|figures| figures.cycles_per_packet.mean),
            cycles_per_packet_stdev: figures.and_then(|figures| figures.cycles_per_packet.stdev),
            limited_by: figures.map(|figures| figures.limited_by),
            pages: figures.map(|figures| figures.pages),
            checked: figures.map(|figures| figures.checked),
            error,
            log,
        });
    }

    /// The workloads that have no figures.
    pub fn failed(&self) -> Vec<&'static str> {
        self.results.iter().filter(|row| row.error.is_some()).map(|row| row.workload).collect()
    }
}

fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// A mean, and its deviation as a share of it. The padding keeps the means in a column aligned.
fn with_spread(mean: Option<f64>, stdev: Option<f64>) -> String {
    or_dash(mean.map(|mean| match stdev {
        Some(stdev) => format!("{mean:.1} {:>6}", format!("±{:.1}%", 100.0 * stdev / mean)),
        None => format!("{mean:.1}"),
    }))
}

impl Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut table = Table::new(&["workload", "size", "Mpps", "Gbit/s", "cycles/packet", "limited by"]);
        for row in &self.results {
            table.row(&[
                &row.workload,
                &or_dash(row.frame_size),
                &with_spread(row.mpps, row.mpps_stdev),
                &with_spread(row.gbps, None),
                &with_spread(row.cycles_per_packet, row.cycles_per_packet_stdev),
                &row.limited_by.map_or("FAILED".into(), |limit| limit.to_string()),
            ]);
        }
        writeln!(out, "{table}")?;
        let mut pages: Vec<_> = self.results.iter().filter_map(|row| Some(row.pages?.to_string())).collect();
        pages.sort();
        pages.dedup();
        if !pages.is_empty() {
            let checked: u64 = self.results.iter().filter_map(|row| row.checked).sum();
            writeln!(
                out,
                "Maximum receive rate of one core over memif, both ways: mean ± standard deviation."
            )?;
            writeln!(out, "Buffers on {}; {checked} sampled frames were right.", pages.join(" or "))?;
        }
        if self.results.iter().any(|row| row.limited_by == Some(Limit::Generator)) {
            writeln!(
                out,
                "Where the generator was the limit, the data plane may do more, at fewer cycles a packet."
            )?;
        }
        Ok(())
    }
}
