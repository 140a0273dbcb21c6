//! Latency in each direction at shares of a throughput, beside the generator's own.

use penstock_methods::latency;
use penstock_results::{Latency, LatencyPoint, Row};
use penstock_traffic::{self as traffic, Direction, Generator, Report};

use super::Brief;
use crate::run::{
    rig::MOST_READ,
    session::{Session, counts_of},
};

/// The longest that the generator times itself at each load, in seconds.
pub const LONGEST_FLOOR: f64 = 0.1;

pub fn measure(session: &mut Session, brief: &Brief) -> Result<Row, String> {
    let methods = &session.bench.suite.methods;
    let (settings, of) = (&methods.latency, methods.latency_of(brief.methods).unwrap_or_default());
    if session.crew.first().loaded.case.traffic.is_sealed() {
        let reason = "its frames are encrypted, so they cannot be stamped and timed on their way";
        return Ok(brief.skipped(reason));
    }
    let Some(mpps) = brief.result_of(of).and_then(|row| row.mpps).filter(|&mpps| mpps > 0.0) else {
        return Ok(brief.skipped(&format!("there is no {of} to take shares of")));
    };
    // The trials of one load are merged as they come, since each histogram is large.
    let mut merged: Vec<Merged> = Vec::new();
    let mut timed = |load, duration| {
        let (trial, report) = session.timed(load, duration)?;
        match merged.last_mut().filter(|last| last.trials < settings.trials) {
            Some(last) => last.add(&report),
            None => merged.push(Merged::of(report)),
        }
        Ok(counts_of(&trial))
    };
    let found =
        latency::search(&mut timed, mpps * 1e6, settings.clone()).map_err(|error| error.to_string())?;

    let (mut points, mut floor) = (Vec::new(), Vec::new());
    let traffic = &session.crew.first().loaded.case.traffic.plain();
    let mut looped = Generator::looped(traffic).map_err(|error| error.to_string())?;
    for (found, merged) in found.points.iter().zip(&merged) {
        points.extend(merged.points(found));
        let load = found.load.min(MOST_READ);
        let trial = session.crew.first().trial(load, settings.duration.min(LONGEST_FLOOR))?;
        let alone = looped.paced(traffic, trial, &session.bench.stop).map_err(|error| error.to_string())?;
        floor.extend(Merged::of(alone).points(found).next().map(|point| LatencyPoint {
            to_port: 0,
            mpps: load / 1e6,
            ..point
        }));
    }
    let limited_by = brief.result_of(of).and_then(|row| row.limited_by);
    Ok(Row { latency: Some(Latency { of: of.into(), points, floor }), limited_by, ..brief.blank.clone() })
}

/// The trials at one load.
struct Merged {
    trials: u32,
    directions: Vec<Direction>,
    /// Summed over the trials.
    loss_ratio: f64,
    lag: f64,
}

impl Merged {
    fn of(Report { directions, counts, lag, .. }: Report) -> Self {
        Self { trials: 1, directions, loss_ratio: counts.loss_ratio(), lag }
    }

    fn add(&mut self, report: &Report) {
        for (sum, more) in self.directions.iter_mut().zip(&report.directions) {
            sum.latencies.merge(&more.latencies);
        }
        self.trials += 1;
        self.loss_ratio += report.counts.loss_ratio();
        self.lag += report.lag;
    }

    /// One for each direction in which a frame came back.
    fn points(&self, found: &latency::Point) -> impl Iterator<Item = LatencyPoint> {
        self.directions.iter().filter_map(|Direction { from_port, to_port, latencies }| {
            let traffic::Latency { min, mean, p50, p90, p99, max } = latencies.summary()?;
            Some(LatencyPoint {
                percent: found.percent,
                mpps: found.load / 1e6,
                from_port: *from_port as u32,
                to_port: *to_port as u32,
                frames: latencies.frames(),
                loss_ratio: self.loss_ratio / f64::from(self.trials),
                generator_lag: self.lag / f64::from(self.trials),
                min,
                mean,
                p50,
                p90,
                p99,
                max,
                percentiles: latencies.percentiles(),
                histogram: latencies.encoded(),
            })
        })
    }
}
