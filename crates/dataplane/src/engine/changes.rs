//! Putting a configuration in force, be it the first or a later one.
//!
//! All that can fail is done aside, while the workers go on with what they have. Each then swaps
//! its graph and queues between two batches.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed, mpsc},
};

use penstock_host::CpuList;
use penstock_runtime::{Clock, Context, Doorbell, Drops, Time, cpu::Isa, publish::Domain};

use super::{
    book::{Book, Page},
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
    steering::crossing::Crew,
    worker::{Handoff, Label, Order, Pace, Rewiring, Wiring, Worker, WorkerThread},
};

pub struct Engine {
    pub features: Features,
    pub book: Arc<Mutex<Book>>,
    /// Empty before the start and after the end.
    workers: Vec<WorkerThread>,
    crew: Crew,
    devices: Devices,
    machine: Machine,
    memory: Memory,
    domain: Domain,
    /// Of what was left in devices that were closed.
    drops: Drops,
    taps: Taps,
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
        let features = on_cpu(cpus[0], || Features::new(Arc::clone(&settings), None, &domain, upkeep))?;
        let features = features.map_err(failed("build the tables"))?;
        machine.keep_off(&cpus)?;
        let memory = Memory::new(&settings, &machine, &cpus)?;
        let mut book = Book::new(memory.pool.memory().pages());
        book.drops.push(drops.counts());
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
            done,
            upkeep,
        };
        // The first use of the clock takes a moment, which no packet should wait for.
        Clock::system();
        engine.put_in_force(None, &cpus).map(|()| engine)
    }

    pub fn check(&self, new: &Settings) -> Result<(), Error> {
        if self.workers.is_empty() {
            Err(Error::Failed("the data plane is ending".into()))
        } else if self.features.settings.has_only_files() {
            Err(Error::BadInput("a run whose devices are all files cannot be changed".into()))
        } else if new.has_only_files() {
            Err(Error::BadInput("every device would be a file; give such a configuration to `run`".into()))
        } else {
            self.memory.check(new, self.machine.choose_cpus(new).len())
        }
    }

    pub fn apply(&mut self, new: Settings) -> Result<(), Error> {
        self.check(&new)?;
        let cpus = self.machine.choose_cpus(&new);
        let build = || Features::new(Arc::new(new), Some(&self.features), &self.domain, &self.upkeep);
        let features = self.machine.beside(&cpus, build)?.map_err(failed("build the tables"))?;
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
            if let Err(error) = self.end_workers() {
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
        let context = Context::new(self.memory.buffers_for(self.machine.node(cpu)));
        locked(&self.book).drops.push(context.drops.counts());
        let graph = Graph::new(&WorkerMeters::default(), self.domain.reader(), Isa::best());
        let worker = Worker::new(context, graph, Arc::clone(&self.upkeep));
        WorkerThread::spawn(worker, cpu, Arc::clone(&self.done)).map_err(failed("start a worker"))
    }

    /// A device that has what a new one needs is closed first, and opened again if that was in vain.
    fn open_devices(&mut self, settings: &Settings) -> Result<(), Error> {
        let in_the_way = self.devices.take_in_the_way(settings);
        if !in_the_way.is_empty() {
            self.deploy(in_the_way);
        }
        let Err(error) = self.devices.open_missing(settings, &self.memory.pool) else { return Ok(()) };
        let running = Arc::clone(&self.features.settings);
        if self.workers.is_empty() || self.devices.of(&running).len() == running.devices().count() {
            return Err(error);
        }
        let reopened = self.devices.open_missing(&running, &self.memory.pool);
        self.deploy(Vec::new());
        Err(match reopened {
            Ok(()) => error,
            Err(also) => {
                Error::Failed(format!("{error}; and what it was to replace did not open again: {also}"))
            }
        })
    }

    /// Gives each worker a graph of the features and its share of the open devices. Then closes
    /// those `leaving`.
    fn deploy(&mut self, mut leaving: Vec<OpenDevice>) {
        let settings = Arc::clone(&self.features.settings);
        let before = locked(&self.book).page.clone();
        let formerly = settings.namesakes_in(&before.settings);
        let mut page = Page {
            links: vec![None; settings.ports.len()],
            cpus: self.workers.iter().map(|worker| worker.cpu).collect(),
            workers: before
                .workers
                .iter()
                .map(|(&cpu, meters)| (cpu, meters.renumbered(&formerly)))
                .collect(),
            settings: Arc::clone(&settings),
        };

        let mut devices = self.devices.of(&settings);
        self.machine.place_queues(&settings, &mut devices, &page.cpus);
        let steer =
            |(port, device): &mut (_, &mut OpenDevice)| device.steer(*port, &self.features, &page.cpus);
        let steerings: Vec<_> = devices.iter_mut().map(steer).collect();
        let mut shares: Vec<Vec<_>> = self.workers.iter().map(|_| Vec::new()).collect();
        let mut handoffs = vec![None; settings.ports.len()];
        for (number, device) in devices {
            page.links[number] = Some(Arc::clone(&device.link));
            for (index, queue) in device.queues.iter_mut().enumerate() {
                let (worker, name) = (queue.worker.unwrap_or(0), settings.ports[number].name.clone());
                let link = (index == 0).then(|| Arc::clone(&device.link));
                shares[worker].push((Label { id: queue.id, number, name, link }, queue.port.take()));
                if index == 0 && self.workers.len() > 1 {
                    let new = || Arc::new(Handoff::new(Arc::clone(&self.workers[worker].alarm)));
                    handoffs[number] = Some(Arc::clone(device.handoff.get_or_insert_with(new)));
                }
            }
        }

        let (handoffs, renumbered): (Arc<[_]>, Arc<[_]>) =
            (handoffs.into(), before.settings.namesakes_in(&settings).into());
        let pace = if settings.has_only_files() { Pace::Files } else { Pace::Live(settings.idle) };
        // Files are up from their first packet, which a run must not race with.
        if settings.has_only_files() {
            self.features.keep_up(|_| true);
        }
        let (reply, replies) = mpsc::channel();
        let mut orders = Vec::new();
        for (index, (worker, queues)) in self.workers.iter().zip(shares).enumerate() {
            let new = || WorkerMeters::default().renumbered(&formerly);
            let meters = page.workers.entry(worker.cpu).or_insert_with(new);
            meters.polled = queues.iter().map(|(label, _)| label.number).collect();
            meters.polled.dedup();
            let mut graph = self.features.graph(meters, Isa::best());
            steerings.iter().for_each(|steering| steering.attach(&mut graph, &mut self.crew, index));
            meters.stages = graph.meters();
            graph.observer = self.taps.observer(&settings);
            let (handoffs, renumbered) = (Arc::clone(&handoffs), Arc::clone(&renumbered));
            let has_offloads = settings.has_offloads();
            let wiring = Wiring { queues, handoffs, meters: meters.clone(), has_offloads, renumbered };
            orders.push(Order::Rewire(Box::new(Rewiring { graph, wiring, pace, reply: reply.clone() })));
        }
        drop(reply);
        self.workers.iter().zip(orders).for_each(|(worker, order)| worker.order(order));
        let mut returned: HashMap<_, _> =
            replies.into_iter().flat_map(|leftovers| leftovers.queues).collect();
        locked(&self.book).turn_to(page);
        self.keep_up();

        leaving.iter_mut().for_each(|device| device.take_back(&mut returned));
        if let Err(error) = self.close(leaving) {
            tracing::warn!("{error}");
        }
    }

    fn close(&mut self, devices: Vec<OpenDevice>) -> Result<(), Error> {
        let (buffers, drops) = (self.memory.buffers_for(None), std::mem::take(&mut self.drops));
        let mut context = Context { buffers, drops, now: Time::default() };
        self.crew.sweep(&mut context);
        let outcome = devices.into_iter().map(|device| device.close(&mut context)).fold(Ok(()), Result::and);
        self.drops = context.drops;
        outcome
    }

    fn end_workers(&mut self) -> Result<(), Error> {
        let (mut returned, outcome) = WorkerThread::end_all(std::mem::take(&mut self.workers));
        for device in self.devices.iter_mut() {
            device.take_back(&mut returned);
            device.handoff = None;
        }
        outcome
    }

    /// When it returns, every worker feeds `tap`.
    pub fn watch(&mut self, tap: Tap) -> Result<(), Error> {
        if self.workers.is_empty() {
            return Err(Error::Failed("the data plane is ending".into()));
        }
        let (settings, (reply, replies)) = (&self.features.settings, mpsc::channel());
        self.taps.add(tap, settings)?;
        self.workers
            .iter()
            .for_each(|worker| worker.order(Order::Watch(self.taps.observer(settings), reply.clone())));
        drop(reply);
        let _ = replies.recv();
        Ok(())
    }

    /// Does what workers have asked for.
    pub fn keep_up(&mut self) {
        let links = locked(&self.book).page.links.clone();
        self.features.keep_up(|port| links[port].as_ref().is_some_and(|link| link.load(Relaxed)));
    }

    /// Ends the workers and closes the devices.
    pub fn end(&mut self) -> Result<(), Error> {
        let ended = self.end_workers();
        self.taps = Taps::default();
        let all = self.devices.take_unused(&Settings::default());
        ended.and(self.close(all))?;
        match self.memory.pool.outstanding() {
            0 => Ok(()),
            leaked => Err(Error::Failed(format!(
                "{leaked} buffers were never given back, which is a fault in penstock"
            ))),
        }
    }
}
