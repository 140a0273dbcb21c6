//! `bench-pod`: what the pods of `bench --kube` run. Each has `TMPDIR` set to its attempt's folder.

use std::{
    env,
    ffi::OsString,
    fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use penstock_control::token::Token;
use penstock_kube::jobs::{ANNOUNCEMENT_MARK, Announcement, GENERATOR_VARIABLE, RESULT_MARK, SUITE_VARIABLE};
use penstock_lab::{Bench, Event, node::Agent, pods};
use penstock_ports::DeviceSpec;
use penstock_results::{Heading, Run, Store};
use serde_json::json;

use super::super::{choice, cpus, findings, heading, launcher, progress::Progress, restore_frequencies};
use crate::{
    Failure,
    commands::{node, run::listen},
    logging,
    output::Output,
    signals,
};

const ONLY_IN_A_POD: &str = "only the pods of `bench --kube` run this";
const NOT_EXCLUSIVE: &str =
    "The kubelet gave its pod no CPUs of its own, which takes the static CPU manager policy.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    part: Part,
}

#[derive(clap::Subcommand)]
enum Part {
    /// Measure the suite in the environment, and print its run
    Measure { version: String, cpus: usize },
    /// Generate for a pod on another node
    Generate {
        #[arg(long, env = "PENSTOCK_POD_IP")]
        address: IpAddr,
        #[arg(value_parser = penstock_control::pod::device)]
        ports: Vec<DeviceSpec>,
    },
    /// Run what the measuring pod asks for
    Host { tenant: usize },
    /// Run a command in such a pod
    Enter {
        #[arg(long)]
        keep_network: bool,
        socket: PathBuf,
        site: PathBuf,
        #[arg(last = true, required = true)]
        command: Vec<OsString>,
    },
}

pub fn run(args: Args) -> Result<(), Failure> {
    match args.part {
        Part::Measure { version, .. } if version != env!("CARGO_PKG_VERSION") => {
            Err(Failure::input(format!(
                "the image has penstock {}, and `bench` is {version}; see --image",
                env!("CARGO_PKG_VERSION")
            )))
        }
        Part::Measure { cpus, .. } => {
            let definition = env::var(SUITE_VARIABLE).map_err(|_| Failure::input(ONLY_IN_A_POD))?;
            in_a_folder(|folder| measure(folder, definition, cpus))
        }
        Part::Generate { address, ports } => in_a_folder(|folder| generate(folder, address, ports)),
        Part::Host { tenant } => pods::host(&env::temp_dir(), tenant).map_err(Failure::work),
        Part::Enter { keep_network, socket, site, command } => {
            let status = pods::enter(&socket, site, keep_network, command);
            let status =
                status.map_err(|error| Failure::work(format!("cannot run it in its pod: {error}")))?;
            std::process::exit(status.into())
        }
    }
}

/// Taking the folder away is what ends the pods that share it.
fn in_a_folder(work: impl FnOnce(&Path) -> Result<(), Failure>) -> Result<(), Failure> {
    let folder = env::temp_dir();
    // Somebody who runs this by hand must not lose their own TMPDIR.
    if !folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"penstock-")) {
        return Err(Failure::input(ONLY_IN_A_POD));
    }
    fs::create_dir_all(&folder)
        .map_err(|error| Failure::work(format!("cannot make {}: {error}", folder.display())))?;
    let outcome = work(&folder);
    let _ = fs::remove_dir_all(&folder);
    outcome
}

fn measure(folder: &Path, definition: String, granted: usize) -> Result<(), Failure> {
    logging::mute_ports();
    let mut suite =
        choice::suite_of(&Run { heading: Heading { definition, ..Heading::default() }, ..Run::default() })?;
    if let Ok(announcement) = env::var(GENERATOR_VARIABLE) {
        let Announcement { url, certificate } =
            serde_json::from_str(&announcement).map_err(Failure::input)?;
        // `SSL_CERT_FILE` names it.
        fs::write(folder.join("generator.pem"), certificate).map_err(Failure::work)?;
        suite.topologies.values_mut().for_each(|topology| topology.generator.url = Some(url.clone()));
    }
    let cpus = cpus()?;
    let mut bench = Bench::new(suite, &launcher()?, &cpus, signals::stop_flag()?).map_err(Failure::input)?;
    bench.move_into_pods(folder, &cpus).map_err(Failure::work)?;

    let scratch = tempfile::tempdir().map_err(Failure::work)?;
    let mut store = Store::open(&scratch.path().join("results.db"))?;
    let id = store.begin_run(&findings::added_to(heading::of(&bench, &cpus.allowed, None), &cpus.allowed))?;
    restore_frequencies();
    let progress = Progress::start(&bench, id, None);
    bench.run(&mut store, id, &|event: Event| progress.show(event))?;
    let mut run = store.run(id)?;
    if run.finished.is_none() {
        return Err(Failure::work("it was stopped by a signal"));
    }
    let rows = run.measurements.iter_mut().flat_map(|measurement| &mut measurement.results);
    for row in rows.filter(|row| cpus.allowed.len() > granted && row.skipped.is_none() && row.error.is_none())
    {
        row.caveats.push(NOT_EXCLUSIVE.into());
    }
    Output::default().print(&(), format!("{RESULT_MARK}{}", json!(run)))
}

fn generate(folder: &Path, address: IpAddr, ports: Vec<DeviceSpec>) -> Result<(), Failure> {
    let agent =
        Agent { penstock: launcher()?, cpus: cpus()?, allowed: Some(ports), stop: signals::stop_flag()? };
    let token =
        Token::find(None).map_err(Failure::input)?.ok_or_else(|| Failure::input("it has no token"))?;
    let made = rcgen::generate_simple_self_signed([address.to_string()]).map_err(Failure::work)?;
    let (certificate, private) = (made.cert.pem(), tempfile::tempdir_in(folder).map_err(Failure::work)?);
    let [chain, key] = ["chain.pem", "key.pem"].map(|name| private.path().join(name));
    let written =
        fs::write(&chain, &certificate).and_then(|()| fs::write(&key, made.signing_key.serialize_pem()));
    written.map_err(Failure::work)?;
    let listener = listen::bind(SocketAddr::new(address, 0), Some(token), Some((&chain, &key)))?;
    drop(private);
    let announcement = Announcement { url: listener.url().map_err(Failure::work)?, certificate };
    Output::default().print(&(), format!("{ANNOUNCEMENT_MARK}{}", json!(announcement)))?;
    node::serve(&listener, &agent);
    Ok(())
}
