//! Watching packets: capturing frames at ports, and tracing their ways through the stages.
//!
//! A watch has two ends. Workers share its [`Tap`], each through an [`Observer`] in its graph, and
//! the one who asked reads the [`Watch`].

mod capture;
mod causes;
mod journey;
mod observer;
#[cfg(test)]
mod tests;
mod watch;

use std::sync::{Arc, mpsc::Sender};

pub use capture::{Capture, Direction, Frames};
pub use journey::{Fate, Journey, Step, Way};
pub(crate) use observer::Observer;
pub use watch::{Interest, Watch};
use watch::{Parcel, Terms};

use crate::{Error, Settings};

/// Each costs every packet a look at its filter, and may hold a full queue.
const MOST_WATCHES: usize = 16;

/// The workers' end of a watch.
pub(crate) struct Tap {
    terms: Arc<Terms>,
    outlet: Outlet,
}

enum Outlet {
    Capture(Capture, Sender<Parcel<Frames>>),
    Trace(Trace, Sender<Parcel<Journey>>),
}

#[derive(Clone, Copy)]
pub(crate) struct Trace {
    pub only_dropped: bool,
    /// Workers wait for the reader, so that it misses nothing.
    pub is_patient: bool,
}

impl Tap {
    pub fn capture(interest: Interest, capture: Capture) -> (Self, Watch<Frames>) {
        let (terms, sender, watch) = Watch::new(interest);
        (Self { terms, outlet: Outlet::Capture(capture, sender) }, watch)
    }

    pub fn trace(interest: Interest, trace: Trace) -> (Self, Watch<Journey>) {
        let (terms, sender, watch) = Watch::new(interest);
        (Self { terms, outlet: Outlet::Trace(trace, sender) }, watch)
    }
}

/// The watches of a data plane. They name their ports, so they outlast a change of settings.
#[derive(Default)]
pub(crate) struct Taps(Vec<Arc<Tap>>);

impl Taps {
    pub fn add(&mut self, tap: Tap, settings: &Settings) -> Result<(), Error> {
        self.0.retain(|tap| tap.terms.is_open());
        let is_unknown = |name: &&String| settings.ports.iter().all(|port| port.name != **name);
        if let Some(name) = tap.terms.interest.ports.iter().find(is_unknown) {
            return Err(Error::BadInput(format!("there is no port `{}`", name.escape_debug())));
        } else if self.0.len() >= MOST_WATCHES {
            return Err(Error::Failed(format!("{MOST_WATCHES} traces and captures are running already")));
        }
        self.0.push(Arc::new(tap));
        Ok(())
    }

    /// What a graph of `settings` needs, if anyone is watching.
    pub fn observer(&self, settings: &Arc<Settings>) -> Option<Box<Observer>> {
        Observer::new(&self.0, settings).unless_idle()
    }
}
