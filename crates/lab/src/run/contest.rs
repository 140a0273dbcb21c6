//! Starts a contest's devices, takes them through its methods, and stores their rows.

use penstock_packet::ethernet::FCS_LEN;
use penstock_results::{Row, StoreError};

use super::{
    Bench, Contest, Event, Observer, Placement, Work,
    crew::Crew,
    heat::{Finish, Heat, Runner},
    journal::Journal,
    measure::Brief,
};
use crate::{
    devices::{Device, Failure, NO_CHANGES, Order, Wiring, refusal_by},
    study::Stage,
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
    Up(Crew<'a>),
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
    /// One for each instance.
    orders: Vec<Order<'a>>,
    stage: Option<&'a Stage>,
    journal: &'a Journal<'store>,
    observer: Observer<'a>,
    contenders: Vec<Contender<'a>>,
}

impl<'a, 'store> Field<'a, 'store> {
    pub fn new(
        bench: &'a Bench,
        (contest, work, placement): (&'a Contest, &'a Work, &'a Placement),
        stage: Option<&'a Stage>,
        loaded: &'a Loaded,
        journal: &'a Journal<'store>,
        observer: Observer<'a>,
    ) -> Self {
        let (sizes, ports) = (loaded.case.traffic.sizes(), work.shape.ports);
        let order = |(instance, workers): (usize, &'a [usize])| Order {
            job: &loaded.case.job,
            ports,
            cabling: work.cabling,
            workers,
            // An isolated device has no other CPU, and so has none in any condition.
            spare_cpu: if stage.is_some() { workers[0] } else { placement.spare },
            longest_frame: sizes.longest() + FCS_LEN,
            instance,
            // The plugs are known only once there is a folder or a node for them.
            wiring: (loaded.network.is_some() || work.topology.is_some()).then(Wiring::default),
        };
        let orders = placement.workers.chunks(contest.cell.workers as usize).enumerate().map(order);
        let orders = Vec::from_iter(orders);
        let contender = |name: &String| {
            let entrant = bench.entrant(name)?;
            let is_afar = bench.suite.devices.get(name).is_some_and(|device| device.command.is_none());
            // A node may have what this machine lacks.
            let refusal = entrant.version.clone().err().filter(|_| work.topology.is_none());
            let has_to_forget =
                loaded.scenario.is_some_and(|it| it.kind.is_cps()) && loaded.case.job.function().is_some();
            let refusal =
                refusal.or((has_to_forget && !entrant.device.can_be_changed()).then(|| NO_CHANGES.into()));
            let refusal =
                refusal.or_else(|| orders.iter().rev().find_map(|order| refusal_by(&*entrant.device, order)));
            let refusal = refusal.or(stage
                .filter(|_| is_afar)
                .map(|_| "it has no command, so the lab cannot place it".into()));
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
            orders,
            stage,
            journal,
            observer,
            contenders,
        }
    }

    /// One for each condition.
    fn blanks(&self, device: &str, method: Method) -> Vec<Row> {
        let frame_size = Some(self.loaded.case.traffic.sizes().mean());
        let blank = |cell| Row { cell, method: method.name().into(), frame_size, ..Row::default() };
        self.contest.cells_of(device).into_iter().map(blank).collect()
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
            self.contenders.iter().map(|one| self.blanks(one.device.name(), method)).collect();
        let Self { bench, placement, journal, observer, line_pps, methods, .. } = *self;
        let rigs =
            self.contenders.iter().map(|one| if let State::Up(rig) = &one.state { Some(rig) } else { None });
        let has_first = rigs.clone().next().flatten().is_some();
        let full_load = *self
            .full_load
            .get_or_insert(rigs.flatten().map(|rig| rig.sounding().overload).fold(0.0, f64::max));
        let mut runners = Vec::new();
        for (Contender { state, configuration, .. }, blanks) in self.contenders.iter_mut().zip(&blanks) {
            if let State::Up(crew) = state {
                let brief = |blank: &Row| {
                    let blank =
                        Row { setup: Some(crew.setup()), cpus: Some(crew.cpus.clone()), ..blank.clone() };
                    Brief { blank, line_pps, full_load, methods, earlier }
                };
                let briefs = blanks.iter().map(brief).collect();
                runners.push(Runner { crew, configuration, briefs });
            }
        }
        let heat = Heat { bench, method, placement, journal, observer, is_shared, has_first };
        let mut finishes = heat.run(runners)?.into_iter();
        if bench.is_stopped() {
            return Ok(None);
        }

        let mut results = Vec::new();
        for (contender, blanks) in self.contenders.iter_mut().zip(blanks) {
            // A device that fails does so in all its conditions, and has one inquest.
            let mut inquest = None;
            for blank in blanks {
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
                        (
                            measurement,
                            rows.unwrap_or_else(|symptom| {
                                failed(inquest.get_or_insert_with(|| contender.fail(symptom)).clone())
                            }),
                        )
                    }
                });
            }
        }
        journal.finish(results).map(Some)
    }

    /// One at a time, since each spins on the same CPUs until it is suspended.
    fn start_those_down(&mut self, is_shared: bool) {
        let Self { bench, contest, placement, loaded, ref orders, stage, observer, .. } = *self;
        for contender in self.contenders.iter_mut().filter(|one| matches!(one.state, State::Down)) {
            observer(Event::Starting(contender.device.name()));
            let started = Crew::start(
                bench,
                (contest, placement),
                orders,
                stage,
                contender.device,
                loaded,
                &mut contender.configuration,
            );
            let started =
                started.and_then(|mut crew| match if is_shared { crew.suspend() } else { Ok(()) } {
                    Ok(()) => Ok(crew),
                    Err(symptom) => Err(crew.inquest(symptom)),
                });
            contender.state = started.map_or_else(State::Broken, State::Up);
        }
    }
}

impl Contender<'_> {
    fn fail(&mut self, symptom: String) -> Failure {
        match std::mem::replace(&mut self.state, State::Down) {
            State::Up(crew) => crew.inquest(symptom),
            _ => symptom.into(),
        }
    }
}
