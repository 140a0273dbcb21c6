//! `penstock export`: writes stored runs as JSON or CSV.

use penstock_results::{Run, Store, rows_as_csv, trials_as_csv};
use serde::Serialize;

use crate::{Failure, db_option::DbOption, output::Output};

#[derive(clap::Args)]
pub struct Args {
    /// A run's number or label, or `last`
    #[arg(value_name = "RUN", default_value = "last")]
    runs: Vec<String>,
    /// Every run in the store
    #[arg(long, conflicts_with = "runs")]
    all: bool,
    /// [default: json, or csv with --trials]
    #[arg(long)]
    format: Option<Format>,
    /// In CSV, a line for each trial. JSON always has the trials
    #[arg(long)]
    trials: bool,
    #[command(flatten)]
    db: DbOption,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Whole runs
    Json,
    /// A line for each result
    Csv,
}

#[derive(Serialize)]
struct Document {
    /// Rises only if a field changes its meaning or goes.
    version: u32,
    runs: Vec<Run>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let store = Store::open_existing(&args.db.path())?;
    let mut ids = if args.all { store.runs()?.iter().map(|run| run.id).collect() } else { Vec::new() };
    for name in args.runs.iter().filter(|_| !args.all) {
        ids.extend(Some(store.find(name)?).filter(|id| !ids.contains(id)));
    }
    let runs = ids.into_iter().map(|id| store.run(id)).collect::<Result<Vec<_>, _>>()?;
    let csv = match (args.format, args.trials) {
        (Some(Format::Json), _) | (None, false) => None,
        (_, true) => Some(trials_as_csv(&runs)),
        (Some(Format::Csv), false) => Some(rows_as_csv(&runs)),
    };
    let mut output = Output::default();
    output.json = csv.is_none();
    output.print(&Document { version: 1, runs }, csv.unwrap_or_default())
}
