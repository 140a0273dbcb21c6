use std::{
    io::{self, Write},
    num::NonZeroU64,
};

use penstock_control::api::observe::{TRACE, TraceLine, TraceQuery};
use penstock_dataplane::observe::Journey;
use serde::Serialize;

use crate::{
    Failure,
    control_option::ControlOption,
    journeys::{Told, warn_of_missed},
    output::{Output, unless_reader_left},
    watching::{Choice, follow},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Stop after this many packets
    #[arg(long, value_name = "N", default_value = "10")]
    count: NonZeroU64,
    /// Only packets that are dropped
    #[arg(long)]
    dropped: bool,
    #[command(flatten)]
    control: ControlOption,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
struct Trace {
    packets: Vec<Journey>,
    missed: u64,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let [filter, ports] = args.choice.spelled()?;
    let query = TraceQuery { filter, ports, count: Some(args.count), dropped: args.dropped };
    let mut answer = args.control.client()?.patient().get(TRACE, &query)?;
    let (mut trace, mut outcome) = (Trace::default(), Ok(()));
    for line in follow("tracing", move || Ok(answer.next_line()?))? {
        match line {
            Ok(TraceLine::Packet(journey)) if args.output.json => trace.packets.push(journey),
            Ok(TraceLine::Packet(journey)) => {
                if let Err(error) = writeln!(io::stdout(), "{}", Told(&journey)) {
                    return unless_reader_left(error);
                }
            }
            Ok(TraceLine::Missed(missed)) => trace.missed = missed,
            Err(failure) => {
                outcome = Err(failure);
                break;
            }
        }
    }
    warn_of_missed(trace.missed);
    outcome.and(if args.output.json { args.output.print(&trace, "") } else { Ok(()) })
}
