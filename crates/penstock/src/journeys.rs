//! Traced packets, for people.

use std::{
    fmt::{self, Display},
    io::{self, Write},
    thread,
    time::{Duration, UNIX_EPOCH},
};

use penstock_dataplane::{
    Dataplane, Error, Settings, Stats,
    observe::{Fate, Interest, Journey, Watch, Way},
};
use penstock_packet::Filter;

pub struct Told<'a>(pub &'a Journey);

impl Display for Told<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Journey { time_ns, from, way } = self.0;
        let time = humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_nanos(*time_ns));
        write!(out, "{time} from {from}: ")?;
        tell(way, 2, out)
    }
}

fn tell(way: &Way, indent: usize, out: &mut fmt::Formatter) -> fmt::Result {
    writeln!(out, "{}", way.packet)?;
    let width = way.steps.iter().map(|step| step.stage.len()).max().unwrap_or(0);
    for step in &way.steps {
        let mut label = step.stage.as_str();
        for note in &step.notes {
            writeln!(out, "{:indent$}{:width$}  {note}", "", std::mem::take(&mut label))?;
        }
        for made in &step.made {
            write!(out, "{:indent$}{:width$}  + ", "", std::mem::take(&mut label))?;
            tell(made, indent + width + 6, out)?;
        }
        if !label.is_empty() {
            writeln!(out, "{:indent$}{label}", "")?;
        }
    }
    write!(out, "{:indent$}", "")?;
    match &way.fate {
        Fate::Sent { to } => writeln!(out, "sent to {to}"),
        Fate::Dropped { drop, cause } => writeln!(out, "dropped as {drop}: {cause}"),
        Fate::Consumed => writeln!(out, "consumed: it has served its purpose"),
        Fate::Held => writeln!(out, "held: it waits in that stage"),
    }
}

pub fn warn_of_missed(missed: u64) {
    if missed > 0 {
        tracing::warn!("{missed} matching packets came too fast to be traced\n  hint: narrow the filter");
    }
}

/// Starts a data plane for `run`, with a trace if there is a `filter`.
pub fn start(
    settings: Settings,
    filter: Option<Filter>,
) -> Result<(Dataplane, Option<Watch<Journey>>), Error> {
    let Some(filter) = filter else { return Ok((Dataplane::start(settings)?, None)) };
    let (dataplane, trace) = Dataplane::start_tracing(settings, Interest { filter, ..Interest::default() })?;
    Ok((dataplane, Some(trace)))
}

/// Waits for `dataplane`, and meanwhile writes any `trace` to standard error.
pub fn wait(dataplane: Dataplane, trace: Option<Watch<Journey>>) -> (Stats, Result<(), Error>) {
    thread::scope(|scope| {
        if let Some(Err(error)) = trace.map(|trace| thread::Builder::new().spawn_scoped(scope, || log(trace)))
        {
            tracing::warn!("cannot trace: {error}");
        }
        dataplane.wait()
    })
}

fn log(mut trace: Watch<Journey>) {
    while let Some(journeys) = trace.take() {
        let text: String = journeys.iter().map(|journey| format!("{}\n", Told(journey))).collect();
        if io::stderr().write_all(text.as_bytes()).is_err() {
            return;
        }
    }
    warn_of_missed(trace.missed().iter().map(|(_, missed)| missed).sum());
}
