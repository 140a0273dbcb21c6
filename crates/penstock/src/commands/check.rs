use std::path::PathBuf;

use penstock_control::config::{self, Config, Mistake};
use serde::Serialize;

use crate::{
    Failure,
    output::{Output, Table},
};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Summary {
    ports: usize,
    patches: usize,
    bridges: usize,
    routes: usize,
    neighbors: usize,
    warnings: Vec<Mistake>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Config { settings, warnings } = config::load(&args.config).map_err(Failure::input)?;
    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let (ports, patches, bridges) = (settings.ports.len(), settings.patches.len(), settings.bridges.len());
    let routes = settings.vrfs.iter().map(|vrf| vrf.routes.len()).sum();
    let neighbors = settings.vrfs.iter().map(|vrf| vrf.neighbors.len()).sum();
    let mut table = Table::new(&["ports", "patches", "bridges", "routes", "neighbors", "warnings"]);
    table.row(&[&ports, &patches, &bridges, &routes, &neighbors, &warnings.len()]);
    let summary = Summary { ports, patches, bridges, routes, neighbors, warnings };
    args.output.print(&summary, format_args!("The configuration is valid.\n\n{table}"))
}
