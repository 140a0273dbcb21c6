//! `penstock runs`: lists the result store.

use penstock_results::{RunSummary, Store, printable};
use serde::Serialize;

use crate::{
    Failure,
    db_option::DbOption,
    output::{Output, Table},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    db: DbOption,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Listing {
    runs: Vec<RunSummary>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let path = args.db.path();
    let is_yet_to_be_made = args.db.named().is_none() && !path.exists();
    let runs = if is_yet_to_be_made { Vec::new() } else { Store::open_existing(&path)?.runs()? };
    let for_people = match runs.as_slice() {
        [] => format!("No runs in {} yet. `penstock bench` adds one.", path.display()),
        runs => table(runs).to_string(),
    };
    args.output.print(&Listing { runs }, for_people)
}

fn table(runs: &[RunSummary]) -> Table {
    let mut table = Table::new(&[
        "run", "started", "suite", "label", "host", "commit", "results", "failed", "skipped", "state",
    ]);
    for run in runs {
        let [started, suite] = [&run.started, &run.suite].map(|text| printable(text));
        let [label, host, commit] =
            [&run.label, &run.host, &run.commit].map(|text| printable(text.as_deref().unwrap_or("-")));
        let state = if run.finished.is_some() { "finished" } else { "unfinished" };
        let (results, failed, skipped) = (&run.results, &run.failed, &run.skipped);
        table.row(&[
            &run.id,
            &started,
            &suite,
            &label,
            &host,
            &format!("{commit:.12}"),
            results,
            failed,
            skipped,
            &state,
        ]);
    }
    table
}
