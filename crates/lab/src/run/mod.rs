//! Runs a suite: contest by contest, method by method, storing each trial as it finishes.

mod caveats;
mod contest;
mod crew;
mod estimate;
mod heat;
mod host_stack;
mod journal;
mod ledger;
mod measure;
mod merge;
mod placement;
mod plan;
mod rig;
mod session;
mod sockets;
mod surroundings;
mod teams;
mod turns;
mod white_box;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use contest::Field;
use journal::Journal;
use penstock_host::Frequency;
use penstock_results::{Cell, Row, Store, StoreError, Trial};
pub(crate) use placement::Confined;
pub use placement::{Cpus, Placement, Sharing};
pub(crate) use plan::or_default;
pub use plan::{Contest, Entrant, Work};
pub(crate) use teams::Team;

use crate::{
    COMPUTE,
    devices::{self, Launcher},
    study::Stage,
    suite::{Method, Suite},
    workloads::{Genre, Loaded, Role},
};

/// A suite, made ready for this machine.
pub struct Bench {
    /// What is run.
    pub suite: Suite,
    /// Every device that it names.
    pub entrants: Vec<Entrant>,
    /// In the order that they are run.
    pub contests: Vec<Contest>,
    /// How long a device may take to answer or forward before it counts as hung.
    pub patience: Duration,
    /// Ends the run, which can then be resumed.
    pub stop: Arc<AtomicBool>,
    pub(crate) penstock: Launcher,
}

