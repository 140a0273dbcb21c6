//! `node`: lets a `bench` on another machine use this one.

use std::{io::IsTerminal, net::SocketAddr};

use penstock_control::{server::Listener, upgrade::Offer};
use penstock_lab::node::{Agent, PATH, PROTOCOL};
use penstock_ports::DeviceSpec;

use super::{bench, run::listen};
use crate::{Failure, signals};

#[derive(clap::Args)]
#[command(
    after_help = "Without --listen it speaks on standard input and output, as when `bench` starts it by ssh."
)]
pub struct Args {
    /// A port on loopback, or an address and port. It needs a token, and beyond loopback TLS too
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = listen::address, requires = "allow")]
    listen: Option<SocketAddr>,
    /// A device that may be opened, with the options that the topology gives it; repeat it for more
    #[arg(long, value_name = "DEV")]
    allow: Vec<DeviceSpec>,
    #[command(flatten)]
    guard: listen::Guard,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let agent = Agent {
        penstock: bench::launcher()?,
        cpus: bench::cpus()?,
        allowed: Some(args.allow).filter(|allowed| !allowed.is_empty()),
        stop: signals::stop_flag()?,
    };
    let Some(address) = args.listen else {
        if std::io::stdin().is_terminal() {
            return Err(Failure::input("give --listen, or let `bench` start this by a topology's `prefix`"));
        }
        return agent.serve_standard_streams().map_err(Failure::work);
    };
    args.guard.token()?.ok_or_else(|| Failure::input("a node needs a token\n  hint: give --token-file"))?;
    serve(&args.guard.bind(address)?, &agent);
    Ok(())
}

/// Serves each controller that comes, until the agent is stopped.
pub fn serve(listener: &Listener, agent: &Agent) {
    let offer = Offer { path: PATH, protocol: PROTOCOL, patience: Agent::SILENCE };
    listener.serve_upgrades(offer, &agent.stop, |stream| {
        tracing::info!("a controller has come");
        match agent.serve(stream) {
            Ok(()) => tracing::info!("the controller has left"),
            Err(loss) => tracing::warn!("{loss}"),
        }
    });
}
