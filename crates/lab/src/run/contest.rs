//! Starts a contest's devices, takes them through its methods, and stores their rows.

use penstock_packet::ethernet::FCS_LEN;
use penstock_results::{Cpus, Row, StoreError};

use super::{
    Bench, Contest, Event, Observer, Placement, Work,
    heat::{Finish, Heat, Runner},
    journal::Journal,
    measure::Brief,
    rig::Rig,
};
use crate::{
    devices::{Device, Failure, Order, refusal_by},
    suite::Method,
    workloads::Loaded,
};

/// A device's part in a contest.
struct Contender<'a> {
    device: &'a dyn Device,
    configuration: String,
    state: State<'a>,
}

enum State<'a> {
    /// It has not been started, or has failed in one method and gets a fresh start for the next.
    Down,
    Up(Box<Rig<'a>>),
    Skipped(String),
    /// It failed to start, which it is given one chance to do.
    Broken(Failure),
}

/// A contest that is under way.
pub(super) struct Field<'a, 'store> {
    bench: &'a Bench,
    contest: &'a Contest,
    placement: &'a Placement,
    loaded: &'a Loaded,
    methods: &'a [Method],
    line_pps: Option<f64>,
    /// What stands for a line rate, once the devices have been sounded.
    full_load: Option<f64>,
    order: Order<'a>,
    journal: &'a Journal<'store>,
    observer: Observer<'a>,
    contenders: Vec<Contender<'a>>,
}

impl<'a, 'store> Field<'a, 'store> {
    pub fn new(
        bench: &'a Bench,
        (contest, work, placement): (&'a Contest, &'a Work, &'a Placement),
        loaded: &'a Loaded,
        journal: &'a Journal<'store>,
        observer: Observer<'a>,
    ) -> Self {
        let (sizes, ports) = (loaded.case.traffic.sizes(), work.shape.ports);
        let order = Order {
            job: &loaded.case.job,
            ports,
            cabling: work.cabling,
            workers: &placement.workers,
            spare_cpu: placement.spare,
            longest_frame: sizes.longest() + FCS_LEN,
        };
        let contender = |name: &String| {
            let entrant = bench.entrants.iter().find(|entrant| entrant.device.name() == name)?;
            let refusal = entrant.version.clone().err().or_else(|| refusal_by(&*entrant.device, &order));
            let state = refusal.map_or(State::Down, State::Skipped);
            Some(Contender { device: &*entrant.device, configuration: String::new(), state })
        };
        let contenders = contest.devices.iter().filter_map(contender).collect();
        Self {
            bench,
            contest,
            placement,
            loaded,
            methods: &work.methods,
            line_pps: work.line_pps,
            full_load: None,
            order,
            journal,
            observer,
            contenders,
        }
    }

    fn blank(&self, device: &str, method: Method) -> Row {
        let frame_size = Some(self.loaded.case.traffic.sizes().mean());
        Row { cell: self.contest.cell_of(device), method: method.name().into(), frame_size, ..Row::default() }
    }

    /// Every device's rows of `method`, which have been stored. None if it was interrupted.
    pub fn measure(&mut self, method: Method, earlier: &[Row]) -> Result<Option<Vec<Row>>, StoreError> {
        let is_shared =
            self.contenders.iter().filter(|one| !matches!(one.state, State::Skipped(_))).count() > 1;
        self.start_those_down(is_shared);
        if self.bench.is_stopped() {
            return Ok(None);
        }
        (self.observer)(Event::Method(method.name()));
        let blanks: Vec<_> =
            self.contenders.iter().map(|one| self.blank(one.device.name(), method)).collect();
        let Self { bench, placement, journal, observer, line_pps, methods, .. } = *self;
        let rigs =
            self.contenders.iter().map(|one| if let State::Up(rig) = &one.state { Some(rig) } else { None });
        let has_first = rigs.clone().next().flatten().is_some();
        let full_load = *self
            .full_load
            .get_or_insert(rigs.flatten().map(|rig| rig.sounding.overload).fold(0.0, f64::max));
        let mut runners = Vec::new();
        for (Contender { state, configuration, .. }, blank) in self.contenders.iter_mut().zip(&blanks) {
            if let State::Up(rig) = state {
                let cpus = Some(Cpus { workers: placement.workers.clone(), generator: placement.generator });
                let blank = Row { setup: Some(rig.device.setup()), cpus, ..blank.clone() };
                runners.push(Runner {
                    rig,
                    configuration,
                    brief: Brief { blank, line_pps, full_load, methods, earlier },
                });
            }
        }
        let heat = Heat { bench, method, placement, journal, observer, is_shared, has_first };
        let mut finishes = heat.run(runners)?.into_iter();
        if bench.is_stopped() {
            return Ok(None);
        }

        let mut results = Vec::new();
        for (contender, blank) in self.contenders.iter_mut().zip(blanks) {
            let failed = |Failure { reason, log }| {
                bench.rows_like(Row { error: Some(reason), log: Some(log), ..blank.clone() })
            };
            let begin = || journal.begin(&blank.cell, method.name(), &contender.configuration);
            results.push(match &contender.state {
                State::Skipped(reason) => {
                    (begin()?, bench.rows_like(Row { skipped: Some(reason.clone()), ..blank.clone() }))
                }
                State::Broken(failure) => (begin()?, failed(failure.clone())),
                State::Up(_) | State::Down => {
                    let Some(Finish { measurement, rows, .. }) = finishes.next() else { continue };
                    (measurement, rows.unwrap_or_else(|symptom| failed(contender.fail(symptom))))
                }
            });
        }
        journal.finish(results).map(Some)
    }

    /// One at a time, since each spins on the same CPUs until it is suspended.
    fn start_those_down(&mut self, is_shared: bool) {
        let Self { bench, loaded, ref order, observer, .. } = *self;
        for contender in self.contenders.iter_mut().filter(|one| matches!(one.state, State::Down)) {
            observer(Event::Starting(contender.device.name()));
            let prepared =
                contender.device.prepare(order).map_err(|reason| Failure { reason, log: String::new() });
            let started = prepared.and_then(|prepared| {
                contender.configuration.clone_from(&prepared.configuration);
                let mut rig = Rig::start(bench, prepared, order, contender.device, loaded)?;
                match if is_shared { rig.suspend() } else { Ok(()) } {
                    Ok(()) => Ok(Box::new(rig)),
                    Err(symptom) => Err(rig.inquest(symptom)),
                }
            });
            contender.state = started.map_or_else(State::Broken, State::Up);
        }
    }
}

impl Contender<'_> {
    fn fail(&mut self, symptom: String) -> Failure {
        match std::mem::replace(&mut self.state, State::Down) {
            State::Up(rig) => rig.inquest(symptom),
            _ => Failure { reason: symptom, log: String::new() },
        }
    }
}
