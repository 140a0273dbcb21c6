//! The threads that run workers, and that stand aside when a worker is to be changed or read.

use std::{
    io,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use penstock_runtime::{Time, spawn_pinned};

use super::{locked, worker::Worker};

/// A worker polls for this long after the last frame or stream, and then takes naps.
const WAKEFUL: Duration = Duration::from_millis(200);
const NAP: Duration = Duration::from_millis(1);

struct Seat {
    worker: Mutex<Worker>,
    is_wanted: AtomicBool,
    is_ending: AtomicBool,
}

pub(super) struct Crew {
    seats: Vec<Arc<Seat>>,
    threads: Vec<JoinHandle<Option<()>>>,
    /// Each lane holds a copy.
    pub token: Arc<()>,
}

impl Crew {
    pub fn new(workers: impl Iterator<Item = Worker>) -> Self {
        let seat =
            |worker| Seat { worker: Mutex::new(worker), is_wanted: false.into(), is_ending: false.into() };
        Self { seats: workers.map(seat).map(Arc::new).collect(), threads: Vec::new(), token: Arc::new(()) }
    }

    /// Gives a worker a thread.
    pub fn spawn(&mut self, worker: usize, cpu: Option<usize>) -> io::Result<()> {
        let (seat, token) = (Arc::clone(&self.seats[worker]), Arc::downgrade(&self.token));
        let (name, work) = (format!("generator-{worker}"), move || seat.serve(|| token.strong_count() > 1));
        self.threads.push(match cpu {
            Some(cpu) => spawn_pinned(name, cpu, work)?,
            None => thread::Builder::new().name(name).spawn(move || {
                work();
                Some(())
            })?,
        });
        Ok(())
    }

    /// Each worker in turn, held still.
    pub fn each(&self) -> impl Iterator<Item = MutexGuard<'_, Worker>> {
        self.seats.iter().map(|seat| seat.hold())
    }

    pub fn has_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    pub fn first(&self) -> MutexGuard<'_, Worker> {
        self.seats[0].hold()
    }
}

impl Seat {
    fn hold(&self) -> MutexGuard<'_, Worker> {
        self.is_wanted.store(true, Relaxed);
        let worker = locked(&self.worker);
        self.is_wanted.store(false, Relaxed);
        worker
    }

    fn serve(&self, is_any_sending: impl Fn() -> bool) {
        let mut wakeful_until = Time(0);
        while !self.is_ending.load(Relaxed) {
            let mut worker = locked(&self.worker);
            let (next, now) = (worker.poll(), worker.context.now);
            if next <= now || is_any_sending() {
                wakeful_until = now + WAKEFUL;
            }
            if next > now {
                worker.timeline.idle(next);
            }
            drop(worker);
            if now > wakeful_until {
                thread::sleep(NAP);
            }
            while self.is_wanted.load(Relaxed) {
                thread::yield_now();
            }
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.seats.iter().for_each(|seat| seat.is_ending.store(true, Relaxed));
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
