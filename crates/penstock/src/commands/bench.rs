//! `bench`: runs a suite, and stores and prints its results.

pub mod choice;
pub mod cluster;
mod findings;
mod heading;
mod plan;
mod progress;
mod tables;

use std::sync::atomic::Ordering::Relaxed;

use choice::Choice;
use cluster::ClusterOptions;
use penstock_host::{Topology, allowed_cpus};
use penstock_lab::{
    Bench, Cpus,
    devices::{Launcher, start_over_if_unprivileged},
};
use penstock_results::{Run, Store, check_label};
use progress::Progress;
use serde_json::json;

use crate::{Failure, db_option::DbOption, logging, output::Output, signals};

#[derive(clap::Args)]
#[command(after_help = choice::help())]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Go on with an interrupted run [default: the last]
    #[arg(long, value_name = "RUN", num_args = 0..=1, default_missing_value = "last", conflicts_with_all = ["Choice", "label"], conflicts_with_all = ClusterOptions::STORED)]
    resume: Option<String>,
    /// A name to find the run by
    #[arg(long, value_name = "TEXT", value_parser = |text: &str| check_label(text).map(|()| text.to_owned()))]
    label: Option<String>,
    /// List what would be measured, where and for how long, and stop
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    db: DbOption,
    #[command(flatten)]
    output: Output,
    #[command(flatten, next_help_heading = "On Kubernetes")]
    cluster: ClusterOptions,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // The links are the bench's own affair, and a row reports one that fails.
    logging::mute_ports();
    let (stop, path) = (signals::stop_flag()?, args.db.path());
    if cluster::is_meant(&args) {
        return cluster::run(args, stop);
    }
    let find = |name: &str| Store::open_existing(&path).and_then(|store| store.run(store.find(name)?));
    let interrupted = args.resume.as_deref().map(find).transpose()?;
    let suite = interrupted.as_ref().map_or_else(|| args.choice.suite(), choice::suite_of)?;
    let cpus = cpus()?;
    let bench = Bench::new(suite, &launcher()?, &cpus, stop).map_err(Failure::input)?;
    if bench.needs_namespaces() {
        start_over_if_unprivileged()
            .map_err(|error| Failure::work(format!("cannot start over in a user namespace: {error}")))?;
    }
    if args.dry_run {
        return plan::print(&bench, interrupted.as_ref(), args.output);
    }

    let (mut store, heading) = (Store::open(&path)?, heading::of(&bench, &cpus.allowed, args.label));
    let id = match &interrupted {
        Some(run) => {
            heading::check_resumable(run, &heading)?;
            store.claim_run(run.id).map(|()| run.id)?
        }
        None => store.begin_run(&findings::added_to(heading, &cpus.allowed))?,
    };
    restore_frequencies();
    let progress = Progress::start(&bench, id, interrupted.as_ref());
    let outcome = bench.run(&mut store, id, &|event| progress.show(event));
    drop(progress);
    restore_frequencies();

    let run = store.run(id)?;
    let document = json!({"run": id, "suite": run.heading.suite, "results": Vec::from_iter(run.rows())});
    args.output.print(&document, tables::of(&run))?;
    outcome?;
    let db = args.db.named().map_or(String::new(), |path| format!(" --db {}", path.display()));
    if run.finished.is_none() && bench.stop.load(Relaxed) {
        return Err(Failure::work(format!("interrupted; go on with `penstock bench --resume {id}{db}`")));
    }
    tracing::info!("stored as run {id}; `penstock report {id}{db}` draws it");
    verdict(&run)
}

fn verdict(run: &Run) -> Result<(), Failure> {
    let (failed, all) = (run.rows().filter(|row| row.error.is_some()).count(), run.rows().count());
    if failed > 0 {
        Err(Failure::work(format!("{failed} of {all} results failed")))
    } else if run.rows().all(|row| row.skipped.is_some()) {
        Err(Failure::work("nothing could be measured here"))
    } else {
        Ok(())
    }
}

pub fn cpus() -> Result<Cpus, Failure> {
    let allowed = allowed_cpus().map_err(|error| Failure::work(format!("cannot list the CPUs: {error}")))?;
    Ok(Cpus { topology: Topology::local(), allowed })
}

/// This same program.
pub fn launcher() -> Result<Launcher, Failure> {
    let program = std::env::current_exe()
        .map_err(|error| Failure::work(format!("cannot find this program: {error}")))?;
    Ok(Launcher { program, arguments: Vec::new() })
}

fn restore_frequencies() {
    match penstock_lab::restore_frequencies() {
        Ok(false) => {}
        Ok(true) => tracing::info!("put back the CPU frequencies that a run had left held"),
        Err(reason) => tracing::warn!("CPU frequencies may still be held: {reason}"),
    }
}
