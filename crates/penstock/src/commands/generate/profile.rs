//! `gen --profile`: a trial of streams.

use std::{os::unix::fs::MetadataExt, path::Path, sync::atomic::Ordering::Relaxed};

use penstock_host::CpuList;
use penstock_ports::DeviceSpec;
use penstock_streams::{Content, Engine, Progress, Trial, TrialError, Workers};

use super::{Args, live::View, outcome::Outcome};
use crate::{Failure, signals};

#[derive(clap::Args)]
#[group(id = "profiles")]
#[command(next_help_heading = "Profiles")]
pub struct Options {
    /// A TOML file of streams, with any headers and timing, or captures to replay
    #[arg(long, value_name = "FILE", conflicts_with_all = ["flows", "vary", "ipv6", "ip", "mac", "next_hop"])]
    pub profile: Option<std::path::PathBuf>,
    /// Run a worker on each of these CPUs, such as 2-5; they share out the ports' queues
    #[arg(long, value_name = "CPUS", requires = "profile")]
    workers: Option<CpuList>,
    /// Show each stream's rates every second, on standard error
    #[arg(long, requires = "profile")]
    live: bool,
}

/// The CPUs of `--workers`, if this process may use them all.
pub fn cpus_of(workers: Option<&CpuList>) -> Result<Vec<usize>, Failure> {
    let Some(cpus) = workers else { return Ok(Vec::new()) };
    let allowed = penstock_host::allowed_cpus().map_err(Failure::work)?;
    match cpus.without(&allowed) {
        barred if barred.is_empty() => Ok(cpus.iter().collect()),
        barred => {
            Err(Failure::input(format!("--workers: this process may use CPUs {allowed}, and not {barred}")))
        }
    }
}

pub fn run(args: &Args, path: &Path) -> Result<(), Failure> {
    let options = penstock_profile::Options {
        ports: args.ports.len(),
        load: args.rate,
        duration: args.duration,
        line_rate: args.line_rate,
        size: args.traffic.size.clone().unwrap_or_default(),
        wait: args.wait,
        drain: args.drain,
    };
    let trial = penstock_profile::read(path, &options).map_err(Failure::input)?;
    let workers = Workers { cpus: cpus_of(args.profiles.workers.as_ref())?, in_background: false };
    spare_captures(&trial, &args.ports)?;
    let damage = review_captures(&trial);
    let stop = signals::stop_flag()?;
    let view = args.profiles.live.then(|| View::start(&trial.streams)).transpose()?;
    let mut engine = args.with_devices(|devices| Engine::open(devices, &workers))?;
    if engine.ports().iter().any(|port| port.queues_up == 0) {
        tracing::info!("waiting for links");
    }
    let watch = view.as_ref().map(|view| |progress: Progress| view.show(progress));
    let report = trial.run(&mut engine, &stop, watch.as_ref().map(|watch| watch as _));
    drop(view);
    let report = report.map_err(|error| match error {
        TrialError::NoLink(port) => super::no_link(port, args.wait),
        TrialError::NoNextHop { .. } => Failure::work(format!(
            "{error}\n  hint: check the address and the VLAN, or give the ethernet header a `dst` instead"
        )),
        TrialError::Interrupted => Failure::work(error),
        TrialError::Port(error) => error.into(),
    })?;
    super::warn_of(engine.drops());
    drop(engine);
    let outcome = Outcome::streams(&report, &trial.streams);
    args.output.clear_of(&args.ports).print(&outcome, &outcome)?;
    match damage {
        _ if stop.load(Relaxed) => Err(Failure::work("interrupted")),
        Some(damage) => Err(Failure::input(damage)),
        None => Ok(()),
    }
}

/// Refuses to write over a capture that is replayed.
fn spare_captures(trial: &Trial, ports: &[DeviceSpec]) -> Result<(), Failure> {
    let identity =
        |path: &Path| path.metadata().ok().filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
    let written = |port: &DeviceSpec| {
        if let DeviceSpec::Pcap(spec) = port { identity(spec.tx.as_ref()?) } else { None }
    };
    let written = Vec::from_iter(ports.iter().filter_map(written));
    for stream in &trial.streams {
        if let Content::Recorded(recording) = &stream.content
            && identity(&recording.path).is_some_and(|it| written.contains(&it))
        {
            let (name, path) = (&stream.name, recording.path.display());
            return Err(Failure::input(format!(
                "stream `{name}` replays {path}, which a port would overwrite"
            )));
        }
    }
    Ok(())
}

/// Warns of records that are left out, and gives the first damage.
fn review_captures(trial: &Trial) -> Option<String> {
    let mut damage = None;
    for stream in &trial.streams {
        let Content::Recorded(recording) = &stream.content else { continue };
        if recording.skipped > 0 {
            let (name, count) = (&stream.name, recording.skipped);
            tracing::warn!(
                "stream `{name}`: skipping {count} records that are no whole frame of a size to send"
            );
        }
        damage =
            damage.or(recording.damage.as_ref().map(|damage| format!("stream `{}`: {damage}", stream.name)));
    }
    damage
}
