//! `transact`: one trial of stateful traffic.

mod hosts;
mod outcome;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use outcome::{Answered, Tried};
use penstock_ports::DeviceSpec;
use penstock_stateful::{Kind, Scenario, Trial};
use penstock_traffic::{Generator, Rate};

use super::generate::{period, trial_duration};
use crate::{Failure, output::Output, signals};

#[derive(clap::Args)]
pub struct Args {
    /// The clients' device and then the servers', or the one device of a lone side
    #[arg(long = "port", value_name = "DEV", required = true, num_args = 1.., value_parser = penstock_control::pod::device)]
    ports: Vec<DeviceSpec>,
    /// Run only this side, against a real host
    #[arg(long)]
    side: Option<Lone>,
    /// udp-cps, tcp-cps, udp-tput or tcp-tput
    #[arg(long)]
    kind: Option<Kind>,
    /// Transactions to start each second, such as 500tps or 1.5Mtps
    #[arg(long, value_parser = tps)]
    rate: Option<f64>,
    /// How many sessions take turns, 63 to each client address [default: 64512; a lone client: 63]
    #[arg(long, value_name = "N")]
    sessions: Option<u32>,
    /// How long to go round the sessions [default: once round; a lone server: until interrupted]
    #[arg(long, value_name = "TIME", value_parser = trial_duration)]
    duration: Option<Duration>,
    /// Bytes in a frame with data, FCS included [default: 64 for cps, 100 for tput]
    #[arg(long)]
    size: Option<usize>,
    /// The longest wait for the last transactions to end [default: 500ms]
    #[arg(long, value_name = "TIME", value_parser = period)]
    drain: Option<Duration>,
    /// How long to wait for the links to come up
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = period)]
    wait: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    hosts: hosts::Args,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Lone {
    Client,
    Server,
}

fn tps(text: &str) -> Result<f64, &'static str> {
    match ["tps", "cps"]
        .iter()
        .find_map(|unit| text.trim().strip_suffix(unit))
        .map(|number| format!("{number}pps").parse())
    {
        Some(Ok(Rate::Frames(tps))) => Ok(tps),
        _ => Err("write a rate above zero such as 500tps or 1.5Mtps"),
    }
}

pub fn run(args: Args) -> Result<(), Failure> {
    // All that can be refused is worked out before a device opens, since that empties its output.
    let (scenario, trial) = args.plan()?;
    let stop = signals::stop_flag()?;
    let mut generator = args.connect(&scenario, &stop)?;
    let output = args.output.clear_of(&args.ports);
    if let Some(trial) = trial {
        let run = if args.side.is_some() { Scenario::run_client } else { Scenario::run };
        let tried = Tried::new(&scenario, run(&scenario, &mut generator, trial, &stop)?);
        close(generator);
        output.print(&tried, &tried)?;
    } else {
        tracing::info!("ready");
        let served = scenario.serve(&mut generator, args.duration, &stop)?;
        close(generator);
        output.print(&served, Answered(served))?;
    }
    // A server with no duration has no other way to end.
    let was_cut_short = stop.load(Relaxed) && (trial.is_some() || args.duration.is_some());
    if was_cut_short { Err(Failure::work("interrupted")) } else { Ok(()) }
}

fn close(generator: Generator) {
    for (reason, count) in generator.drops() {
        tracing::warn!("the generator's own ports dropped {count} frames: {reason}");
    }
}

impl Args {
    /// A lone server has no trial.
    fn plan(&self) -> Result<(Scenario, Option<Trial>), Failure> {
        if self.ports.len() != if self.side.is_some() { 1 } else { 2 } {
            return Err(Failure::input("give two ports, or one port and --side client or --side server"));
        } else if self.side == Some(Lone::Server) {
            return Ok((self.lone_server()?, None));
        }
        let (Some(kind), Some(tps)) = (self.kind, self.rate) else {
            return Err(Failure::input("the clients need --kind and --rate"));
        };
        let usual_hosts = if self.side.is_some() { 1 } else { 1024 };
        let usual = Scenario::new(kind, self.sessions.unwrap_or(usual_hosts * Scenario::SESSIONS_A_HOST));
        let scenario =
            self.hosts.place(Scenario { size: self.size.unwrap_or(usual.size), ..usual }, self.side)?;
        let once = Trial::once(tps);
        let trial = Trial { duration: self.duration, drain: self.drain.unwrap_or(once.drain), ..once };
        scenario.check()?;
        trial.extent(scenario.sessions)?;
        Ok((scenario, Some(trial)))
    }

    fn lone_server(&self) -> Result<Scenario, Failure> {
        let of_clients = [
            ("kind", self.kind.is_some()),
            ("rate", self.rate.is_some()),
            ("sessions", self.sessions.is_some()),
            ("drain", self.drain.is_some()),
            ("next-hop", self.hosts.next_hop.is_some()),
        ];
        if let Some((flag, _)) = of_clients.into_iter().find(|&(_, is_given)| is_given) {
            return Err(Failure::input(format!(
                "--{flag} is for clients; a server answers whatever arrives"
            )));
        }
        let usual = Scenario::new(Kind::TcpTput, 1);
        let scenario = self.hosts.place(Scenario { size: self.size.unwrap_or(1518), ..usual }, self.side)?;
        scenario.check_servers()?;
        Ok(scenario)
    }

    fn connect(&self, scenario: &Scenario, stop: &AtomicBool) -> Result<Generator, Failure> {
        let devices: Vec<_> = ["0", "1"].into_iter().zip(&self.ports).collect();
        super::generate::linked(Generator::open_for(&devices, scenario.buffers(), false)?, self.wait, stop)
    }
}
