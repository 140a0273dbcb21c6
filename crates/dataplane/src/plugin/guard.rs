//! Running another crate's stage, so that its panic is an orderly end and not a dead worker.

use std::{
    any::Any,
    cell::Cell,
    panic::{self, AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use penstock_ports::Transient;
use penstock_runtime::Doorbell;

use super::{Batch, Kind, Stage, Table, View};
use crate::locked;

const PANICKED: &str = "plugin-panicked";

thread_local! {
    /// The plugin whose code this thread is in.
    static INSIDE: Cell<Option<&'static str>> = const { Cell::new(None) };
}

/// What a panic said.
pub fn panic_message(panic: &Box<dyn Any + Send>) -> &str {
    let text = panic.downcast_ref::<&str>().copied();
    text.or(panic.downcast_ref::<String>().map(String::as_str)).unwrap_or("no message")
}

fn report(name: &str, message: &str) -> String {
    format!("plugin `{name}` panicked: {message}")
}

/// Runs the code of the plugin `name`. An error says that it panicked.
#[inline]
pub(super) fn catching<R>(name: &'static str, work: impl FnOnce() -> R) -> Result<R, String> {
    let outer = INSIDE.replace(Some(name));
    let outcome = catch_unwind(AssertUnwindSafe(work));
    INSIDE.set(outer);
    outcome.map_err(|panic| report(name, panic_message(&panic)))
}

/// What is being dropped forwards nothing any more, so a panic there is only logged.
pub(super) fn drop_catching<T>(name: &'static str, value: T) {
    if let Err(message) = catching(name, || drop(value)) {
        tracing::error!("{message}");
    }
}

/// In a program built with `panic = "abort"` nothing can be caught. A plugin's panic is then still reported
/// by name, and the process removes its sockets and exits with status 1.
pub fn report_aborts() {
    if cfg!(panic = "abort") {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            usual(panic);
            if let Some(name) = INSIDE.get() {
                tracing::error!("{}", report(name, panic.payload_as_str().unwrap_or("no message")));
                Transient::remove_all_and(|| std::process::exit(1));
            }
        }));
    }
}

/// The first panic in any stage of a data plane, which ends it.
pub struct Failure {
    message: OnceLock<String>,
    done: Arc<Doorbell>,
}

impl Failure {
    pub fn new(done: &Arc<Doorbell>) -> Arc<Self> {
        Arc::new(Self { message: OnceLock::new(), done: Arc::clone(done) })
    }

    pub fn message(&self) -> Option<&str> {
        self.message.get().map(String::as_str)
    }
}

/// One worker's stage. The lock is taken once a batch, and only `show` ever contends for it.
#[derive(Clone)]
pub(super) struct Guarded(Arc<Shared>);

struct Shared {
    kind: Kind,
    failure: Arc<Failure>,
    held: Mutex<Held>,
}

struct Held {
    /// `None` only while it is dropped.
    stage: Option<Box<dyn Stage>>,
    /// Until the stage first runs, by when this one has stopped.
    forerunner: Option<Guarded>,
    has_panicked: bool,
}

impl Guarded {
    pub fn new(kind: Kind, stage: Box<dyn Stage>, forerunner: Option<Self>, failure: &Arc<Failure>) -> Self {
        let held = Mutex::new(Held { stage: Some(stage), forerunner, has_panicked: false });
        Self(Arc::new(Shared { kind, failure: Arc::clone(failure), held }))
    }

    /// `None` if the stage panics, or ever has.
    fn with<R>(&self, work: &mut dyn FnMut(&mut dyn Stage) -> R) -> Option<R> {
        let (Shared { kind, failure, held }, mut outcome) = (&*self.0, None);
        let Held { stage, forerunner, has_panicked } = &mut *locked(held);
        let stage = stage.as_mut().filter(|_| !*has_panicked)?;
        let run = || {
            if let Some(old) = forerunner.take() {
                old.with(&mut |old| (kind.take_over)(&mut **stage, old));
            }
            outcome = Some(work(&mut **stage));
        };
        if let Err(message) = catching(kind.name, run) {
            *has_panicked = true;
            let _ = failure.message.set(message);
            failure.done.ring();
        }
        outcome
    }

    /// For a method that cannot change the stage, whose panic therefore need not end forwarding.
    fn reading<R>(&self, mut work: impl FnMut(&dyn Stage) -> R) -> Result<R, String> {
        let name = self.0.kind.name;
        self.with(&mut |stage| catching(name, || work(stage)))
            .unwrap_or_else(|| Err(format!("plugin `{name}` has panicked")))
    }

    pub fn add_rows(&self, table: &mut Table) -> Result<(), String> {
        self.reading(|stage| stage.show(table))
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        drop_catching(self.kind.name, locked(&self.held).stage.take());
    }
}

impl Stage for Guarded {
    fn process(&mut self, batch: &mut Batch) {
        if self.with(&mut |stage| stage.process(batch)).is_none() {
            // A stage may be all that keeps a packet out.
            batch.for_each(|frame| frame.discard(PANICKED));
        }
    }

    fn on_timer(&mut self, batch: &mut Batch) -> Option<Duration> {
        self.with(&mut |stage| stage.on_timer(batch))?
    }

    fn on_retire(&mut self, batch: &mut Batch) {
        self.with(&mut |stage| stage.on_retire(batch));
    }

    fn explain(&self, frame: View) -> Option<String> {
        self.reading(|stage| stage.explain(frame)).unwrap_or_else(Some)
    }
}
