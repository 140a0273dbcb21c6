//! A module for each command, with its `Args` and its `run`.

mod bench;
mod generate;

use crate::Failure;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send one trial of traffic, and count what comes back
    Gen(generate::Args),
    /// Measure the data plane on this machine
    Bench(bench::Args),
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        match self {
            Self::Gen(args) => generate::run(args),
            Self::Bench(args) => bench::run(args),
        }
    }
}
