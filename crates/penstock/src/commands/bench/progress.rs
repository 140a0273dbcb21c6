//! Progress on standard error: a line for each contest, and on a terminal a bar below it.

use std::{
    io::{self, IsTerminal, Write},
    sync::{Mutex, PoisonError},
    time::Instant,
};

use penstock_lab::{Bench, COMPUTE, Contest, Event, Sharing};
use penstock_results::{Row, Run, printable};

use super::tables::describe;

const BAR_WIDTH: usize = 20;

/// Dropping it clears the bar.
pub struct Progress<'a> {
    bench: &'a Bench,
    /// The seconds that each contest should still take.
    expected: Vec<f64>,
    has_bar: bool,
    now: Mutex<Now>,
}

struct Now {
    contest: usize,
    since: Instant,
    method: &'static str,
}

/// A rough length of time.
pub fn about(seconds: f64) -> String {
    let minutes = (seconds / 60.0).round() as u64;
    match minutes {
        _ if seconds < 100.0 => format!("{} s", seconds.ceil()),
        ..100 => format!("{minutes} min"),
        _ => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

/// Says what will spoil the figures, or leave some out.
pub fn warn_of_conditions(bench: &Bench) {
    if cfg!(debug_assertions) {
        tracing::warn!("this is a debug build, which is several times slower; build with --release");
    }
    let forwarding = || bench.contests.iter().filter(|contest| contest.work.is_some());
    let shares =
        |what| forwarding().flat_map(|contest| &contest.placement).any(|placed| placed.sharing == what);
    if shares(Sharing::Core) {
        tracing::warn!("the generator and a worker are threads of one core, so each slows the other");
    }
    if shares(Sharing::Cpu) {
        tracing::warn!("the generator and a worker share one CPU, so the figures show the scheduler");
    }
    let is_used = |name: &&String| bench.suite.tests.iter().any(|test| test.topologies.contains(name));
    for name in bench.suite.topologies.keys().filter(|name| !is_used(name)) {
        tracing::warn!("no test runs on topology `{0}`; add topologies = \"{0}\"", printable(name));
    }
    for entrant in bench.entrants.iter().skip(usize::from(forwarding().next().is_none())) {
        let name = entrant.device.name();
        if !bench.contests.iter().any(|contest| contest.devices.iter().any(|device| device == name)) {
            tracing::warn!("{} does none of these workloads", printable(name));
        } else if let Err(reason) = &entrant.version {
            tracing::warn!("{} will be skipped: {}", printable(name), printable(reason));
        }
    }
}

/// The methods of `contest` that an `interrupted` run has no results for, and their seconds.
pub fn left_of(bench: &Bench, contest: &Contest, interrupted: Option<&Run>) -> (Vec<&'static str>, f64) {
    let mut methods = contest.methods();
    let all = methods.len();
    methods.drain(..interrupted.map_or(0, |run| contest.finished_in(&run.measurements).len()));
    let seconds = bench.expected_seconds(contest) * methods.len() as f64 / all as f64;
    (methods, seconds)
}

impl<'a> Progress<'a> {
    /// Tells how long run `id` will take, given what it held if it was `interrupted`.
    pub fn start(bench: &'a Bench, id: i64, interrupted: Option<&Run>) -> Self {
        let expected: Vec<_> =
            bench.contests.iter().map(|contest| left_of(bench, contest, interrupted).1).collect();
        let more = if interrupted.is_some() { " more" } else { "" };
        tracing::info!("run {id}, suite {}: about {}{more}", bench.suite.name, about(expected.iter().sum()));
        warn_of_conditions(bench);
        let is_dumb = std::env::var_os("TERM").is_some_and(|name| name == "dumb");
        let now = Mutex::new(Now { contest: 0, since: Instant::now(), method: "" });
        Self { bench, expected, has_bar: io::stderr().is_terminal() && !is_dumb, now }
    }

    pub fn show(&self, event: Event) {
        let mut now = self.now.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            Event::Contest(index) => {
                (now.contest, now.since) = (index, Instant::now());
                let (contest, count) = (&self.bench.contests[index], self.bench.contests.len());
                let devices = printable(&contest.devices.join(", "));
                self.draw("");
                tracing::info!("[{}/{count}] {} on {devices}", index + 1, describe(&contest.cell));
            }
            Event::Starting(device) => self.draw_bar(&now, &format!("starting {}", printable(device))),
            Event::Method(method) => {
                now.method = method;
                self.draw_bar(&now, method);
            }
            Event::Trial(_) if now.method == COMPUTE => self.draw_bar(&now, COMPUTE),
            Event::Trial(trial) if trial.load.is_none() && trial.latency_ns.is_some() => {
                self.draw_bar(&now, now.method)
            }
            Event::Trial(trial) => self.draw_bar(&now, &format!("{}: {:.2} Mpps", now.method, trial.mpps())),
            Event::Rows(rows) => rows.iter().for_each(|row| self.log_failure(row)),
        }
    }

    fn log_failure(&self, row: &Row) {
        let Some(reason) = &row.error else { return };
        let lines = row.log.iter().flat_map(|log| log.lines());
        let log: String = lines.map(|line| format!("\n  | {}", printable(line))).collect();
        self.draw("");
        tracing::error!("{}{log}", printable(&format!("{} of {}: {reason}", row.method, row.cell.device)));
    }

    fn draw_bar(&self, now: &Now, doing: &str) {
        let (before, ahead) = self.expected.split_at(now.contest);
        let spent = now.since.elapsed().as_secs_f64().min(ahead[0]);
        let (done, left) = (before.iter().sum::<f64>() + spent, ahead.iter().sum::<f64>() - spent);
        let bar = "#".repeat((BAR_WIDTH as f64 * done / (done + left)) as usize);
        self.draw(&format!("  [{bar:BAR_WIDTH$}] {} left, {doing:.32}", about(left.max(1.0))));
    }

    /// Leaves the cursor at the start of the line, so that a log line takes the bar's place.
    fn draw(&self, text: &str) {
        if self.has_bar {
            let _ = write!(io::stderr(), "\x1b[K{text}\r");
        }
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        self.draw("");
    }
}
