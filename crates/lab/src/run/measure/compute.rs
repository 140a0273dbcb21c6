//! The compute reference, timed as `mrr` times a device.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use penstock_methods::statistics::Spread;
use penstock_results::{Cell, Limit, Row, Score, StoreError, Trial};

use crate::{
    COMPUTE, reference,
    run::{
        Bench, Event, Observer,
        journal::Journal,
        placement::Confined,
        white_box::{Profiler, cycles_available},
    },
};

/// Its row, which has been stored, or none if it was interrupted.
pub fn measure(
    bench: &Bench,
    cell: Cell,
    cpu: usize,
    journal: &Journal,
    observer: Observer,
) -> Result<Vec<Row>, StoreError> {
    let (settings, measurement) = (bench.suite.methods.mrr, journal.begin(&cell, COMPUTE, "")?);
    let (mut profiler, mut rates) = (Profiler::attach(&[cpu], &[vec![0]]), Vec::new());
    let mut row = Row { cell, method: COMPUTE.into(), ..Row::default() };
    for _ in 0..settings.trials {
        let trial = trial(bench, cpu, settings.duration, &mut profiler);
        if bench.stop.load(Relaxed) {
            return Ok(Vec::new());
        }
        let Ok(trial) = trial.map_err(|reason| row.error = Some(reason)) else { break };
        let trial = journal.add_trial(measurement, trial)?;
        observer(Event::Trial(&trial));
        rates.push(trial.mpps() * 1e6);
    }
    if let Some(Spread { mean, stdev, .. }) = Spread::of(&rates).filter(|_| row.error.is_none()) {
        let (white_box, cycles_per_packet) = (profiler.finish(), cycles_available(1, mean));
        let (compute, limited_by) = (Some(Score { iterations_per_second: mean, stdev }), Some(Limit::Device));
        row = Row { compute, white_box: Some(white_box), cycles_per_packet, limited_by, ..row };
    }
    journal.finish(vec![(measurement, vec![row])])
}

fn trial(bench: &Bench, cpu: usize, seconds: f64, profiler: &mut Profiler) -> Result<Trial, String> {
    let duration = Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string())?;
    let _confined = Confined::to(&[cpu])?;
    profiler.start();
    let (iterations, taken) = reference::iterate(duration, &bench.stop)?;
    profiler.stop(iterations);
    Ok(Trial { duration: taken.as_secs_f64(), sent: iterations, received: iterations, ..Trial::default() })
}
