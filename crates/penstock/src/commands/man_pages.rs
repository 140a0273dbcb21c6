//! `penstock man-pages`: writes a page for each command, for packages to install.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use clap::{Command, CommandFactory};
use clap_mangen::Man;

use crate::{Failure, cli::CommandLine};

const SEE_ALSO: &str = "\
.SH \"SEE ALSO\"
.BR penstock (1),
.BR penstock.toml (5),
and the manual in /usr/share/doc/penstock
";

#[derive(clap::Args)]
pub struct Args {
    /// Where they go. It is made if need be
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> Result<(), Failure> {
    let mut program = CommandLine::command().disable_help_subcommand(true);
    program.build();
    fs::create_dir_all(&folder)
        .and_then(|()| write_pages(&program, &folder))
        .map_err(|error| Failure::work(format!("cannot write to {}: {error}", folder.display())))
}

fn write_pages(command: &Command, folder: &Path) -> io::Result<()> {
    // A table after the options would otherwise be run together as one paragraph.
    let table = command.get_after_help().map(ToString::to_string).filter(|text| text.contains('\n'));
    let shown = if table.is_some() { command.clone().after_help(None) } else { command.clone() };
    let man = Man::new(shown).source(concat!("penstock ", env!("CARGO_PKG_VERSION"))).manual("penstock");

    let mut page = Vec::new();
    man.render(&mut page)?;
    page.extend(table.as_deref().map(sections).unwrap_or_default().bytes());
    page.extend(SEE_ALSO.bytes());
    fs::write(folder.join(man.get_filename()), page)?;

    let mut visible = command.get_subcommands().filter(|command| !command.is_hide_set());
    visible.try_for_each(|command| write_pages(command, folder))
}

/// Makes roff of headings, each with indented lines of a name and its meaning.
fn sections(table: &str) -> String {
    let roff = |line: &str| match line.strip_prefix("  ").and_then(|row| row.split_once("  ")) {
        Some((name, meaning)) => format!(".TP\n.B {}\n\\&{}\n", name.replace('-', "\\-"), meaning.trim()),
        None => format!(".SH \"{}\"\n", line.trim_end_matches(':').to_uppercase()),
    };
    table.lines().filter(|line| !line.is_empty()).map(roff).collect()
}
