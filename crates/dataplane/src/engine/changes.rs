//! Putting a configuration in force, be it the first or a later one.
//!
//! All that can fail is done aside, while the workers go on with what they have. Each then swaps
//! its graph and queues between two batches.

use std::sync::{Arc, Mutex, mpsc};

use penstock_host::CpuList;
use penstock_ports::{DeviceSpec, kernel::Kind};
use penstock_runtime::{Clock, Context, Doorbell, Drops, Time, cpu::Isa, publish::Domain};

use super::{
    book::Book,
    devices::{Devices, OpenDevice},
    failed,
    placement::{Machine, Memory, on_cpu},
};
use crate::{
    Error, Settings,
    features::Features,
    graph::Graph,
    locked,
    meters::WorkerMeters,
    observe::{Tap, Taps},
    plugin::Failure,
    steering::crossing::Crew,
    worker::{Order, Worker, WorkerThread},
};

pub struct Engine {
    pub features: Features,
    pub book: Arc<Mutex<Book>>,
    /// Empty before the start and after the end.
    pub(super) workers: Vec<WorkerThread>,
    pub(super) crew: Crew,
    pub(super) devices: Devices,
    pub(super) machine: Machine,
    memory: Memory,
    domain: Domain,
    /// Of what was left in devices that were closed.
    drops: Drops,
    pub(super) taps: Taps,
    plugin_failure: Arc<Failure>,
    done: Arc<Doorbell>,
    upkeep: Arc<Doorbell>,
}

impl Engine {
    pub fn start(
        settings: Settings,
        taps: Taps,
        done: &Arc<Doorbell>,
        upkeep: &Arc<Doorbell>,
    ) -> Result<Self, Error> {
        let (machine, domain, drops) = (Machine::local()?, Domain::default(), Drops::default());
        let (cpus, settings) = (machine.choose_cpus(&settings), Arc::new(settings));
        let plugin_failure = Failure::new(done);
        let build = || {
            let features = Features::new(Arc::clone(&settings), None, &domain, upkeep);
            features.map_err(failed("build the tables"))?.with_plugins(None, cpus.len(), &plugin_failure)
        };
        let features = on_cpu(cpus[0], build)??;
        machine.keep_off(&cpus)?;
        let memory = Memory::new(&settings, &machine, &cpus)?;
        let mut book = Book::new(Arc::clone(&memory.pool));
        book.add_drops(&drops);
        let (book, done, upkeep) = (Arc::new(Mutex::new(book)), Arc::clone(done), Arc::clone(upkeep));
        let (workers, crew, devices) = Default::default();
        let mut engine = Self {
            features,
            book,
            workers,
            crew,
            devices,
            machine,
            memory,
            domain,
            drops,
            taps,
            plugin_failure,
            done,
            upkeep,
        };
        // The first use of the clock takes a moment, which no packet should wait for.
        Clock::system();
        engine.put_in_force(None, &cpus).map(|()| engine)
    }

    fn check_is_running(&self) -> Result<(), Error> {
        if self.workers.is_empty() { Err(Error::Failed("the data plane is ending".into())) } else { Ok(()) }
    }

    /// Gives the CPUs that `new` would have workers on, unless it cannot be applied.
    pub fn check(&self, new: &Settings) -> Result<Vec<usize>, Error> {
        self.check_is_running()?;
        if self.features.settings.has_only_files() {
            return Err(Error::BadInput("a run whose devices are all files cannot be changed".into()));
        } else if new.has_only_files() {
            return Err(Error::BadInput(
                "every device would be a file; give such a configuration to `run`".into(),
            ));
        }
        self.devices.check(new)?;
        let cpus = self.machine.choose_cpus(new);
        self.memory.check(new, cpus.len()).map(|()| cpus)
    }

    pub fn apply(&mut self, new: Settings) -> Result<(), Error> {
        let cpus = self.check(&new)?;
        let (before, failure) = (Some(&self.features), &self.plugin_failure);
        let build = || {
            let features = Features::new(Arc::new(new), before, &self.domain, &self.upkeep);
            features.map_err(failed("build the tables"))?.with_plugins(before, cpus.len(), failure)
        };
        let features = self.machine.beside(&cpus, build)??;
        self.put_in_force(Some(features), &cpus)
    }

    /// With no `new` features, those that it has are meant.
    fn put_in_force(&mut self, new: Option<Features>, cpus: &[usize]) -> Result<(), Error> {
        let settings = Arc::clone(&new.as_ref().unwrap_or(&self.features).settings);
        let keeps_workers = self.workers.iter().map(|worker| &worker.cpu).eq(cpus)
            && settings.model == self.features.settings.model;
        let spawn = |&cpu| self.spawn_worker(cpu);
        let fresh: Vec<_> = cpus.iter().filter(|_| !keeps_workers).map(spawn).collect::<Result<_, _>>()?;
        self.open_devices(&settings)?;

        let _old = new.map(|new| std::mem::replace(&mut self.features, new));
        if !keeps_workers {
            let old = self.crew.cpus().to_vec();
            let moved = if old.is_empty() { Ok(()) } else { self.machine.make_way(&old, cpus) };
            if let Err(error) = self.end_workers().and(moved) {
                tracing::warn!("{error}");
            }
            self.workers = fresh;
            self.crew = Crew::new(self.workers.iter().map(|worker| (worker.cpu, Arc::clone(&worker.alarm))));
            let (cpus, pool) = (cpus.iter().copied().collect::<CpuList>(), &self.memory.pool);
            let (isa, pages) = (Isa::best().name(), pool.memory().pages());
            tracing::info!("workers on CPU {cpus} ({isa}), {} buffers on {pages}", pool.capacity());
        }
        let unused = self.devices.take_unused(&settings);
        self.deploy(unused);
        Ok(())
    }

