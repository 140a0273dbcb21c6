//! `otg`: the generator, driven through the Open Traffic Generator API.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use penstock_control::token::Token;
use penstock_host::CpuList;
use penstock_otg::{Allowance, Service, Settings};

use super::{
    generate::{profile::cpus_of, trial_duration},
    run::listen,
};
use crate::{Failure, signals};

#[derive(clap::Args)]
pub struct Args {
    /// A port on loopback, or an address and port. Beyond loopback it needs a token and TLS
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = listen::address)]
    listen: SocketAddr,
    /// A device that clients may open, and optionally another location that means it, as in
    /// eth1=packet:eth1. On loopback, any memif device is allowed
    #[arg(long, value_name = "[LOCATION=]DEV")]
    allow: Vec<Allowance>,
    /// Stop flows that have no end when no request has come for this long
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = trial_duration)]
    idle_limit: Duration,
    /// Run a worker on each of these CPUs, such as 2-5; they share out the ports' queues
    #[arg(long, value_name = "CPUS")]
    workers: Option<CpuList>,
    /// A file with the token that clients must give [default: the token in $PENSTOCK_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The listener's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let service = Arc::new(Service::new(Settings {
        allowed: args.allow,
        allows_memif: args.listen.ip().is_loopback(),
        cpus: cpus_of(args.workers.as_ref())?,
        idle_limit: args.idle_limit,
    }));
    let (stop, stopped) = mpsc::channel::<()>();
    signals::on_leave(move || drop(stop))?;
    let token = Token::find(args.token_file.as_deref()).map_err(Failure::input)?;
    let listener = listen::bind(args.listen, token, args.tls_cert.as_deref().zip(args.tls_key.as_deref()))?;
    let server = penstock_otg::serve(listener, Arc::clone(&service)).map_err(Failure::work)?;
    tracing::info!("ready");
    while stopped.recv_timeout(Service::TICK) == Err(RecvTimeoutError::Timeout) {
        service.tick();
    }
    drop(server);
    Ok(service.close()?)
}
