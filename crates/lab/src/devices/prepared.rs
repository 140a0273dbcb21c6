use std::{
    fmt::Display,
    fs::File,
    process::{Command, Stdio},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use penstock_host::{CpuList, allowed_cpus};
use penstock_ports::DeviceSpec;
use penstock_traffic::{Generator, Traffic};

use super::{
    Container, Device, Home, Order, Running,
    errand::Plugged,
    family::Family,
    log::Log,
    refusal_by,
    veth::{Veths, among},
};
use crate::site::Site;

/// A device is given its patience over again for each so many routes.
const ROUTES_A_PATIENCE: usize = 50_000;
/// Any entry of a network function but a session may take as long as so many routes.
const ROUTES_AN_ENTRY: usize = 50;
/// In another pod it takes two programs' starts, perhaps with a hundredth of a CPU among busy ones.
const LODGING_TIME: Duration = Duration::from_secs(110);

/// Why a device gave no figures.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, serde::Serialize, serde::Deserialize)]
#[error("{reason}")]
pub struct Failure {
    /// What went wrong.
    pub reason: String,
    /// The end of what the device printed.
    pub log: String,
}

impl From<String> for Failure {
    fn from(reason: String) -> Self {
        Self { reason, log: String::new() }
    }
}

/// A device that is configured and not yet started.
#[derive(Default)]
pub struct Prepared {
    /// The generator's ports, which must be open before the device starts.
    pub ports: Vec<DeviceSpec>,
    /// Its command line and settings, without tables or temporary paths.
    pub configuration: String,
    pub(super) veths: Option<Veths>,
    /// None for a device that is only cabled.
    pub(super) launch: Option<Launch>,
    /// The data planes that it is joined to, and the folder of the sockets between them.
    pub(super) others: Vec<Prepared>,
    pub(super) links: Option<Site>,
}

/// How to start a device.
pub(super) struct Launch {
    pub site: Site,
    pub command: Command,
    pub cpus: CpuList,
    /// What it prints once its configuration is in force.
    pub ready: String,
    /// What it prints instead if it refuses that, and yet goes on.
    pub complaint: Option<&'static str>,
    /// The most rings that a port has in either direction.
    pub rings: usize,
    /// The time that it needs to start, beyond the usual.
    pub delay: Duration,
    /// Its kind of links and memory.
    pub setup: String,
    pub handicaps: Vec<String>,
    /// Whether it answers on penstock's control socket.
    pub has_stats: bool,
    /// Whether its log may quote keys.
    has_keys: bool,
    routes: usize,
    plugged: Option<Plugged>,
}

impl Launch {
    /// A launch of `command` in the site, on all of the order's CPUs.
    pub fn new(order: &Order, site: Site, mut command: Command, ready: &str, setup: String) -> Self {
        if command.get_current_dir().is_none() {
            command.current_dir(site.root());
        }
        let routes = match order.job.function() {
            Some(function) if function.session_room() == 0 => function.entries() * ROUTES_AN_ENTRY,
            _ => order.routing().map_or(0, |_| order.entries()),
        };
        Self {
            complaint: None,
            rings: order.queues(),
            delay: Duration::ZERO,
            site,
            command,
            cpus: order.all_cpus(),
            ready: ready.into(),
            setup,
            handicaps: Vec::new(),
            has_stats: false,
            has_keys: order.job.has_keys(),
            routes,
            plugged: order.wiring.map(|it| Plugged { plugs: it.plugs.into(), shares_cpu: it.shares_cpu }),
        }
    }

    /// Cables it to the generator.
    pub fn prepared(self, order: &Order, configuration: &str) -> Result<Prepared, String> {
        let veths = order.cabling.is_veth().then(|| Veths::lay(order)).transpose()?;
        Ok(Prepared {
            ports: order.generator_ports(&self.site, self.rings)?,
            configuration: configuration.replace(&*self.site.root().to_string_lossy(), "."),
            veths,
            launch: Some(self),
            ..Prepared::default()
        })
    }
}

/// A fresh site for `device`, unless it cannot carry out `order`.
pub(super) fn site_for(device: &dyn Device, order: &Order) -> Result<Site, String> {
    if !device.does(order.job.kind()) {
        return Err(format!("{} cannot be a {}", device.name(), order.job.kind()));
    } else if let Some(refusal) = refusal_by(device, order) {
        return Err(refusal);
    }
    Site::new()
}

impl Prepared {
    /// Has it start in `home`, and perhaps in a container.
    pub(crate) fn move_to(&mut self, home: &Home, container: Option<Container>) {
        if let Some(launch) = &mut self.launch {
            launch.command = home.wrap(&launch.command, container, &launch.site);
            // This process may be unable to reach the home's CPUs.
            launch.cpus = allowed_cpus().unwrap_or_default();
            if home.door.is_some() {
                launch.delay += LODGING_TIME;
            }
        }
    }

    /// Does `work` in the namespace of its veth pairs, if it has any.
    pub(crate) fn among_veths<T: Send>(&self, work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
        among(self.veths.as_ref(), work)
    }

    /// Opens the generator's ports. The device is meant to drop the share `filtered` of a flood.
    pub fn generator(&self, traffic: &Traffic, filtered: f64) -> Result<Generator, String> {
        let names: Vec<_> = (0..self.ports.len()).map(|port| port.to_string()).collect();
        let devices: Vec<_> = names.iter().map(String::as_str).zip(&self.ports).collect();
        let cannot = |error: &dyn Display| format!("cannot open the generator's ports: {error}");
        let opened = self.among_veths(|| Generator::open(&devices, traffic));
        let mut generator = opened.map_err(|error| cannot(&error))?.map_err(|error| cannot(&error))?;
        if let Some(veths) = &self.veths {
            generator.limit_frames_in_flight(traffic, veths.credit, filtered);
        }
        Ok(generator)
    }

    /// Starts it, and returns once its configuration is in force. No wait on it outlasts `stop` or
    /// `patience`, of which loading a big table is given more.
    pub fn start(mut self, patience: Duration, stop: Arc<AtomicBool>) -> Result<Running, Failure> {
        let (others, links) = (std::mem::take(&mut self.others), self.links.take());
        let mut running = self.start_alone(patience, stop.clone())?;
        running.links = links;
        for other in others {
            running.others.push(other.start_alone(patience, stop.clone())?);
        }
        Ok(running)
    }

    fn start_alone(self, patience: Duration, stop: Arc<AtomicBool>) -> Result<Running, Failure> {
        let mut running = Running::cabled(patience, stop);
        if self.veths.as_ref().is_some_and(|veths| !veths.is_steered()) {
            running.hinders_generator = true;
            running
                .handicaps
                .push("Linux received its frames on the generator's CPU, as RPS could not be set up.".into());
        }
        let Some(Launch {
            site,
            mut command,
            cpus,
            ready,
            complaint,
            delay,
            setup,
            handicaps,
            has_stats,
            has_keys,
            routes,
            plugged,
            ..
        }) = self.launch
        else {
            return Ok(running);
        };
        let program = command.get_program().display().to_string();
        let start = || {
            let log = File::options().read(true).append(true).create(true).open(site.path("log"))?;
            command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
            Ok((
                among(self.veths.as_ref(), || Family::start(command, &cpus, site))??,
                Log::new(log, has_keys),
            ))
        };
        running.process = Some(start().map_err(|error: std::io::Error| Failure {
            reason: format!("cannot start {program} on CPUs {cpus}: {error}"),
            log: String::new(),
        })?);
        (running.setup, running.has_stats, running.plugged) = (setup, has_stats, plugged);
        running.handicaps.splice(..0, handicaps);
        let loading = patience.saturating_mul(1 + (routes / ROUTES_A_PATIENCE) as u32).saturating_add(delay);
        match running.get_ready(&ready, complaint, loading) {
            Ok(()) => Ok(running),
            Err(symptom) => Err(running.failure(symptom)),
        }
    }
}
