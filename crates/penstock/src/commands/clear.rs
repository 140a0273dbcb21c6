use penstock_control::{
    api::{stations, stats},
    client::Method,
};

use crate::{Failure, control_option::ControlOption};

#[derive(clap::Args)]
pub struct Args {
    /// What to clear
    subject: Subject,
    #[command(flatten)]
    control: ControlOption,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// The counters that `show` prints. Prometheus's go on
    Counters,
    /// The neighbours that were learned
    Neighbors,
    /// The addresses that bridges have learned
    Macs,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let path = match args.subject {
        Subject::Counters => stats::PATH,
        Subject::Neighbors => stations::NEIGHBORS_PATH,
        Subject::Macs => stations::MACS_PATH,
    };
    args.control.client()?.patient().send(Method::DELETE, path, &(), None)?;
    Ok(())
}
