//! `gen`: one trial of traffic.

mod live;
mod outcome;
pub mod profile;
mod streams;
mod traffic;

use std::{sync::atomic::AtomicBool, sync::atomic::Ordering::Relaxed, time::Duration};

use outcome::{Outcome, Samples};
use penstock_control::{config::parse_duration, pod};
use penstock_ports::DeviceSpec;
use penstock_profile::Load;
use penstock_traffic::{Flood, Generator, LineRate, Prebuilt, Traffic, Trial};

use crate::{Failure, output::Output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A device, such as memif:/run/a.sock,role=server, or in a pod network:NAME; ports send to each other in pairs
    #[arg(long = "port", value_name = "DEV", required = true, num_args = 1.., value_parser = pod::device)]
    ports: Vec<DeviceSpec>,
    /// Summed over all directions: 10Mpps, 2.5Gbps, 2.5Gbps-l1, 50%, or max
    #[arg(long, required_unless_present = "profile")]
    rate: Option<Load>,
    /// How long to send for, such as 500ms or 20s
    #[arg(long, value_name = "TIME", value_parser = trial_duration, required_unless_present = "profile")]
    duration: Option<Duration>,
    /// The speed of each link, such as 10Gbps
    #[arg(long, value_name = "SPEED")]
    line_rate: Option<LineRate>,
    /// How long to go on receiving afterwards
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = period)]
    drain: Duration,
    /// How long to wait for the links to come up
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = period)]
    wait: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    traffic: traffic::Args,
    #[command(flatten)]
    profiles: profile::Options,
}

pub fn period(text: &str) -> Result<Duration, &'static str> {
    let period = parse_duration(text).filter(|&period| period <= Trial::LONGEST);
    period.ok_or("write a time such as 500ms or 20s, of at most 365 days")
}

pub(super) fn trial_duration(text: &str) -> Result<Duration, &'static str> {
    Some(period(text)?).filter(|duration| !duration.is_zero()).ok_or("a trial must last some time")
}

/// All that can be refused is worked out before a device opens, since that empties its output.
enum Plan {
    Paced(Trial),
    Max(Prebuilt, Duration),
}

pub fn run(args: Args) -> Result<(), Failure> {
    if matches!(args.rate, Some(Load::Max)) {
        args.allow_max()?;
    }
    if let Some(path) = &args.profiles.profile {
        return profile::run(&args, path);
    }
    let traffic = args.traffic.for_ports(args.ports.len())?;
    let plan = args.plan(&traffic)?;
    let stop = signals::stop_flag()?;
    let mut generator = args.connect(&traffic, &stop)?;
    let outcome = match plan {
        Plan::Paced(trial) => args.paced(&mut generator, trial, &traffic, &stop)?,
        Plan::Max(frames, duration) => args.flood(&mut generator, &frames, duration, &traffic, &stop)?,
    };
    warn_of(generator.drops());
    drop(generator);
    args.output.clear_of(&args.ports).print(&outcome, &outcome)?;
    if stop.load(Relaxed) { Err(Failure::work("interrupted")) } else { Ok(()) }
}

fn warn_of(drops: impl IntoIterator<Item = (&'static str, u64)>) {
    for (reason, count) in drops {
        tracing::warn!("the generator's own ports dropped {count} frames: {reason}");
    }
}

fn no_link(port: usize, wait: Duration) -> Failure {
    Failure::work(format!(
        "port {port} has no link after {}; start its peer, or allow longer with --wait",
        humantime::format_duration(wait)
    ))
}

/// `generator`, once all its ports have links.
pub fn linked(mut generator: Generator, wait: Duration, stop: &AtomicBool) -> Result<Generator, Failure> {
    if generator.port_without_link().is_some() {
        tracing::info!("waiting for links");
    }
    generator.wait_for_links(wait, stop).map_err(|port| match stop.load(Relaxed) {
        true => Failure::work("interrupted"),
        false => no_link(port, wait),
    })?;
    Ok(generator)
}

impl Args {
    fn allow_max(&self) -> Result<(), Failure> {
        if self.ports.iter().any(DeviceSpec::is_file) {
            Err(Failure::input("a file takes frames without limit, so give a rate other than max"))
        } else if self.line_rate.is_some() {
            Err(Failure::input("--rate max is not held to a line rate; for that, give a percentage"))
        } else {
            Ok(())
        }
    }

    fn plan(&self, traffic: &Traffic) -> Result<Plan, Failure> {
        match self.rate.zip(self.duration).ok_or_else(|| Failure::input("give --rate and --duration"))? {
            (Load::Paced(rate), duration) => (rate.pps(traffic.sizes(), self.line_rate, self.ports.len()))
                .and_then(|pps| Trial::new(pps, duration, self.drain))
                .map(Plan::Paced),
            (Load::Max, duration) => Prebuilt::new(traffic).map(|frames| Plan::Max(frames, duration)),
        }
        .map_err(Failure::input)
    }

    /// Gives `open` the devices, named by number.
    fn with_devices<T>(&self, open: impl FnOnce(&[(&str, &DeviceSpec)]) -> T) -> T {
        let names: Vec<_> = (0..self.ports.len()).map(|port| port.to_string()).collect();
        open(&Vec::from_iter(names.iter().map(String::as_str).zip(&self.ports)))
    }

    fn connect(&self, traffic: &Traffic, stop: &AtomicBool) -> Result<Generator, Failure> {
        linked(self.with_devices(|devices| Generator::open(devices, traffic))?, self.wait, stop)
    }

    fn paced(
        &self,
        generator: &mut Generator,
        trial: Trial,
        traffic: &Traffic,
        stop: &AtomicBool,
    ) -> Result<Outcome, Failure> {
        let report = generator.paced(traffic, trial, stop)?;
        let has_floor = report.latency.is_some() && !self.ports.iter().any(DeviceSpec::is_file);
        let floor = if has_floor { Generator::floor(traffic, trial)? } else { None };
        Ok(Outcome::paced(&report, floor, traffic))
    }

    fn flood(
        &self,
        generator: &mut Generator,
        frames: &Prebuilt,
        duration: Duration,
        traffic: &Traffic,
        stop: &AtomicBool,
    ) -> Result<Outcome, Failure> {
        let (mut flood, mut samples) = (Flood::new(frames), Samples::default());
        let mut sample = |port: usize, frame: &[u8]| {
            samples.taken += 1;
            samples.foreign += u64::from(frames.original(port, frame).is_none());
        };
        let report = flood.run(generator, duration, stop, &mut sample)?;
        // Frames on their way when it is stopped are not lost, so they too are given a moment.
        let mut drained = flood.drain(generator, self.drain, stop, &mut sample)?;
        if stop.load(Relaxed) {
            let moment = self.drain.min(Trial::DRAIN_WHEN_STOPPED);
            drained += flood.drain(generator, moment, &AtomicBool::new(false), &mut sample)?;
        }
        Ok(Outcome::flood(&report, drained.received, samples, traffic))
    }
}
