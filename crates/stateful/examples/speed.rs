//! Measures stateful traffic over memif, and builds far sooner than the whole program.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use penstock_ports::DeviceSpec;
use penstock_runtime::{BATCH, Batch};
use penstock_stateful::{Scenario, Trial};
use penstock_traffic::Generator;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).collect();
    match &words[..] {
        [only] if only == "patch" => patch(),
        [kind, sessions, tps, seconds @ ..] if seconds.len() <= 1 => {
            let seconds = seconds.first().map(|seconds| seconds.parse()).transpose()?;
            let duration = seconds.map(Duration::try_from_secs_f64).transpose()?;
            measure(
                Scenario::new(kind.parse()?, sessions.parse()?),
                Trial { duration, ..Trial::once(tps.parse()?) },
            )
        }
        _ => Err("run both `speed patch` and `speed KIND SESSIONS TPS [SECONDS]`".into()),
    }
}

fn open(options: &str) -> Result<Generator> {
    let link = |id| format!("memif:@speed,id={id},{options}").parse::<DeviceSpec>();
    let mut generator = Generator::open_for(&[("0", &link(0)?), ("1", &link(1)?)], 8192, false)?;
    generator
        .wait_for_links(Duration::from_secs(10), &false.into())
        .map_err(|_| "the other end is not running")?;
    Ok(generator)
}

/// Passes frames between the links until they go down.
fn patch() -> Result<()> {
    let mut generator = open("zero_copy=true")?;
    let (mut parts, mut batches) = (generator.lend(), [Batch::new(), Batch::new()]);
    while parts.ports[0][0].is_up() {
        for (port, batch) in batches.iter_mut().enumerate() {
            let room = BATCH - batch.len();
            parts.ports[port][0].receive(parts.context, batch, room);
            parts.ports[port ^ 1][0].send(parts.context, batch);
        }
    }
    batches.into_iter().for_each(|batch| parts.context.buffers.free_all(batch));
    Ok(())
}

fn measure(scenario: Scenario, trial: Trial) -> Result<()> {
    let (mut generator, begun) = (open("role=server")?, Instant::now());
    let outcome = scenario.run(&mut generator, trial, &false.into())?;
    let (took, transactions) = (begun.elapsed(), outcome.transactions);
    println!(
        "{} over {} sessions: {:.2} Mtps, {} unstarted, {} incomplete, limited by {:?}, in {took:.2?}",
        scenario.kind,
        scenario.sessions,
        transactions.completed as f64 / outcome.seconds / 1e6,
        outcome.unstarted(),
        transactions.started - transactions.completed,
        outcome.limited_by,
    );
    Ok(())
}
