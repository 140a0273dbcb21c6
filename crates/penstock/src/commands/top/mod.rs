mod layout;
mod rates;
mod screen;

use std::{
    io::{self, IsTerminal, Write},
    num::NonZeroUsize,
    thread,
    time::{Duration, Instant},
};

use penstock_control::client::{self, Client};
use penstock_dataplane::Stats;
use rates::Section;

use crate::{Failure, control_option::ControlOption, output::unless_reader_left};

#[derive(clap::Args)]
pub struct Args {
    /// The time that each frame's rates are taken over
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = interval)]
    interval: Duration,
    /// Print this many frames as plain text, and exit
    #[arg(long, value_name = "N")]
    count: Option<NonZeroUsize>,
    #[command(flatten)]
    control: ControlOption,
}

fn interval(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_sensible = (Duration::from_millis(50)..=Duration::from_secs(3600)).contains(&time);
    is_sensible.then_some(time).ok_or_else(|| "it must be from 50ms to 1h".into())
}

pub fn run(args: Args) -> Result<(), Failure> {
    let client = args.control.client()?;
    let frames = Frames { last: Some((client.stats()?, Instant::now())), client, interval: args.interval };
    let can_draw = io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
    if can_draw && io::stdin().is_terminal() && args.count.is_none() {
        return screen::show(frames);
    }
    for frame in frames.take(args.count.map_or(usize::MAX, NonZeroUsize::get)) {
        let text: String = frame?.iter().map(|section| format!("{section}\n")).collect();
        let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now());
        if let Err(error) = write!(io::stdout(), "{time}\n\n{text}") {
            return unless_reader_left(error);
        }
    }
    Ok(())
}

/// The rates of one interval after another, for ever.
struct Frames {
    client: Client,
    interval: Duration,
    last: Option<(Stats, Instant)>,
}

impl Iterator for Frames {
    type Item = Result<[Section; 4], client::Error>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            thread::sleep(self.interval);
            let before = self.last.take();
            let (stats, now) = match self.client.stats() {
                Ok(stats) => self.last.insert((stats, Instant::now())),
                Err(error) => return Some(Err(error)),
            };
            if let Some((before, then)) = before {
                return Some(Ok(rates::between(&before, stats, (*now - then).as_secs_f64())));
            }
        }
    }
}
