//! A trial's result, as JSON and for people.

use std::fmt::{self, Display};

use penstock_streams::{Stream, Timing, Tracking};
use penstock_traffic::{Counts, Direction, FloodReport, Latency, Limit, Report, Traffic};
use serde::Serialize;

use super::streams::{self, StreamOutcome};
use crate::output::Table;

/// What was not measured is `None`.
#[derive(Default, Serialize)]
pub struct Outcome {
    seconds: f64,
    /// The mean, as in `bench`.
    frame_size: f64,
    frame_mix: Option<String>,
    sent: u64,
    unsent: Option<u64>,
    received: u64,
    lost: u64,
    /// The part of `lost` that had no way back, which the table shows apart.
    #[serde(skip)]
    one_way: u64,
    duplicate: Option<u64>,
    reordered: Option<u64>,
    late: Option<u64>,
    foreign: Option<u64>,
    sent_bytes: Option<u64>,
    received_bytes: Option<u64>,
    latency_ns: Option<Latency>,
    latency_floor_ns: Option<Latency>,
    directions: Option<Vec<Way>>,
    samples: Option<Samples>,
    limited_by: Option<Limit>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    streams: Vec<StreamOutcome>,
}

/// The frames that came back from one port.
#[derive(Serialize)]
struct Way {
    from_port: usize,
    to_port: usize,
    received: u64,
    latency_ns: Option<Latency>,
    histogram: String,
}

impl Way {
    fn of(&Direction { from_port, to_port, ref latencies }: &Direction) -> Self {
        let (received, latency_ns) = (latencies.frames(), latencies.summary());
        Self { from_port, to_port, received, latency_ns, histogram: latencies.encoded() }
    }
}

/// The frames that a flood looked at.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Samples {
    pub taken: u64,
    pub foreign: u64,
}

impl Outcome {
    fn of(traffic: &Traffic) -> Self {
        Self {
            frame_mix: Some(traffic.sizes().to_string()),
            frame_size: traffic.sizes().mean(),
            ..Self::default()
        }
    }

    fn with(self, counts: &Counts) -> Self {
        Self {
            sent: counts.sent,
            unsent: Some(counts.unsent),
            received: counts.received,
            lost: counts.lost,
            one_way: counts.one_way,
            duplicate: Some(counts.duplicate),
            reordered: Some(counts.reordered),
            late: Some(counts.late),
            foreign: Some(counts.foreign),
            sent_bytes: Some(counts.sent_bytes),
            received_bytes: Some(counts.received_bytes),
            ..self
        }
    }

    pub fn streams(report: &penstock_streams::Report, streams: &[Stream]) -> Self {
        let is_paced = streams.iter().all(|stream| stream.pace.timing != Timing::Flood);
        let is_numbered = streams.iter().any(|stream| stream.content.tracking() == Tracking::Full);
        let (counts, each) = (&report.counts, streams.iter().zip(&report.streams));
        Self {
            seconds: report.duration.as_secs_f64(),
            frame_size: counts.sent_bytes as f64 / counts.sent.max(1) as f64,
            unsent: is_paced.then_some(counts.unsent),
            duplicate: (is_numbered || counts.duplicate > 0).then_some(counts.duplicate),
            reordered: is_numbered.then_some(counts.reordered),
            latency_ns: report.latency,
            limited_by: report.limited_by,
            streams: each.map(|(stream, report)| StreamOutcome::new(stream, report, is_paced)).collect(),
            ..Self::default().with(counts)
        }
    }

    pub fn paced(report: &Report, floor: Option<Latency>, traffic: &Traffic) -> Self {
        let Report { duration, counts, latency, directions, limited_by, .. } = report;
        Self {
            seconds: duration.as_secs_f64(),
            latency_ns: *latency,
            latency_floor_ns: floor,
            directions: Some(directions.iter().map(Way::of).collect()),
            limited_by: *limited_by,
            ..Self::of(traffic).with(counts)
        }
    }

    pub fn flood(report: &FloodReport, drained: u64, samples: Samples, traffic: &Traffic) -> Self {
        let received = report.received + drained;
        Self {
            seconds: report.duration.as_secs_f64(),
            sent: report.sent,
            received,
            lost: report.sent.saturating_sub(received),
            samples: Some(samples),
            limited_by: Some(report.limited_by()),
            ..Self::of(traffic)
        }
    }

