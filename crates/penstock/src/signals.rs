//! SIGINT and SIGTERM, as a request to finish.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use penstock_ports::Transient;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

use crate::Failure;

/// One request often comes as two signals, one to the process and one to its group. Only a signal
/// this long after the first is taken to mean that finishing is stuck.
const PATIENCE: Duration = Duration::from_secs(2);

/// Calls `stop`, on another thread, at the first SIGINT or SIGTERM. A later one ends the process.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let failure = |error| Failure::work(format!("cannot watch for signals: {error}"));
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(failure)?;
    let watch = move || {
        let mut signals = signals.forever();
        signals.next();
        let asked = Instant::now();
        stop();
        if let Some(signal) = signals.find(|_| asked.elapsed() >= PATIENCE) {
            // It returns only for a signal that it does not know.
            Transient::remove_all_and(|| drop(emulate_default_handler(signal)));
        }
    };
    thread::Builder::new().name("signals".into()).spawn(watch).map(drop).map_err(failure)
}

/// A flag that SIGINT or SIGTERM sets.
pub fn stop_flag() -> Result<Arc<AtomicBool>, Failure> {
    let flag = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&flag);
    on_stop(move || shared.store(true, Ordering::Relaxed))?;
    Ok(flag)
}
