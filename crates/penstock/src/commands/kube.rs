//! `kube`: installing in a cluster, and looking after its nodes.

use std::{
    io::{self, Write},
    net::SocketAddr,
    path::PathBuf,
};

use penstock_kube::{Error, IMAGE, NAMESPACE, agent, manifests};
use penstock_platform::Tree;
use penstock_results::printable;

use super::run::listen;
use crate::{Failure, output::unless_reader_left, signals};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the YAML that installs the agent, a data plane and the CNI plugin on each node
    Manifests(Manifests),
    /// Label this node, keep its exclusive cores clear, and offer the data plane's ports to pods
    Agent(Agent),
}

#[derive(clap::Args)]
struct Manifests {
    /// The container image, built from the Containerfile
    #[arg(long, default_value = IMAGE)]
    image: String,
    /// The namespace to make and install in
    #[arg(long, default_value = NAMESPACE)]
    namespace: String,
    /// Serve metrics on the nodes' addresses and not on loopback, with the token, tls.crt and tls.key
    /// of this Secret
    #[arg(long, value_name = "NAME")]
    metrics_secret: Option<String>,
}

#[derive(clap::Args)]
struct Agent {
    /// The name of this machine's Node
    #[arg(long, value_name = "NAME")]
    node: String,
    /// Where the node's files are: /host in the DaemonSet. Nothing outside it is changed
    #[arg(long, value_name = "DIR")]
    sysroot: PathBuf,
    /// How many ports to offer
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(..=4096))]
    ports: u16,
    /// Serve /metrics: a port on loopback, or an address and port. Beyond loopback it needs a token and TLS
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = listen::address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    guard: listen::Guard,
}

pub fn run(args: Args) -> Result<(), Failure> {
    match args.command {
        Command::Manifests(Manifests { image, namespace, metrics_secret }) => {
            let yaml = manifests::render(&image, &namespace, metrics_secret.as_deref()).map_err(failure)?;
            io::stdout().write_all(yaml.as_bytes()).or_else(unless_reader_left)
        }
        Command::Agent(args) => run_agent(args),
    }
}

fn run_agent(args: Agent) -> Result<(), Failure> {
    let tree = Tree::under(&args.sysroot);
    let tree = tree.map_err(|error| Failure::input(printable(&format!("--sysroot: {error}"))))?;
    let (stopper, stopped) = agent::stopper();
    signals::on_leave(move || drop(stopper))?;
    let listener = args.listen.map(|address| args.guard.bind(address)).transpose()?;
    agent::run(agent::Settings { node: args.node, tree, ports: args.ports, listener }, stopped)
        .map_err(failure)
}

fn failure(error: Error) -> Failure {
    if matches!(error, Error::BadInput(_)) { Failure::input(error) } else { Failure::work(error) }
}
