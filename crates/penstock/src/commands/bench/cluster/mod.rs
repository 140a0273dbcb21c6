//! `bench --kube`: a run for each node of a cluster.

mod options;
mod plan;
pub mod pod;

use std::{
    cell::Cell,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

pub use options::ClusterOptions;
use penstock_kube::{
    Error,
    jobs::{Event, Lane, NODE_FACT, Plan},
};
use penstock_lab::pods::pieces;
use penstock_results::{Batch, Heading, Run, Store, printable};
use serde_json::json;

use super::{Args, choice, cpus, launcher, progress::about, tables};
use crate::{Failure, output::Table};

/// With more nodes, only the table that compares them is printed.
const MOST_NODES_IN_FULL: usize = 8;

fn failure(error: Error) -> Failure {
    if matches!(error, Error::BadInput(_)) { Failure::input(error) } else { Failure::work(error) }
}

/// Whether `args` ask for a cluster, or resume a run that was on one.
pub fn is_meant(args: &Args) -> bool {
    args.cluster.kube || args.resume.as_ref().is_some_and(|name| interrupted(&args.db.path(), name).is_ok())
}

fn runs_of(store: &Store, batch: &Batch) -> Result<Vec<Run>, Failure> {
    Ok(batch.runs.iter().map(|&id| store.run(id)).collect::<Result<_, _>>()?)
}

fn interrupted(path: &Path, name: &str) -> Result<(Batch, Vec<Run>), Failure> {
    let store = Store::open_existing(path)?;
    let id = store.find(name)?;
    let batch = store.batch_of(id)?;
    let batch =
        batch.ok_or_else(|| Failure::input(format!("run {id} was not on a cluster; leave out --kube")))?;
    runs_of(&store, &batch).map(|runs| (batch, runs))
}

pub fn run(args: Args, stop: Arc<AtomicBool>) -> Result<(), Failure> {
    let path = args.db.path();
    let earlier = args.resume.as_deref().map(|name| interrupted(&path, name)).transpose()?;
    let (suite, settings) = match &earlier {
        Some((batch, runs)) => {
            let refuse = |why: &str| Failure::input(format!("cannot resume run {}: {why}", runs[0].id));
            if runs.iter().all(|run| run.finished.is_some()) {
                return Err(refuse("it is finished on every node"));
            } else if runs[0].heading.build.get("version").is_none_or(|it| it != env!("CARGO_PKG_VERSION")) {
                return Err(refuse("another version of penstock began it"));
            }
            let settings =
                serde_json::from_str(&batch.settings).map_err(|_| refuse("its options are damaged"))?;
            (choice::suite_of(&runs[0])?, settings)
        }
        None => (args.choice.suite()?, args.cluster.settings()),
    };
    let heading = Heading {
        suite: suite.name.clone(),
        label: args.label,
        definition: suite.to_toml(),
        ..Heading::default()
    };
    let pieces = pieces(suite, &launcher()?, &cpus()?).map_err(Failure::input)?;
    let mut plan = Plan::new(pieces, settings, stop.clone()).map_err(failure)?;
    if args.dry_run {
        earlier.inspect(|(batch, runs)| plan.resume(batch.name.clone(), runs));
        return plan::print(&plan, args.output);
    }

    let store = Store::open(&path)?;
    let batch = match earlier {
        Some((batch, _)) => {
            batch.runs.iter().try_for_each(|&run| store.claim_run(run))?;
            // They are read afresh, as only now can nobody else add to them.
            plan.resume(batch.name.clone(), &runs_of(&store, &batch)?);
            batch
        }
        None => begin(&store, &mut plan, &heading)?,
    };
    let outcome = follow(&plan, &store);

    let runs = runs_of(&store, &batch)?;
    let entry = |run: &Run| json!({"node": run.heading.environment.get(NODE_FACT), "run": run.id, "results": Vec::from_iter(run.rows())});
    let document = json!({"suite": heading.suite, "runs": Vec::from_iter(runs.iter().map(entry))});
    args.output.print(&document, for_people(&runs))?;
    outcome.map_err(failure)?;
    let (id, db) =
        (runs[0].id, args.db.named().map_or(String::new(), |path| format!(" --db {}", path.display())));
    let unfinished = runs.iter().filter(|run| run.finished.is_none()).count();
    if unfinished > 0 {
        let why = if stop.load(Relaxed) {
            "interrupted"
        } else {
            &format!("unfinished on {unfinished} of the nodes")
        };
        return Err(Failure::work(format!("{why}; go on with `penstock bench --resume {id}{db}`")));
    }
    tracing::info!("stored as a run for each node; `penstock report {id} --nodes{db}` compares them");
    super::verdict(&Run {
        measurements: runs.into_iter().flat_map(|run| run.measurements).collect(),
        ..Run::default()
    })
}

/// The rest of each heading comes with its node's first result.
fn begin(store: &Store, plan: &mut Plan, heading: &Heading) -> Result<Batch, Failure> {
    let build = [("version", env!("CARGO_PKG_VERSION")), ("image", &plan.settings.image)];
    let of = |lane: &Lane| Heading {
        build: build.map(|(key, value)| (key.into(), value.into())).into(),
        environment: ["host", NODE_FACT].map(|key| (key.into(), lane.node().into())).into(),
        ..heading.clone()
    };
    let headings = Vec::from_iter(plan.lanes.iter().map(of));
    let batch = store.begin_batch(&plan.name, &json!(plan.settings).to_string(), &headings)?;
    plan.lanes.iter_mut().zip(&batch.runs).for_each(|(lane, &run)| lane.run = run);
    Ok(batch)
}

/// Runs `plan`, with a line for each cell that ends.
fn follow(plan: &Plan, store: &Store) -> Result<(), Error> {
    let (shares, done) = (plan::shares(plan), Cell::new(0));
    let (cells, seconds) = (shares.iter().map(Vec::len).sum::<usize>(), plan::seconds(plan, &shares));
    let (name, nodes) = (&plan.name, plan.lanes.len());
    tracing::info!(
        "Jobs {name}-*; cells: {cells}, nodes: {nodes}; about {}, and the pods' start",
        about(seconds)
    );
    plan.run(store, &|node, event| match event {
        Event::Retrying(piece, why) => {
            tracing::warn!("{node}: trying {} again, as {}", plan::title(piece), printable(why));
        }
        Event::GivenUp(why) => tracing::error!("{node}: given up, as {}", printable(why)),
        Event::Stored(piece, measurements) => {
            done.set(done.get() + 1);
            tracing::info!("[{}/{cells}] {node}: {}", done.get(), plan::title(piece));
            if let Some(row) = measurements.iter().flat_map(|it| &it.results).find(|row| row.error.is_some())
            {
                let lines = row.log.iter().flat_map(|log| log.lines());
                let log = String::from_iter(lines.map(|line| format!("\n  | {}", printable(line))));
                tracing::error!("{node}: {}{log}", printable(row.error.as_deref().unwrap_or_default()));
            }
        }
    })
}

fn for_people(runs: &[Run]) -> String {
    let in_full = runs.iter().filter(|_| runs.len() <= MOST_NODES_IN_FULL).map(|run| {
        let node = run.heading.environment.get(NODE_FACT).map_or("", String::as_str);
        format!("On {}, run {}\n\n{}", printable(node), run.id, tables::of(run))
    });
    let compared = penstock_report::nodes(runs).map(|(title, lines)| {
        let cells = |line: &Vec<String>| Vec::from_iter(line.iter().map(|cell| tables::in_a_terminal(cell)));
        let mut table = Table::new(&Vec::from_iter(lines[0].iter().map(String::as_str)));
        for line in lines[1..].iter().map(cells) {
            table.row(&Vec::from_iter(line.iter().map(|cell| cell as _)));
        }
        format!("{title}\n{table}")
    });
    Vec::from_iter(in_full.chain(compared)).join("\n")
}