    fn spawn_worker(&self, cpu: usize) -> Result<WorkerThread, Error> {
        let context = Context::new(self.memory.pool.buffers_on(self.machine.node(cpu)));
        locked(&self.book).add_drops(&context.drops);
        let graph = Graph::new(&WorkerMeters::default(), self.domain.reader(), Isa::best());
        let worker = Worker::new(context, graph, Arc::clone(&self.upkeep));
        WorkerThread::spawn(worker, cpu, Arc::clone(&self.done)).map_err(failed("start a worker"))
    }

    /// A device that has what a new one needs is closed as late as can be, and opened again if that
    /// was in vain.
    fn open_devices(&mut self, settings: &Settings) -> Result<(), Error> {
        let pool = Arc::clone(&self.memory.pool);
        if !self.devices.has_any_in_the_way(settings) {
            return self.devices.open_missing(settings, &pool, |_, _| true);
        }
        // Files come last too, as opening an output empties it.
        let is_free = |open: &Devices, new: &DeviceSpec| !new.is_file() && open.in_the_way_of(new).is_none();
        self.devices.open_missing(settings, &pool, is_free)?;
        let mut closed = Vec::new();
        // A TAP that is made afresh has lost its namespace and addresses, so those are last of all.
        let outcome = [false, true].into_iter().try_for_each(|is_last| {
            let in_the_way = self.devices.take_in_the_way(settings, |old| is_last || !is_tap(old));
            if !in_the_way.is_empty() {
                closed.extend(in_the_way.iter().map(|device| device.spec.clone()));
                self.deploy(in_the_way);
            }
            self.devices.open_missing(settings, &pool, |open, new| is_last || is_free(open, new))
        });
        let Err(mut error) = outcome else { return Ok(()) };

        let running = Arc::clone(&self.features.settings);
        let unwanted = self.devices.take_unused(&running);
        let _ = self.close(unwanted);
        if closed.is_empty() {
            return Err(error);
        }
        for old in closed {
            tracing::warn!("{old} was closed for a change that failed, and is being opened again");
            if let Err(also) = self.devices.open_missing(&running, &pool, |_, spec| *spec == old) {
                error =
                    Error::Failed(format!("{error}; and what it was to replace did not open again: {also}"));
            }
        }
        self.deploy(Vec::new());
        Err(error)
    }

    pub(super) fn close(&mut self, devices: Vec<OpenDevice>) -> Result<(), Error> {
        let (buffers, drops) = (self.memory.pool.buffers_on(None), std::mem::take(&mut self.drops));
        let mut context = Context { buffers, drops, now: Time::default() };
        self.crew.sweep(&mut context);
        let outcome = devices.into_iter().map(|device| device.close(&mut context)).fold(Ok(()), Result::and);
        self.drops = context.drops;
        outcome
    }

    fn end_workers(&mut self) -> Result<(), Error> {
        let (mut returned, outcome) = WorkerThread::end_all(std::mem::take(&mut self.workers));
        // Their caches have gone back to the pool.
        locked(&self.book).page.workers.values().for_each(|meters| meters.balance.cached.set(0));
        for device in self.devices.iter_mut() {
            device.take_back(&mut returned);
            device.handoff = None;
        }
        outcome
    }

    /// When it returns, every worker feeds `tap`.
    pub fn watch(&mut self, tap: Tap) -> Result<(), Error> {
        self.check_is_running()?;
        let (settings, (reply, replies)) = (&self.features.settings, mpsc::channel());
        self.taps.add(tap, settings)?;
        self.workers
            .iter()
            .for_each(|worker| worker.order(Order::Watch(self.taps.observer(settings), reply.clone())));
        drop(reply);
        let _ = replies.recv();
        Ok(())
    }

    /// Ends the workers and closes the devices.
    pub fn end(&mut self) -> Result<(), Error> {
        let ended = self.end_workers();
        self.features.ipsec.iter().for_each(|ipsec| ipsec.close());
        self.features.end_plugins();
        self.taps = Taps::default();
        let all = self.devices.take_unused(&Settings::default());
        let closed = ended.and(self.close(all));
        self.plugin_failure.message().map_or(closed, |panic| Err(Error::Failed(panic.into())))?;
        match self.memory.pool.outstanding() {
            0 => Ok(()),
            leaked => Err(Error::Failed(format!(
                "{leaked} buffers were never given back, which is a fault in penstock"
            ))),
        }
    }
}

fn is_tap(device: &DeviceSpec) -> bool {
    matches!(device, DeviceSpec::Kernel(spec) if spec.kind == Kind::Tap)
}
