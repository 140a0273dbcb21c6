//! The command line.

use std::process::ExitCode;

use clap::Parser;
use penstock_dataplane::plugin::{self, Kind, Plugin};

use crate::{Failure, commands, logging};

/// A user-space data plane, and the lab that measures it.
#[derive(Parser)]
#[command(name = "penstock", version)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
}

/// The whole `penstock` command line, as a program's `main`. The [`plugin`](crate::plugin) module has an example.
#[derive(Default)]
#[must_use]
pub struct Program {
    plugins: Vec<Kind>,
}

impl Program {
    /// The program with only its built-in features.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `P`, which a `[plugins.NAME]` section then turns on.
    pub fn plugin<P: Plugin>(mut self) -> Self {
        self.plugins.push(Kind::of::<P>());
        self
    }

    /// Does what the process's arguments say, and gives the status to exit with.
    pub fn run(self) -> ExitCode {
        if std::env::args_os().len() <= 1 && std::env::var_os("CNI_COMMAND").is_some() {
            return penstock_cni::run();
        }
        // Reading a device that is named by its network may have to say that it waits.
        logging::start();
        if let Err(clash) = self.plugins.into_iter().try_for_each(plugin::register) {
            return Failure::work(clash).report();
        }
        plugin::report_aborts();
        let CommandLine { command } = CommandLine::parse();
        command.run().map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }
}