    /// The frames that could have come back, and did not.
    fn missing(&self) -> u64 {
        self.lost.saturating_sub(self.one_way)
    }

    fn latencies(&self) -> Table {
        let mut table = Table::new(&["latency, ns", "min", "mean", "p50", "p90", "p99", "max"]);
        let ways = self.directions.iter().filter(|ways| ways.len() > 1).flatten();
        let ways = ways.map(|way| (format!("port {} to {}", way.from_port, way.to_port), way.latency_ns));
        let ways = ways.chain(self.streams.iter().map(|stream| (stream.name.clone(), stream.latency_ns)));
        let floor = ("generator's floor".into(), self.latency_floor_ns);
        for (name, latency) in [("all".into(), self.latency_ns)].into_iter().chain(ways).chain([floor]) {
            if let Some(Latency { min, mean, p50, p90, p99, max }) = latency {
                table.row(&[&name, &min, &mean, &p50, &p90, &p99, &max]);
            }
        }
        table
    }

    fn counts(&self) -> Table {
        let mut table = Table::new(&["", "frames", "Mpps", "Gbit/s"]);
        for (name, frames) in [("sent", self.sent), ("received", self.received)] {
            let mpps = frames as f64 / self.seconds.max(1e-9) / 1e6;
            table.row(&[
                &name,
                &frames,
                &format!("{mpps:.6}"),
                &format!("{:.6}", mpps * self.frame_size * 8e-3),
            ]);
        }
        for (name, frames) in [
            ("unsent", self.unsent),
            ("one-way", Some(self.one_way).filter(|&frames| frames > 0)),
            ("lost", Some(self.missing())),
            ("duplicate", self.duplicate),
            ("reordered", self.reordered),
            ("late", self.late),
            ("foreign", self.foreign),
        ] {
            frames.inspect(|frames| table.row(&[&name, frames, &"", &""]));
        }
        table
    }
}

impl Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let size = match &self.frame_mix {
            Some(mix) if mix.contains(':') => format!("size {mix} (mean {:.2})", self.frame_size),
            Some(size) => format!("size {size}"),
            None => format!("mean size {:.2}", self.frame_size),
        };
        writeln!(out, "{:.3} s of frames of {size}, FCS included\n", self.seconds)?;
        if !self.streams.is_empty() {
            writeln!(out, "{}", streams::table(&self.streams))?;
        }
        writeln!(out, "{}", self.counts())?;
        if self.latency_ns.is_some() {
            writeln!(out, "{}", self.latencies())?;
        }
        if let Some(Samples { taken, foreign }) = self.samples {
            writeln!(out, "Of {taken} frames sampled, {foreign} were foreign.")?;
        }
        if self.one_way > 0 {
            writeln!(
                out,
                "One-way frames could not come back: the port that would receive them has no rx= file."
            )?;
        }
        out.write_str(match self.limited_by {
            Some(Limit::Device) => "Limited by the device, which would take no more frames.",
            Some(Limit::Generator) if self.missing() > 0 => {
                "Limited by the generator: it fell behind, so the loss may be its own and not the device's.\n\
                 Give it a core of its own with taskset, or the links a larger ring=, such as ring=16384."
            }
            Some(Limit::Generator) => "Limited by the generator: the device may be able to do more.",
            Some(Limit::Link) => "Limited by a link that went down.",
            None => "",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loss_that_may_be_the_generators_own_comes_with_advice() {
        let advises = |lost, one_way, limited_by| {
            let text = Outcome { lost, one_way, limited_by, ..Outcome::default() }.to_string();
            ["the loss may be its own", "taskset", "ring="].map(|part| text.contains(part))
        };
        assert_eq!(advises(5, 0, Some(Limit::Generator)), [true; 3]);
        assert_eq!(advises(0, 0, Some(Limit::Generator)), [false; 3]);
        assert_eq!(advises(5, 5, Some(Limit::Generator)), [false; 3]);
        assert_eq!(advises(5, 0, Some(Limit::Device)), [false; 3]);
        assert_eq!(advises(5, 0, None), [false; 3]);
    }
}
