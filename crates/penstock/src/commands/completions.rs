//! `penstock completions`: prints the script with which a shell completes commands and options.

use clap::CommandFactory;
use clap_complete::aot;

use crate::{Failure, cli::CommandLine, output::Output};

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to load it
    shell: Shell,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let shell = match args.shell {
        Shell::Bash => aot::Shell::Bash,
        Shell::Zsh => aot::Shell::Zsh,
        Shell::Fish => aot::Shell::Fish,
    };
    // The generator would panic if its reader left.
    let mut script = Vec::new();
    aot::generate(shell, &mut without_hidden(&CommandLine::command()), "penstock", &mut script);
    Output::default().print(&(), String::from_utf8_lossy(&script))
}

/// The generator offers hidden commands like any other, and clap has no way to take one out.
fn without_hidden(program: &clap::Command) -> clap::Command {
    let visible = program.get_subcommands().filter(|command| !command.is_hide_set());
    clap::Command::new("penstock").version(env!("CARGO_PKG_VERSION")).subcommands(visible.cloned())
}
