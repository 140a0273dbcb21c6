//! The command line.

#![forbid(unsafe_code)]

mod change_options;
mod commands;
mod control_option;
mod db_option;
mod failure;
mod journeys;
mod logging;
mod output;
mod rivals;
mod signals;
mod tables;
mod trend_options;
mod watching;

use std::process::ExitCode;

use clap::Parser;
pub(crate) use failure::Failure;

/// A user-space data plane, and the lab that measures it.
#[derive(Parser)]
#[command(name = "penstock", version)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    if std::env::args_os().len() <= 1 && std::env::var_os("CNI_COMMAND").is_some() {
        return penstock_cni::run();
    }
    // Reading a device that is named by its network may have to say that it waits.
    logging::start();
    let CommandLine { command } = CommandLine::parse();
    command.run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
