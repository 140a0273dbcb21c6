//! Latency in each direction at shares of a throughput, beside the generator's own.

use penstock_methods::latency;
use penstock_results::{Latency, LatencyPoint, Row, Trial};
use penstock_traffic::{self as traffic, Direction, Generator};

use super::Brief;
use crate::run::session::{Session, counts_of};

/// The longest that the generator times itself at each load, in seconds.
pub const LONGEST_FLOOR: f64 = 0.1;

pub fn measure(session: &mut Session, brief: &Brief) -> Result<Row, String> {
    let methods = &session.bench.suite.methods;
    let (settings, of) = (&methods.latency, methods.latency_of(brief.methods).unwrap_or_default());
    let Some(mpps) = brief.result_of(of).and_then(|row| row.mpps).filter(|&mpps| mpps > 0.0) else {
        return Ok(Row {
            skipped: Some(format!("there is no {of} to take shares of")),
            ..brief.blank.clone()
        });
    };
    // The trials of one load are merged as they come, since each histogram is large.
    let mut merged: Vec<Vec<Direction>> = Vec::new();
    let mut timed = |load, duration| {
        let (trial, report) = session.timed(load, duration)?;
        match merged.get_mut((session.trials.len() - 1) / settings.trials as usize) {
            Some(sums) => sums
                .iter_mut()
                .zip(&report.directions)
                .for_each(|(sum, more)| sum.latencies.merge(&more.latencies)),
            None => merged.push(report.directions),
        }
        Ok(counts_of(&trial))
    };
    let found =
        latency::search(&mut timed, mpps * 1e6, settings.clone()).map_err(|error| error.to_string())?;

    let (mut points, mut floor) = (Vec::new(), Vec::new());
    let traffic = &session.rig.loaded.case.traffic;
    let mut looped = Generator::looped(traffic).map_err(|error| error.to_string())?;
    for ((found, directions), trials) in
        found.points.iter().zip(&merged).zip(session.trials.chunks(settings.trials as usize))
    {
        let loss_ratio = trials.iter().map(Trial::loss_ratio).sum::<f64>() / trials.len() as f64;
        points.extend(directions.iter().filter_map(|direction| point(found, direction, loss_ratio)));
        let trial = session.rig.trial(found.load, settings.duration.min(LONGEST_FLOOR))?;
        let alone = looped.paced(traffic, trial, &session.bench.stop).map_err(|error| error.to_string())?;
        let first =
            alone.directions.first().and_then(|direction| point(found, direction, alone.counts.loss_ratio()));
        floor.extend(first.map(|point| LatencyPoint { to_port: 0, ..point }));
    }
    let limited_by = brief.result_of(of).and_then(|row| row.limited_by);
    Ok(Row { latency: Some(Latency { of: of.into(), points, floor }), limited_by, ..brief.blank.clone() })
}

fn point(found: &latency::Point, direction: &Direction, loss_ratio: f64) -> Option<LatencyPoint> {
    let Direction { from_port, to_port, latencies } = direction;
    let traffic::Latency { min, mean, p50, p90, p99, max } = latencies.summary()?;
    Some(LatencyPoint {
        percent: found.percent,
        mpps: found.load / 1e6,
        from_port: *from_port as u32,
        to_port: *to_port as u32,
        frames: latencies.frames(),
        loss_ratio,
        min,
        mean,
        p50,
        p90,
        p99,
        max,
        percentiles: latencies.percentiles(),
        histogram: latencies.encoded(),
    })
}