/// What a run is doing.
#[derive(Clone, Copy)]
pub enum Event<'a> {
    /// The contest with this index begins, or goes on after an interruption.
    Contest(usize),
    /// This device is being started.
    Starting(&'a str),
    /// This method begins.
    Method(&'static str),
    /// A trial has been stored.
    Trial(&'a Trial),
    /// A method's rows have been stored.
    Rows(&'a [Row]),
}

/// Is told each event, by whichever thread has the turn.
pub type Observer<'a> = &'a (dyn Fn(Event) + Sync);

impl Bench {
    /// Plans `suite` without starting or changing anything. An error is a mistake in it.
    pub fn new(
        suite: Suite,
        penstock: &Launcher,
        cpus: &Cpus,
        stop: Arc<AtomicBool>,
    ) -> Result<Self, String> {
        suite.check()?;
        let mut entrants: Vec<Entrant> = Vec::new();
        for name in suite.tests.iter().flat_map(|test| &test.devices) {
            if entrants.iter().all(|entrant| entrant.device.name() != name) {
                let described = suite.devices.get(name).cloned().map(|it| {
                    devices::described(name, it.command, it.ready, it.ports, it.version, it.folder)
                });
                let device = described.or_else(|| devices::built_in(name, penstock));
                let device = device.ok_or_else(|| format!("unknown device `{name}`"))?;
                entrants.push(Entrant { version: device.version(), device });
            }
        }
        let contests = plan::contests(&suite, &entrants, cpus)?;
        Ok(Self {
            suite,
            entrants,
            contests,
            patience: Duration::from_secs(10),
            stop,
            penstock: penstock.clone(),
        })
    }

    /// Whether it has veth pairs or containers to make.
    pub fn needs_namespaces(&self) -> bool {
        self.contests.iter().any(|Contest { cell, work, sockets, .. }| {
            sockets.is_some()
                || cell.container == Some(true)
                || work
                    .iter()
                    .any(|it| it.cabling.is_veth() || it.workload.genre() == Genre::Services(Role::Container))
        })
    }

    fn entrant(&self, name: &str) -> Option<&Entrant> {
        self.entrants.iter().find(|entrant| entrant.device.name() == name)
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// The rows that a measurement without figures gets: for `mlr`, one for each goal.
    pub(crate) fn rows_like(&self, row: Row) -> Vec<Row> {
        if row.method != Method::Mlr.name() {
            return vec![row];
        }
        self.suite.methods.goals.iter().map(|(name, _)| Row { method: name.clone(), ..row.clone() }).collect()
    }

    /// Measures all that `run` still lacks, unless it is stopped first. A device's failure goes into
    /// its row. Whatever the outcome, no process, file or changed frequency is left.
    pub fn run(&self, store: &mut Store, run: i64, observer: Observer) -> Result<(), StoreError> {
        let journal = Journal::open(store, run)?;
        crate::study::clear_leftovers();
        for (index, contest) in self.contests.iter().enumerate() {
            let finished = journal.finished(contest);
            if finished.len() < contest.methods().len() {
                observer(Event::Contest(index));
                self.hold(contest, finished, &journal, observer)?;
            }
            if self.is_stopped() {
                return Ok(());
            }
        }
        journal.close()
    }

    /// Runs the methods of `contest` that follow those `finished`.
    fn hold(
        &self,
        contest: &Contest,
        finished: Vec<Vec<Row>>,
        journal: &Journal,
        observer: Observer,
    ) -> Result<(), StoreError> {
        let done = finished.len();
        let give_up = |why: Row| {
            for method in &contest.methods()[done..] {
                let result = |cell: Cell| {
                    let row = Row { cell, method: (*method).into(), ..why.clone() };
                    Ok((journal.begin(&row.cell, method, "")?, self.rows_like(row)))
                };
                let results = contest.cells().into_iter().map(result).collect::<Result<_, StoreError>>()?;
                observer(Event::Rows(&journal.finish(results)?));
            }
            Ok(())
        };
        let fail = |reason| give_up(Row { error: Some(reason), ..Row::default() });
        let placement = match &contest.placement {
            Ok(placement) => placement,
            Err(reason) => return give_up(Row { skipped: Some(reason.clone()), ..Row::default() }),
        };
        let set = |room| Stage::set(self, &self.penstock, contest, placement, room);
        let stage = match placement.room.as_ref().map(set).transpose() {
            Ok(stage) => stage,
            Err(_) if self.is_stopped() => return Ok(()),
            Err(reason) => return fail(reason),
        };
        let placement = stage.as_ref().map_or(placement, |stage| &stage.placement);
        let hold = |mhz| Frequency::hold(&placement.workers, mhz, &frequency_journal());
        // Confined before the frames are built, so that they lie in memory near the generator's CPU.
        let held = contest.cell.frequency_mhz.map(hold).transpose();
        // A node that is started from here would inherit that, and generates by itself.
        let is_here = contest.work.as_ref().is_none_or(|work| work.topology.is_none());
        let confine = || is_here.then(|| Confined::to(&[placement.generator])).transpose();
        let _held = match held.and_then(|held| Ok((held, confine()?))) {
            Ok(held) => held,
            Err(reason) => return fail(reason),
        };
        if let Some((sockets, stage)) = contest.sockets.as_ref().zip(stage.as_ref()) {
            let heat = sockets::Heat { bench: self, contest, sockets, stage, journal, observer };
            return sockets.methods[done..].iter().try_for_each(|&method| heat.run(method));
        }
        let Some(work) = &contest.work else {
            observer(Event::Method(COMPUTE));
            let cell = contest.cells().swap_remove(0);
            let rows = measure::compute::measure(self, cell, placement.workers[0], journal, observer)?;
            observer(Event::Rows(&rows));
            return Ok(());
        };
        let loaded = match Loaded::new(work.workload, &work.shape, work.arrangement) {
            Ok(loaded) => loaded,
            Err(error) => return fail(error.to_string()),
        };
        if let Genre::Hosts(tool) = work.workload.genre() {
            return host_stack::Heat { bench: self, contest, placement, journal, observer }
                .run(tool, work, &loaded);
        }
        let mut field =
            Field::new(self, (contest, work, placement), stage.as_ref(), &loaded, journal, observer);
        let mut earlier = finished.concat();
        for &method in &work.methods[done..] {
            let Some(rows) = field.measure(method, &earlier)? else { break };
            observer(Event::Rows(&rows));
            earlier.extend(rows);
        }
        Ok(())
    }
}

/// Where the cores' own frequencies are noted while they are held. A reboot clears both.
fn frequency_journal() -> PathBuf {
    "/run/penstock-frequencies".into()
}

/// Puts back the frequencies that a killed run held, and says whether there were any.
pub fn restore_frequencies() -> Result<bool, String> {
    Frequency::restore(&frequency_journal())
}
