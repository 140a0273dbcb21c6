//! Runs as CSV. A column may be added at the end, but never renamed, moved or removed.

use serde_json::{Value, json};

use crate::{Row, Run, printable};

const RUN: &[&str] = &["run", "started", "suite", "label", "host", "commit"];
/// The columns that tell what a result is of.
pub(crate) const CELL: &[&str] = &[
    "workload",
    "device",
    "size",
    "scale",
    "ports",
    "workers",
    "smt",
    "frequency_mhz",
    "line_rate_bps",
    "cabling",
    "condition",
    "container",
    "instances",
    "topology",
    "services",
    "functions",
    "method",
];
#[rustfmt::skip]
const ROW: &[&str] = &[
    "frame_size", "mpps", "mpps_stdev", "mpps_lower", "mpps_upper", "gbps", "loss_ratio", "regular", "stable",
    "cycles_per_packet", "limited_by", "checked", "setup", "worker_cpus", "generator_cpu", "caveats",
    "ratio_of", "ratio", "ratio_lower", "ratio_upper", "ratio_pairs",
    "percent", "offered_mpps", "lost_ratio", "generator_lag",
    "from_port", "to_port", "min_ns", "mean_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns",
    "burst_frames", "buffer_seconds", "iterations_per_second", "core_share",
    "other_cpus", "oversubscribed", "service_unit", "service_rate", "service_lower", "service_upper", "service_failed",
    "added", "added_count", "change_seconds", "blocked_gross", "blocked_control", "blocked", "blocked_lower", "blocked_upper",
    "error", "skipped",
];
#[rustfmt::skip]
const TRIAL: &[&str] = &[
    "measurement", "max_load", "trial", "ended", "load", "duration", "sent", "unsent", "received", "duplicate",
    "reordered", "late", "foreign", "latency_ns", "limited_by", "mpps", "loss_ratio",
];

/// A line for each row, or for each point of a row of `latency` or `frame-loss`.
pub fn rows_as_csv(runs: &[Run]) -> String {
    let mut sheet = Sheet::new(ROW);
    for run in runs {
        let heading = heading(run);
        for row in run.rows() {
            let (figures, details) = (json!(row), details(row));
            points(row).iter().for_each(|point| sheet.add(&[&heading, point, &details, &figures]));
        }
    }
    sheet.text
}

/// A line for each trial.
pub fn trials_as_csv(runs: &[Run]) -> String {
    let mut sheet = Sheet::new(TRIAL);
    for run in runs {
        let heading = heading(run);
        for measurement in &run.measurements {
            let cell = json!(measurement.cell);
            // A host's trials count bytes or requests.
            let has_frames =
                measurement.results.iter().all(|row| row.service_rate.is_none() || row.mpps.is_some());
            for (index, trial) in measurement.trials.iter().enumerate() {
                let more = json!({
                    "method": measurement.method, "measurement": measurement.id, "trial": index + 1,
                    "max_load": measurement.max_load, "mpps": has_frames.then(|| trial.mpps()),
                    "loss_ratio": trial.loss_ratio(),
                });
                sheet.add(&[&heading, &cell, &more, &json!(trial)]);
            }
        }
    }
    sheet.text
}

fn heading(Run { id, started, heading, .. }: &Run) -> Value {
    json!({
        "run": id, "started": started, "suite": heading.suite, "label": heading.label,
        "host": heading.environment.get("host"), "commit": heading.build.get("commit"),
    })
}

fn details(row: &Row) -> Value {
    let (ratio, burst, compute) = (json!(row.ratio), json!(row.back_to_back), json!(row.compute));
    let cpus = row.cpus.as_ref();
    let (service, blocked) = (json!(row.service_rate), json!(row.blocked));
    let listed = |cpus: &[usize]| Vec::from_iter(cpus.iter().map(usize::to_string)).join(" ");
    let (workers, network) =
        (cpus.map(|cpus| listed(&cpus.workers)), cpus.filter(|it| !it.others.is_empty()));
    let offered = row.back_to_back.as_ref().map(|it| it.mpps).or(row.blocked.as_ref().map(|it| it.mpps));
    json!({
        "other_cpus": network.map(|it| listed(&it.others)), "oversubscribed": network.map(|it| it.oversubscribed),
        "service_unit": service["unit"], "service_rate": service["value"], "service_failed": service["failed"],
        "service_lower": service["lower"], "service_upper": service["upper"],
        "added": blocked["added"], "added_count": blocked["count"], "change_seconds": blocked["change"],
        "blocked_gross": blocked["gross"], "blocked_control": blocked["control"], "blocked": blocked["net"],
        "blocked_lower": blocked["lower"], "blocked_upper": blocked["upper"],
        "worker_cpus": workers, "generator_cpu": cpus.and_then(|cpus| cpus.generator), "mean_ns": row.latency_ns,
        "caveats": (!row.caveats.is_empty()).then(|| row.caveats.join(" | ")),
        "ratio_of": ratio["of"], "ratio": ratio["value"],
        "ratio_lower": ratio["lower"], "ratio_upper": ratio["upper"], "ratio_pairs": ratio["pairs"],
        "offered_mpps": offered, "burst_frames": burst["frames"],
        "buffer_seconds": burst["buffer_seconds"],
        "iterations_per_second": compute["iterations_per_second"],
    })
}

/// One that is empty, if the row has none.
fn points(row: &Row) -> Vec<Value> {
    let latencies = row.latency.iter().flat_map(|latency| &latency.points).map(|point| {
        json!({
            "percent": point.percent, "offered_mpps": point.mpps, "lost_ratio": point.loss_ratio,
            "generator_lag": point.generator_lag, "from_port": point.from_port, "to_port": point.to_port,
            "min_ns": point.min, "mean_ns": point.mean, "max_ns": point.max,
            "p50_ns": point.p50, "p90_ns": point.p90, "p99_ns": point.p99,
        })
    });
    let losses = row.frame_loss.iter().flatten().map(|point| {
        json!({
            "percent": point.percent, "offered_mpps": point.mpps, "lost_ratio": point.loss_ratio,
            "limited_by": point.limited_by,
        })
    });
    let points = Vec::from_iter(latencies.chain(losses));
    if points.is_empty() { vec![Value::Null] } else { points }
}

struct Sheet {
    columns: Vec<&'static str>,
    text: String,
}

impl Sheet {
    fn new(own_columns: &[&'static str]) -> Self {
        let columns = [RUN, CELL, own_columns].concat();
        Self { text: columns.join(",") + "\n", columns }
    }

    /// Each column is taken from the first of `sources` that has it.
    fn add(&mut self, sources: &[&Value]) {
        let field = |column: &&str| match sources.iter().find_map(|source| source.get(column)) {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => as_text(text),
            Some(figure) => figure.to_string(),
        };
        self.text += &(Vec::from_iter(self.columns.iter().map(field)).join(",") + "\n");
    }
}

/// Always in quotes, to tell the label 1.10 from a number, and never a formula.
fn as_text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = Vec::from_iter(text.split('\n').map(printable)).join("\n");
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}
