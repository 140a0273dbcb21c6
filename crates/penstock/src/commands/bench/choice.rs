//! The suite that a command line asks for.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use penstock_control::config::Source;
use penstock_lab::{
    COMPUTE, Cabling, SOCKETS, WORKLOADS, devices,
    suite::{Described, Known, Method, MethodSettings, Suite},
};
use penstock_ports::suggest;
use penstock_results::{Run, printable};
use penstock_traffic::{LineRate, SizeSpec};

use crate::{
    Failure,
    commands::generate::{period, trial_duration},
    rivals::as_device,
};

const WITH_PLUGINS: &str = "plugins";

/// Each option takes the place of what the suite says.
#[derive(clap::Args)]
pub struct Choice {
    /// A suite's name or TOML file [default: quick], workloads to measure, or both
    #[arg(value_name = "SUITE|WORKLOAD")]
    names: Vec<String>,
    /// Measure these devices too, in turns: testpmd, l3fwd, ovs, vpp, linux, or one that the suite describes
    #[arg(long, value_name = "DEVICE,...", value_delimiter = ',')]
    against: Vec<String>,
    /// Also measure this program with the plugin sections in FILE, in turns, as the device `plugins`
    #[arg(long, value_name = "FILE")]
    plugins: Option<PathBuf>,
    /// Join generator and device by memif, veth-packet or veth-xdp
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    cabling: Vec<Cabling>,
    /// mrr, mlr, binary, plr, latency, frame-loss, back-to-back or reconfigure
    #[arg(long, value_name = "METHOD,...", value_delimiter = ',')]
    method: Vec<Method>,
    /// A frame size, imix, or one mix such as 64:7,1518:1; repeat it for more
    #[arg(long, value_name = "SIZE")]
    size: Vec<SizeSpec>,
    /// Entries in the workload's table, such as 20000, 125k or 2M
    #[arg(long, value_name = "N,...", value_delimiter = ',', value_parser = count)]
    scale: Vec<u32>,
    /// Ports of the device, an even number
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    ports: Vec<u32>,
    /// Forwarding threads
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    workers: Vec<u32>,
    /// Copies of the device that run at once, in a study of isolation
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    instances: Vec<u32>,
    /// two-node, three-node, or one that the suite describes
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    topology: Vec<String>,
    /// Chains or pipelines, in a study of density
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    services: Vec<u32>,
    /// Network functions in each of those
    #[arg(long, value_name = "N,...", value_delimiter = ',')]
    functions: Vec<u32>,
    /// Offer no more than links of this speed carry, such as 10Gbps
    #[arg(long, value_name = "RATE")]
    line_rate: Option<LineRate>,
    /// Trials of mrr and reconfigure, and the most repetitions of latency and back-to-back
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    trials: Option<u32>,
    /// How long each trial lasts; for plr, all of them together
    #[arg(long, value_name = "TIME", value_parser = trial_duration)]
    duration: Option<Duration>,
    /// The rest before each trial at a set load
    #[arg(long, value_name = "TIME", value_parser = period)]
    pause: Option<Duration>,
    /// Let data planes share a core, or the generator share one with one of several workers, where cores are too few
    #[arg(long)]
    oversubscribe: bool,
}

fn count(text: &str) -> Result<u32, &'static str> {
    let scaled = [("k", 1_000), ("M", 1_000_000)]
        .into_iter()
        .find_map(|(unit, size)| Some((text.strip_suffix(unit)?, size)));
    let (digits, size) = scaled.unwrap_or((text, 1));
    digits
        .parse::<u32>()
        .ok()
        .and_then(|number| number.checked_mul(size))
        .ok_or("write a count such as 20000, 125k or 2M")
}

fn workload_names() -> Vec<&'static str> {
    WORKLOADS
        .iter()
        .map(|workload| workload.name())
        .chain([COMPUTE])
        .chain(SOCKETS.map(|(name, _)| name))
        .collect()
}

/// The suites and workloads, for `--help`.
pub fn help() -> String {
    let workloads = WORKLOADS.iter().map(|workload| (workload.name(), workload.summary()));
    let workloads =
        workloads.chain([(COMPUTE, "a reference for the processor, with no frames")]).chain(SOCKETS);
    let line = |(name, summary): (&str, &str)| format!("\n  {name:19}{summary}");
    let suites: String = Suite::BUILT_IN.iter().copied().map(line).collect();
    format!("Suites:{suites}\n\nWorkloads:{}", workloads.map(line).collect::<String>())
}

/// The suite that `run` was started with.
pub fn suite_of(run: &Run) -> Result<Suite, Failure> {
    let known = Known { workloads: &workload_names(), devices: devices::NAMES };
    Suite::parse(&run.heading.definition, &known)
        .map_err(|mistake| Failure::input(format!("cannot read the suite of run {}: {mistake}", run.id)))
}

impl Choice {
    /// The suite for one round of a comparison. Many brief rounds tell more than a few long ones,
    /// since each start of a process has a luck of its own.
    pub fn brief_suite(&self) -> Result<Suite, Failure> {
        let mut suite = self.suite()?;
        if self.method.is_empty() {
            suite.tests.iter_mut().for_each(|test| test.methods = vec![Method::Mrr]);
        }
        suite.methods.mrr.trials = self.trials.unwrap_or(10);
        suite.methods.mrr.duration = self.duration.map_or(0.02, |duration| duration.as_secs_f64());
        Ok(suite)
    }

