//! Signals, as requests to finish.

use std::{
    ffi::c_int,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use penstock_ports::Transient;
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

use crate::Failure;

/// One request often comes as two signals, one to the process and one to its group. Only a signal
/// this long after the first is taken to mean that finishing is stuck.
const PATIENCE: Duration = Duration::from_secs(2);

/// Calls `stop`, on another thread, at the first SIGINT or SIGTERM. A later one ends the process.
pub fn on_stop(stop: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    stop_on(&[SIGINT, SIGTERM], stop)
}

/// Calls `action` at each SIGHUP. It has a thread of its own, so it cannot hold up a stop.
pub fn on_hangup(action: impl Fn() + Send + 'static) -> Result<(), Failure> {
    watch(&[SIGHUP], move |mut signals| signals.forever().for_each(|_| action()))
}

/// Like [`on_stop`], and at SIGHUP too, unless that came ignored, as under `nohup`.
pub fn on_leave(stop: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    let signals: &[_] =
        if is_ignored(SIGHUP) == Some(false) { &[SIGINT, SIGTERM, SIGHUP] } else { &[SIGINT, SIGTERM] };
    stop_on(signals, stop)
}

/// A flag that is set as [`on_leave`] says.
pub fn stop_flag() -> Result<Arc<AtomicBool>, Failure> {
    let flag = Arc::new(AtomicBool::new(false));
    let shared = Arc::clone(&flag);
    on_leave(move || shared.store(true, Ordering::Relaxed))?;
    Ok(flag)
}

fn stop_on(signals: &[c_int], stop: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    watch(signals, move |mut signals| {
        let mut signals = signals.forever();
        signals.next();
        let asked = Instant::now();
        stop();
        if let Some(signal) = signals.find(|_| asked.elapsed() >= PATIENCE) {
            // It returns only for a signal that it does not know.
            Transient::remove_all_and(|| drop(emulate_default_handler(signal)));
        }
    })
}

fn watch(signals: &[c_int], watcher: impl FnOnce(Signals) + Send + 'static) -> Result<(), Failure> {
    let failure = |error| Failure::work(format!("cannot watch for signals: {error}"));
    let signals = Signals::new(signals).map_err(failure)?;
    thread::Builder::new().name("signals".into()).spawn(|| watcher(signals)).map(drop).map_err(failure)
}

/// Asks /proc, since `sigaction` would take unsafe code.
fn is_ignored(signal: c_int) -> Option<bool> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u128::from_str_radix(mask.trim(), 16).ok()? >> (signal - 1) & 1 == 1)
}
