use std::{
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use penstock_control::client;
use penstock_dataplane::Stats;

use super::{Failure, errand::Plugged, family::Family, log::Log, penstock::CONTROL_SOCKET};
use crate::{
    Bench,
    node::{Link, Request},
    site::Site,
};

const POLL_GAP: Duration = Duration::from_millis(2);

/// A device at work. Dropping it kills all its processes and removes its files, and so does the
/// death of this process.
pub struct Running {
    /// None for a device that is only cabled.
    pub(super) process: Option<(Family, Log)>,
    pub(super) setup: String,
    pub(super) handicaps: Vec<String>,
    pub(super) has_stats: bool,
    /// Whether some of its work is done on the generator's CPU.
    pub(crate) hinders_generator: bool,
    /// The way to it, if it is on a node.
    pub(super) node: Option<Link>,
    /// The data planes that it is joined to, which are checked, suspended and ended with it.
    pub(crate) others: Vec<Running>,
    /// The folder of the sockets between them.
    pub(super) links: Option<Site>,
    pub(super) plugged: Option<Plugged>,
    /// The change that it has been got ready for.
    pub(super) errand: Option<Command>,
    pub(super) patience: Duration,
    pub(super) stop: Arc<AtomicBool>,
}

impl Running {
    pub(super) fn cabled(patience: Duration, stop: Arc<AtomicBool>) -> Self {
        Self {
            process: None,
            setup: "cabled".into(),
            handicaps: Vec::new(),
            has_stats: false,
            hinders_generator: false,
            node: None,
            others: Vec::new(),
            links: None,
            plugged: None,
            errand: None,
            patience,
            stop,
        }
    }

    /// One that `node` has started.
    pub(crate) fn on_node(node: Link, setup: String, handicaps: Vec<String>, bench: &Bench) -> Self {
        Self { node: Some(node), setup, handicaps, ..Self::cabled(bench.patience, bench.stop.clone()) }
    }

    fn family(&self) -> Option<&Family> {
        self.process.as_ref().map(|(family, _)| family)
    }

    /// Fails if it or one of the others has exited, or if the bench is to stop. A node is asked afresh, so
    /// that one which was lost during a trial cannot pass for one that lost frames.
    pub fn check(&mut self) -> Result<(), String> {
        self.others.iter_mut().try_for_each(Self::check)?;
        self.node.iter().try_for_each(|node| node.ask::<()>(Request::Check))?;
        match self.family().map_or(Ok(None), Family::end) {
            _ if self.stop.load(Relaxed) => Err("interrupted".into()),
            Ok(None) => Ok(()),
            Ok(Some(status)) => Err(format!("the data plane ended ({status})")),
            Err(error) => Err(format!("cannot watch the data plane: {error}")),
        }
    }

    /// Repeats `attempt` until it gives a value. `goal` completes "the data plane did not".
    pub fn wait_to<T>(
        &mut self,
        goal: &str,
        mut attempt: impl FnMut() -> Result<Option<T>, String>,
    ) -> Result<T, String> {
        self.wait(self.patience, goal, |_| attempt())
    }

    pub(super) fn wait<T>(
        &mut self,
        patience: Duration,
        goal: &str,
        mut attempt: impl FnMut(&mut Self) -> Result<Option<T>, String>,
    ) -> Result<T, String> {
        let start = Instant::now();
        loop {
            self.check()?;
            // An attempt that began in time is the last word, even if this process was suspended.
            let is_last = start.elapsed() > patience;
            match attempt(self)? {
                Some(value) => return Ok(value),
                None if is_last => {
                    return Err(format!("the data plane did not {goal} within {patience:?}"));
                }
                None => thread::sleep(POLL_GAP),
            }
        }
    }

    /// Waits for it to print `ready`, unless it prints `complaint`.
    pub(super) fn get_ready(
        &mut self,
        ready: &str,
        complaint: Option<&str>,
        patience: Duration,
    ) -> Result<(), String> {
        let texts = Vec::from_iter(complaint.into_iter().chain([ready]));
        self.wait(patience, &format!("print `{}`", ready.trim()), |this| {
            match this.process.as_mut().and_then(|(_, log)| log.find(&texts)) {
                Some(found) if found != ready => Err("the data plane refused its configuration".into()),
                found => Ok(found.map(drop)),
            }
        })?;
        if let Some(stats) = self.stats()? {
            self.setup += &format!(", {}", stats.pages);
        }
        Ok(())
    }

    /// Its counters, if it is penstock and alone. They are asked for on another thread, so that a hang
    /// cannot hold up this one. It must not be suspended.
    pub fn stats(&mut self) -> Result<Option<Stats>, String> {
        let Some(family) = self.family().filter(|_| self.has_stats && self.is_alone_here()) else {
            return Ok(None);
        };
        let (socket, (answer, answered)) = (family.site.path(CONTROL_SOCKET), mpsc::channel());
        let ask = move || drop(answer.send(client::stats(&socket)));
        thread::Builder::new().spawn(ask).map_err(|error| format!("cannot start a thread: {error}"))?;
        let outcome = self.wait_to("answer on its control socket", || Ok(answered.try_recv().ok()))?;
        outcome.map(Some).map_err(|error| error.to_string())
    }

    /// Takes it off its CPUs, and returns once every thread has stopped.
    pub fn suspend(&mut self) -> Result<(), String> {
        self.others.iter_mut().try_for_each(Self::suspend)?;
        self.wait(self.patience, "pause", |this| Ok(this.family().is_none_or(Family::stop).then_some(())))
    }

    /// Lets it go on. Fails as [`check`](Self::check) does.
    pub fn resume(&mut self) -> Result<(), String> {
        self.family().inspect(|family| family.resume());
        self.others.iter_mut().try_for_each(Self::resume)?;
        self.check()
    }

    /// Whether it is all that forwards, and does so on the workers' CPUs of this machine.
    pub fn is_alone_here(&self) -> bool {
        self.process.is_some() && self.others.is_empty()
    }

    /// The ids of its processes, beginning with the one that was started.
    pub fn processes(&self) -> Vec<u32> {
        self.family().map(Family::members).unwrap_or_default()
    }

    /// Its kind of links and memory, such as "zero-copy memif, reserved 2 MiB pages".
    pub fn setup(&self) -> String {
        self.setup.clone()
    }

    /// A sentence for each way in which it is not at its best here.
    pub fn handicaps(&self) -> Vec<String> {
        let mut all = self.handicaps.clone();
        for handicap in self.others.iter().flat_map(|other| &other.handicaps) {
            all.extend((!all.contains(handicap)).then(|| handicap.clone()));
        }
        all
    }

    /// Ends it, and gives its death as the reason in place of `symptom`, if it died.
    pub(crate) fn failure(self, symptom: String) -> Failure {
        let (death, log) = self.inquest();
        Failure { reason: death.unwrap_or(symptom), log }
    }

    /// Ends it after a failure. Says how it died, if it did so by itself, and gives the end of its log.
    pub fn inquest(mut self) -> (Option<String>, String) {
        // A dying process closes its sockets a moment before it can be waited for.
        let _ = self.wait(self.patience.min(Duration::from_millis(200)), "end", |_| Ok(None::<()>));
        let death = self.check().err();
        if let Some(Failure { reason, log }) = self.node.as_ref().and_then(Link::failure) {
            return (Some(reason), log);
        } else if let Some(dead) = self
            .others
            .iter_mut()
            .position(|other| other.family().is_some_and(|it| !matches!(it.end(), Ok(None))))
        {
            let (death, log) = self.others.swap_remove(dead).inquest();
            return (death.map(|death| format!("beside the device, {death}")), log);
        }
        let log = self.process.take().map(|(_, log)| log);
        (death, log.map(|log| log.tail()).unwrap_or_default())
    }
}