    pub fn suite(&self) -> Result<Suite, Failure> {
        let known = Known { workloads: &workload_names(), devices: devices::NAMES };
        let (workloads, suites): (Vec<_>, Vec<_>) =
            self.names.iter().cloned().partition(|name| known.workloads.contains(&name.as_str()));
        let mut found = suites.iter().map(|name| find(name, &known)).collect::<Result<Vec<_>, _>>()?;
        let mut suite = found.pop().map_or_else(|| find("quick", &known), Ok)?;
        if !found.is_empty() {
            return Err(Failure::input(format!("name one suite, not {}", suites.join(" and "))));
        } else if !workloads.is_empty() {
            narrow(&mut suite, &workloads)?;
        }
        let mut peers = self.against.clone();
        if let Some(path) = &self.plugins {
            suite.devices.insert(WITH_PLUGINS.into(), with_plugins(path)?);
            peers.insert(0, WITH_PLUGINS.into());
        }
        for test in &mut suite.tests {
            for peer in &peers {
                if !test.devices.contains(peer) {
                    test.devices.push(peer.clone());
                }
            }
            replace(&mut test.cabling, &self.cabling);
            replace(&mut test.methods, &self.method);
            replace(&mut test.sizes, &self.size);
            replace(&mut test.scales, &self.scale);
            replace(&mut test.ports, &self.ports);
            replace(&mut test.workers, &self.workers);
            replace(&mut test.instances, &self.instances);
            replace(&mut test.topologies, &self.topology);
            replace(&mut test.services, &self.services);
            replace(&mut test.functions, &self.functions);
            test.line_rate = self.line_rate.or(test.line_rate);
        }
        suite.pause = self.pause.unwrap_or(suite.pause);
        suite.oversubscribe |= self.oversubscribe;
        self.trials.inspect(|&trials| set_trials(&mut suite.methods, trials));
        self.duration.inspect(|duration| set_duration(&mut suite.methods, duration.as_secs_f64()));
        suite.check_names(&known).map(|()| suite).map_err(Failure::input)
    }
}

/// This program as a device, with the sections at `path` in its configurations.
fn with_plugins(path: &Path) -> Result<Described, Failure> {
    let source = Source::read(path).map_err(Failure::input)?;
    source.check_as_plugins().map_err(Failure::input)?;
    let folder = source.path().parent().unwrap_or(Path::new("/")).into();
    Ok(Described { folder, ..as_device(&super::launcher()?.program, Some(source.text())) })
}

fn find(name: &str, known: &Known) -> Result<Suite, Failure> {
    match Suite::built_in(name, known) {
        Some(suite) => Ok(suite),
        None if name.contains(['/', '.']) || Path::new(name).exists() => {
            Suite::read(Path::new(name), known).map_err(Failure::input)
        }
        None => {
            let names: Vec<_> = Suite::BUILT_IN
                .iter()
                .map(|&(name, _)| name)
                .chain(known.workloads.iter().copied())
                .collect();
            Err(Failure::input(printable(&format!(
                "unknown suite or workload `{name}`; {}",
                suggest(name, &names)
            ))))
        }
    }
}

/// A suite of one test takes any workloads. In a longer one, each test was written for its own.
fn narrow(suite: &mut Suite, workloads: &[String]) -> Result<(), Failure> {
    if let [only] = &mut suite.tests[..] {
        only.workloads = workloads.to_vec();
        return Ok(());
    }
    if let Some(name) =
        workloads.iter().find(|name| suite.tests.iter().all(|test| !test.workloads.contains(name)))
    {
        return Err(Failure::input(format!("suite `{}` has no test of {name}", suite.name)));
    }
    suite.tests.iter_mut().for_each(|test| test.workloads.retain(|name| workloads.contains(name)));
    suite.tests.retain(|test| !test.workloads.is_empty());
    Ok(())
}

fn replace<T: Clone>(values: &mut Vec<T>, given: &[T]) {
    if !given.is_empty() {
        *values = given.to_vec();
    }
}

fn set_trials(methods: &mut MethodSettings, trials: u32) {
    (methods.mrr.trials, methods.reconfigure.trials) = (trials, trials);
    methods.latency.trials = methods.latency.trials.min(trials);
    methods.back_to_back.repetitions = methods.back_to_back.repetitions.min(trials);
}

fn set_duration(methods: &mut MethodSettings, seconds: f64) {
    methods.reconfigure.duration = seconds;
    let MethodSettings { mrr, binary, plr, latency, frame_loss, back_to_back, goals, mlr_time_limit, .. } =
        methods;
    (mrr.duration, binary.duration, plr.duration) = (seconds, seconds, seconds);
    (latency.duration, frame_loss.duration, back_to_back.longest) = (seconds, seconds, seconds);
    // A goal keeps its number of trials.
    let longest = goals.iter().map(|(_, goal)| goal.final_trial_duration).fold(0.0, f64::max);
    *mlr_time_limit = mlr_time_limit.map(|limit| limit / longest * seconds);
    for (_, goal) in goals {
        let scaled = |time: f64| ((time / goal.final_trial_duration * seconds * 1e9).round() / 1e9).max(1e-9);
        (goal.initial_trial_duration, goal.duration_sum) =
            (scaled(goal.initial_trial_duration), scaled(goal.duration_sum));
        goal.final_trial_duration = seconds;
    }
}
