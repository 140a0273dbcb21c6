use serde_json::json;

use crate::{Failure, control_option::ControlOption, output::Output, tables};

#[derive(clap::Args)]
pub struct Args {
    /// What to show
    subject: Subject,
    #[command(flatten)]
    control: ControlOption,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// Each port's link, packets and bytes
    Ports,
    /// Dropped packets, by reason
    Drops,
    /// What each stage costs each worker
    Stages,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let stats = args.control.client()?.stats()?;
    // Each is a part of the document that `run` prints, under the same keys.
    match args.subject {
        Subject::Ports => args.output.print(&json!({ "ports": stats.ports }), tables::ports(&stats)),
        Subject::Drops => args.output.print(&json!({ "drops": stats.drops }), tables::drops(&stats)),
        Subject::Stages => {
            let part = json!({ "workers": stats.workers, "cycles_per_second": stats.cycles_per_second });
            args.output.print(&part, tables::stages(&stats))
        }
    }
}
