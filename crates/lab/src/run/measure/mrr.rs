//! The maximum receive rate, and the workers' cost at that load.

use std::time::Duration;

use penstock_host::counters::pinned_threads;
use penstock_methods::statistics::Spread;
use penstock_results::{Row, Trial};

use super::{Brief, chief_limit};
use crate::run::{session::Session, white_box::Profiler};

pub fn measure(session: &mut Session, brief: &Brief) -> Result<Row, String> {
    let settings = session.bench.suite.methods.mrr;
    let duration = Duration::try_from_secs_f64(settings.duration).map_err(|error| error.to_string())?;
    let processes = session.rig.device.processes();
    let mut profiler = (!processes.is_empty())
        .then(|| Profiler::attach(&session.placement.workers, |cpu| pinned_threads(&processes, cpu)));
    for _ in 0..settings.trials {
        match brief.line_pps {
            Some(pps) => session.paced(pps, settings.duration, profiler.as_mut())?,
            None => session.flood(duration, profiler.as_mut())?,
        };
    }
    let rates: Vec<_> = session.trials.iter().map(Trial::mpps).collect();
    let Spread { mean, stdev, margin } = Spread::of(&rates).ok_or("mrr needs a trial")?;
    let (white_box, cycles_per_packet) = profiler.map(Profiler::finish).unzip();
    Ok(Row {
        mpps_stdev: stdev,
        mpps_lower: margin.map(|margin| (mean - margin).max(0.0)),
        mpps_upper: margin.map(|margin| mean + margin),
        cycles_per_packet: cycles_per_packet.flatten(),
        limited_by: Some(chief_limit(&session.trials, brief.ceiling())),
        white_box,
        ..brief.at_rate(session, Some(mean * 1e6))
    })
}
