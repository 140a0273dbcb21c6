//! A veth pair for each of a device's ports, in a network namespace of their own.

mod namespace;
mod script;

use std::{env, io, process::Command};

pub(crate) use namespace::Namespace;
pub(super) use namespace::is_privileged;
pub use namespace::start_over_if_unprivileged;
use rustix::thread::CapabilitySet;
use script::{Steering, script};

use super::{Order, installed::need};
use crate::Cabling;

/// On their way over all ports. It is less than a CPU's backlog, which holds 1,000 by default.
const FRAMES_IN_FLIGHT: usize = 960;

pub(super) struct Veths {
    namespace: Namespace,
    steering: Steering,
    /// The most frames that one port may have on their way.
    pub credit: usize,
}

/// The device's end of the pair for `port`.
pub(super) fn interface(port: usize) -> String {
    format!("dut{port}")
}

pub(crate) fn generator_interface(port: usize) -> String {
    format!("gen{port}")
}

/// Why this machine cannot lay `cabling`, if it cannot.
pub fn obstacle(cabling: Cabling) -> Option<String> {
    if !cabling.is_veth() {
        None
    } else if let Err(missing) = need("ip", "iproute2") {
        Some(missing)
    } else if let Err(error) = Namespace::new() {
        Some(format!(
            "veth pairs need a network namespace, and none can be made: {error}; run as root, or allow \
             user namespaces, so that `unshare --user --map-current-user --keep-caps --net true` works"
        ))
    } else {
        (cabling == Cabling::VethXdp && !is_privileged(CapabilitySet::NET_ADMIN))
            .then(|| "only root can load an XDP program; veth-packet needs no privilege".into())
    }
}

/// A shell that stops at the first failure, and finds `ip` where Debian keeps it from ordinary users.
pub(crate) fn shell(script: &str) -> Command {
    let (mut command, mut path) = (Command::new("/bin/sh"), env::var_os("PATH").unwrap_or_default());
    path.push(if path.is_empty() { "/usr/bin:/usr/sbin" } else { ":/usr/sbin" });
    command.args(["-ec", script]).env("PATH", path);
    command
}

/// Runs `script` in such a shell. An error has what it complained of.
pub(crate) fn run_script(script: &str) -> io::Result<()> {
    let output = shell(script).output()?;
    let why = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim());
    if output.status.success() { Ok(()) } else { Err(why()) }
}

impl Veths {
    /// Lays the pairs in the best way that works here.
    pub fn lay(order: &Order) -> Result<Self, String> {
        let attempt = |steering| {
            let cannot = |error| format!("cannot make a network namespace: {error}");
            let namespace = Namespace::new().map_err(cannot)?;
            let laid = namespace.enter(|| run_script(&script(order, steering))).map_err(cannot)?;
            laid.map_err(|error| format!("cannot make veth pairs: {error}"))?;
            Ok(Self { namespace, steering, credit: FRAMES_IN_FLIGHT / order.ports })
        };
        attempt(Steering::EachInterface)
            .or_else(|_| attempt(Steering::WholeNamespace))
            .or_else(|_| attempt(Steering::None))
    }

    /// Whether the device's frames are received on its own CPUs.
    pub fn is_steered(&self) -> bool {
        self.steering != Steering::None
    }
}

/// Does `work` in the namespace of `veths`, if there are any.
pub(super) fn among<T: Send>(veths: Option<&Veths>, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    match veths {
        Some(veths) => veths.namespace.enter(work),
        None => Ok(work()),
    }
}
