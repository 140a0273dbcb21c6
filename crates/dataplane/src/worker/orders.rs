//! What the control thread tells a worker. An order takes effect between two batches.

use std::{
    collections::HashMap,
    io,
    sync::{
        Arc,
        atomic::Ordering::SeqCst,
        mpsc::{self, Receiver, Sender},
    },
    thread::JoinHandle,
};

use penstock_ports::Port;
use penstock_runtime::{Doorbell, cycles, spawn_pinned};

use super::{Alarm, QueueId, Wiring, Worker};
use crate::{Error, Idle, graph::Graph, observe::Observer};

pub enum Order {
    Rewire(Box<Rewiring>),
    /// Has its graph take this observer. The sender is dropped once it has.
    Watch(Option<Box<Observer>>, Sender<()>),
    End,
}

/// A new graph, and the ports that go with it.
pub struct Rewiring {
    pub graph: Graph,
    pub wiring: Wiring,
    pub pace: Pace,
    pub reply: Sender<Leftovers>,
}

/// Whose clock a worker goes by.
#[derive(Clone, Copy)]
pub enum Pace {
    Live(Idle),
    Files,
}

/// What a worker no longer uses. Freeing it would hold up packets, so that is left to the receiver.
pub struct Leftovers {
    pub queues: HashMap<QueueId, Box<dyn Port>>,
    _graph: Graph,
}

/// A worker whose thread has ended, with the failure that stopped its forwarding, if any.
type Ended = (Worker, Result<(), Error>);

/// The control thread's end of a worker.
pub struct WorkerThread {
    pub cpu: usize,
    pub alarm: Arc<Alarm>,
    orders: Sender<Order>,
    thread: JoinHandle<Option<Ended>>,
}

impl WorkerThread {
    /// What a thread's name has ahead of its CPU.
    pub const NAME: &str = "worker-";

    /// Starts `worker`, which waits for its first order. `done` rings if it fails or its files end.
    pub fn spawn(mut worker: Worker, cpu: usize, done: Arc<Doorbell>) -> io::Result<Self> {
        let (alarm, (orders, inbox)) = (Arc::new(Alarm::new()?), mpsc::channel());
        let own_alarm = Arc::clone(&alarm);
        let work = move || {
            let outcome = worker.obey(&inbox, &own_alarm, &RingsOnPanic(done).0);
            (worker, outcome)
        };
        Ok(Self { cpu, alarm, orders, thread: spawn_pinned(format!("{}{cpu}", Self::NAME), cpu, work)? })
    }

    pub fn order(&self, order: Order) {
        // Counted first, or the worker could take it, go on, and then wait for one that never comes.
        self.alarm.orders.fetch_add(1, SeqCst);
        // It fails only if the worker has died, which joining it reports.
        let _ = self.orders.send(order);
        self.alarm.wake();
    }

    /// Ends `threads`, and gives back all their queues.
    pub fn end_all(threads: Vec<Self>) -> (HashMap<QueueId, Box<dyn Port>>, Result<(), Error>) {
        threads.iter().for_each(|thread| thread.order(Order::End));
        // All must have ended before any finishes, or packets could still be handed to it.
        let ended: Vec<_> = threads.into_iter().map(|worker| worker.thread.join().ok().flatten()).collect();
        let (mut workers, mut outcome) = (Vec::new(), Ok(()));
        for ended in ended {
            let (worker, own) = ended.unzip();
            workers.extend(worker);
            outcome = outcome.and(own.unwrap_or(Err(Error::Failed("a worker died".into()))));
        }
        // What one takes from a ring it may hand on to another, so they take turns.
        let empty_rings = |workers: &mut [Worker]| {
            while workers.iter_mut().fold(false, |any, worker| any | worker.take_handed(&mut cycles())) {}
        };
        empty_rings(&mut workers);
        workers.iter_mut().for_each(|Worker { context, graph, ports, .. }| graph.retire(context, ports));
        empty_rings(&mut workers);
        let mut queues = HashMap::new();
        for Worker { context, ports, .. } in &mut workers {
            ports.note_links();
            queues.extend(ports.rewire(Wiring::default(), context));
        }
        (queues, outcome)
    }
}

impl Worker {
    /// Forwards between orders. After a failure it still takes them, so that none is left waiting.
    fn obey(&mut self, orders: &Receiver<Order>, alarm: &Alarm, done: &Doorbell) -> Result<(), Error> {
        let (mut outcome, mut pace) = (Ok(()), None);
        while let Ok(order) = self.graph.reader.rest(|| orders.recv()) {
            alarm.orders.fetch_sub(1, SeqCst);
            match order {
                Order::Rewire(rewiring) => pace = Some(self.rewire(*rewiring)),
                Order::Watch(observer, _reply) => self.graph.observer = observer,
                Order::End => break,
            };
            outcome = outcome.and_then(|()| match pace {
                Some(Pace::Live(idle)) => self.run_live(idle, alarm),
                Some(Pace::Files) => self.run_files(alarm),
                None => Ok(()),
            });
            if outcome.is_err() || (pace.is_some() && !alarm.has_orders()) {
                done.ring();
            }
        }
        outcome
    }

    fn rewire(&mut self, Rewiring { graph, wiring, pace, reply }: Rewiring) -> Pace {
        self.graph.retire(&mut self.context, &mut self.ports);
        let _graph = std::mem::replace(&mut self.graph, graph);
        let queues = self.ports.rewire(wiring, &mut self.context);
        self.ports.note_links();
        let _ = reply.send(Leftovers { queues, _graph });
        pace
    }
}

struct RingsOnPanic(Arc<Doorbell>);

impl Drop for RingsOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.ring();
        }
    }
}
