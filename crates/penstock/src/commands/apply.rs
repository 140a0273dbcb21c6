use std::path::{Path, PathBuf};

use penstock_control::{
    api::config::{self, Apply},
    change::Report,
    client::{self, Method},
    config::Source,
};

use crate::{Failure, control_option::ControlOption, output::Output};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file, or - for standard input
    config: PathBuf,
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    control: ControlOption,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let client = args.control.client()?.patient();
    let source =
        if args.config == Path::new("-") { Source::standard_input() } else { Source::read(&args.config) };
    let source = source.map_err(Failure::input)?;
    let query = Apply { file: Some(source.path().into()), dry_run: args.dry_run };
    let body = (config::TOML, source.text().as_bytes());
    let mut answer = client.send(Method::PUT, config::PATH, &query, Some(body));
    if let Err(client::Error::Refused(refusal)) = &mut answer {
        refusal.file.iter_mut().for_each(|file| source.name_as_given(file));
    }
    let mut report: Report = answer?.json()?;
    for warning in &mut report.warnings {
        source.name_as_given(&mut warning.file);
        tracing::warn!("{warning}");
    }
    let changes: String = report.changes.iter().map(ToString::to_string).collect();
    let verdict = match (report.changes.is_empty(), report.applied) {
        (true, _) => "No change.",
        (false, true) => "Applied.",
        (false, false) => "Not applied: this is a dry run.",
    };
    args.output.print(&report, format_args!("{changes}{verdict}"))
}
