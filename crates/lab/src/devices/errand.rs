//! What a device is told while it runs.

use std::{
    fs::File,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};

use super::{Device, Order, Running, log::Log};
use crate::{node::Request, site::Site};

/// A large table may take this many times the usual patience to change.
const SLOWNESS: u32 = 30;

/// A change to a running device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Errand {
    /// Ends all of NAT's sessions.
    Forget,
    /// Takes its table from so many entries beyond its job's to so many.
    #[allow(missing_docs)]
    Grow { from: usize, to: usize },
}

/// What a device has to make a command for.
#[allow(missing_docs)]
pub struct Chore<'a> {
    /// With the job as it is to be.
    pub order: &'a Order<'a>,
    /// The first of the entries that are to be added. Without one, sessions are to be ended.
    pub first_new: Option<usize>,
    pub(super) site: &'a Site,
}

/// What [`Running::get_ready_to`] needs to know of how a device was set up.
pub(super) struct Plugged {
    pub plugs: Vec<String>,
    pub shares_cpu: bool,
}

impl Running {
    /// Does all that can be done beforehand for `errand`, on a device that `kind` prepared for `order`.
    pub(crate) fn get_ready_to(
        &mut self,
        errand: Errand,
        kind: &dyn Device,
        order: &Order,
    ) -> Result<(), String> {
        if let Some(node) = &self.node {
            return node.ask(Request::GetReady(errand));
        }
        let (family, _) = self.process.as_ref().ok_or("the lab did not start it, and so cannot change it")?;
        let (grown, first_new) = match errand {
            Errand::Forget => (None, None),
            Errand::Grow { from, to } => {
                let (job, _) =
                    order.job.grown(to).filter(|_| from <= to).ok_or("its table cannot grow so")?;
                (Some(job), Some(order.entries() + from))
            }
        };
        let wiring =
            self.plugged.as_ref().map(|it| super::Wiring { plugs: &it.plugs, shares_cpu: it.shares_cpu });
        let order = Order { job: grown.as_ref().unwrap_or(order.job), wiring, ..*order };
        self.errand = Some(kind.command_for(&Chore { order: &order, first_new, site: &family.site })?);
        Ok(())
    }

    /// Makes the change that it was got ready for, and says how long that took.
    pub(crate) fn run_errand(&mut self) -> Result<Duration, String> {
        if let Some(node) = &self.node {
            return node.ask(Request::RunErrand);
        }
        let mut command: Command = self.errand.take().ok_or("no change is ready")?;
        let start = Instant::now();
        let mut spawn = || {
            let log: File = tempfile::tempfile()?;
            let child =
                command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
            Ok((child, Log::new(log, true)))
        };
        let (mut child, log) =
            spawn().map_err(|error: std::io::Error| format!("cannot change it: {error}"))?;
        let ended = self.wait(self.patience * SLOWNESS, "take a change", |_| {
            child.try_wait().map_err(|error| error.to_string())
        });
        let taken = start.elapsed();
        // It has ended, unless the wait failed.
        let _ = child.kill().and_then(|()| child.wait());
        if ended?.success() {
            Ok(taken)
        } else {
            Err(format!("the data plane refused a change: {}", log.tail()))
        }
    }
}
