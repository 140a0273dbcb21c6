//! The threads that set up and watch links, off the packet path.

use std::{
    sync::{Arc, Mutex, PoisonError},
    thread::{self, JoinHandle},
};

use penstock_runtime::Doorbell;

use crate::PortError;

/// The threads behind a set of devices, which end with the last of them.
pub struct Threads {
    kind: &'static str,
    stop: Arc<Doorbell>,
    running: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn new(kind: &'static str) -> Result<Self, PortError> {
        let stop = Arc::new(Doorbell::new().map_err(|error| cannot_start(kind, &error))?);
        Ok(Self { kind, stop, running: Vec::new() })
    }

    /// `work` must return once the bell that it is given has rung.
    pub fn spawn(&mut self, work: impl FnOnce(&Doorbell) + Send + 'static) -> Result<(), PortError> {
        let stop = Arc::clone(&self.stop);
        let thread = link_thread(self.kind).spawn(move || work(&stop));
        self.running.push(thread.map_err(|error| cannot_start(self.kind, &error))?);
        Ok(())
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stop.ring();
        self.running.drain(..).for_each(|thread| drop(thread.join()));
    }
}

pub fn link_thread(kind: &str) -> thread::Builder {
    thread::Builder::new().name(kind.into()).stack_size(256 << 10)
}

fn cannot_start(kind: &str, error: &std::io::Error) -> PortError {
    PortError::Failed(format!("cannot start a {kind} port: {error}"))
}

/// Logs a failure unless it is the same as the last, as it is for a peer that keeps trying.
#[derive(Default)]
pub struct Complaints(Mutex<String>);

impl Complaints {
    pub fn log(&self, complaint: String) {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *last != complaint {
            tracing::warn!("{complaint}");
            *last = complaint;
        }
    }

    pub fn forget(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
