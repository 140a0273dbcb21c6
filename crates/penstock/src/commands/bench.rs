//! `bench`: the data plane's speed on this machine.

mod progress;
mod results;

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use clap::builder::{PossibleValue, PossibleValuesParser};
use penstock_host::{Topology, allowed_cpus};
use penstock_lab::{Bench, Launcher, Placement, Sharing, WORKLOADS, Workload};
use progress::Progress;
use results::Results;

use super::generate::trial_duration;
use crate::{Failure, logging, output::Output, signals};

/// How long the data plane may take to start, answer or forward.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: all]
    #[arg(value_name = "WORKLOAD", value_parser = workload_names())]
    workloads: Vec<String>,
    /// How many trials of each workload
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    trials: u32,
    /// How long each trial lasts
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = trial_duration)]
    duration: Duration,
    #[command(flatten)]
    output: Output,
}

fn workload_names() -> PossibleValuesParser {
    WORKLOADS.iter().map(|workload| PossibleValue::new(workload.name()).help(workload.summary())).into()
}

pub fn run(args: Args) -> Result<(), Failure> {
    // The links are the bench's own affair, and a row reports one that fails.
    logging::mute_ports();
    let stop = signals::stop_flag()?;
    let (trials, trial_duration) = (args.trials, args.duration);
    let bench =
        Bench { launcher: launcher()?, placement: placement()?, trials, trial_duration, patience: PATIENCE };
    let workloads = args.chosen();
    announce(&bench, workloads.len());
    let mut results = Results::default();
    for workload in workloads {
        let mut progress = Progress::start(workload, trials);
        let outcome = bench.measure(workload, &stop, &mut |done| progress.show(done));
        drop(progress);
        if stop.load(Relaxed) {
            break;
        }
        if let Err(failure) = &outcome {
            let log: String = failure.log.lines().map(|line| format!("\n  | {line}")).collect();
            tracing::error!("{}: {failure}{log}", workload.name());
        }
        results.add(workload, outcome);
    }
    args.output.print(&results, &results)?;
    match results.failed() {
        _ if stop.load(Relaxed) => Err(Failure::work("interrupted")),
        failed if failed.is_empty() => Ok(()),
        failed => Err(Failure::work(format!("no result for {}", failed.join(", ")))),
    }
}

impl Args {
    fn chosen(&self) -> Vec<&'static dyn Workload> {
        let named = |name: &String| WORKLOADS.iter().copied().find(|workload| workload.name() == name);
        if self.workloads.is_empty() {
            WORKLOADS.to_vec()
        } else {
            self.workloads.iter().filter_map(named).collect()
        }
    }
}

/// This same program.
fn launcher() -> Result<Launcher, Failure> {
    let program = std::env::current_exe()
        .map_err(|error| Failure::work(format!("cannot find this program: {error}")))?;
    Ok(Launcher { program, arguments: Vec::new() })
}

fn placement() -> Result<Placement, Failure> {
    let allowed = allowed_cpus().map_err(|error| Failure::work(format!("cannot list the CPUs: {error}")))?;
    Placement::choose(&Topology::local(), &allowed).ok_or_else(|| Failure::work("there is no CPU to run on"))
}

fn announce(bench: &Bench, workloads: usize) {
    let Placement { device, generator, sharing } = bench.placement;
    let seconds = bench.trial_duration.as_secs_f64() * f64::from(bench.trials + 1) * workloads as f64;
    tracing::info!("data plane on CPU {device}, generator on CPU {generator}; about {} s", seconds.ceil());
    if cfg!(debug_assertions) {
        tracing::warn!("this is a debug build, which is several times slower; build with --release");
    }
    match sharing {
        Sharing::Nothing => {}
        Sharing::Core => tracing::warn!("the two CPUs are threads of one core, so each slows the other"),
        Sharing::Cpu => {
            tracing::warn!("there is only one CPU, so the figures show the scheduler, not the data plane")
        }
    }
}
