//! `penstock isolate`: becomes a command, on cores from a pool.
//!
//! No parent stays between the caller and the command, so signals, the terminal and the exit
//! status need no passing on.

use std::{
    env,
    ffi::OsString,
    io::ErrorKind,
    num::NonZeroUsize,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use penstock_control::pod;
use penstock_host::{CpuList, ISOLATED_CPUS};
use penstock_platform::{
    Error,
    pools::{Grant, Pool, Pools, Request},
};
use penstock_results::printable;

use crate::{
    Failure,
    change_options::StateOption,
    commands::{generate::period, keep_lease},
    output::Output,
};

/// The most of a command line that others are shown.
const SHOWN_LEN: usize = 120;

#[derive(clap::Args)]
pub struct Args {
    /// dataplane, controlplane or infra
    #[arg(long)]
    pool: Pool,
    /// Physical cores, each with its siblings [default: one from dataplane, or all of a shared pool]
    #[arg(long, value_name = "N")]
    cores: Option<NonZeroUsize>,
    /// Take them from the memory node of this interface, PCI address or network:NAME
    #[arg(long, value_name = "NIC")]
    near: Option<String>,
    /// Take them from this socket; -1 is any
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = clap::value_parser!(i32).range(-1..))]
    socket_id: Option<i32>,
    /// Wait this long for cores to come free
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = period)]
    wait: Duration,
    /// Hold the cores, but leave it to the command to move on to them
    #[arg(long)]
    no_affinity: bool,
    /// Print the CPUs that the command would get, and run nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    state: StateOption,
    /// CMK's name for --state. It is passed over if it has no pools
    #[arg(long, value_name = "DIR")]
    conf_dir: Option<PathBuf>,
    /// The program and its arguments. It finds its CPUs in $PENSTOCK_CPUS
    #[arg(value_name = "COMMAND", required_unless_present = "dry_run", trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Args {
    fn pools(&self) -> Pools {
        let of_cmk = self
            .conf_dir
            .clone()
            .map(Pools::at)
            .filter(|pools| self.state.state.is_none() && pools.are_recorded());
        of_cmk.unwrap_or_else(|| Pools::at(self.state.folder()))
    }

    /// CMK has the `--` after the program, as in `isolate --pool=shared sh -- -c true`. In any other
    /// call that is the program's own, as in `rm -- -f`.
    fn words(&self) -> Vec<OsString> {
        let mut words = self.command.clone();
        let options = Vec::from_iter(env::args_os().rev().skip(words.len()));
        let names = ["exclusive", "shared", "--pool=exclusive", "--pool=shared", "--pool=infra"];
        let is_for_cmk =
            self.conf_dir.is_some() || options.iter().any(|word| names.iter().any(|name| word == name));
        if is_for_cmk && options[0] != "--" && words.get(1).is_some_and(|word| word == "--") {
            words.remove(1);
        }
        words
    }

    fn cores(&self) -> Result<Option<usize>, Failure> {
        let of_cmk =
            env::var("CMK_NUM_CORES").ok().filter(|count| !count.is_empty() && self.pool.is_exclusive());
        let parse = |count: String| {
            count.parse().map_err(|_| {
                Failure::input(printable(&format!("CMK_NUM_CORES is `{count}`, not a count of 1 or more")))
            })
        };
        Ok(self.cores.map(Ok).or(of_cmk.map(parse)).transpose()?.map(NonZeroUsize::get))
    }
}

pub fn run(args: Args) -> Result<(), Failure> {
    let (pools, words, started) = (args.pools(), args.words(), Instant::now());
    let line = words.join(" ".as_ref()).to_string_lossy().replace('\n', " ");
    let request = Request {
        pool: args.pool,
        cores: args.cores()?,
        near: args.near.as_deref().map(pod::nic).transpose().map_err(Failure::input)?.flatten(),
        socket: args.socket_id.and_then(|socket| socket.try_into().ok()),
        is_loose: args.no_affinity,
        command: printable(&String::from_iter(line.chars().take(SHOWN_LEN))),
    };
    let grant = loop {
        match pools.isolate(&request, args.dry_run) {
            Err(Error::Exhausted(_)) if started.elapsed() < args.wait => {
                thread::sleep(
                    (started.elapsed() / 8).clamp(Duration::from_millis(5), Duration::from_millis(250)),
                );
            }
            outcome => break outcome?,
        }
    };
    if args.dry_run {
        return Output::default().print(&(), &grant.cpus);
    }
    if let Some(Err(error)) = grant.lock.as_ref().filter(|_| args.pool != Pool::Infra).map(keep_lease::start)
    {
        tracing::warn!(
            "other containers will take the cores for free if the command closes its files: {error}"
        );
    }
    let mut command = Command::new(&words[0]);
    announce(&mut command, &grant, args.pool);
    let error = command.args(&words[1..]).exec();
    let failure = Failure::work(printable(&format!("cannot run `{}`: {error}", words[0].display())));
    Err(failure.with_status(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
}

fn announce(command: &mut Command, grant: &Grant, pool: Pool) {
    command.env("PENSTOCK_CPUS", grant.cpus.to_string());
    if pool.is_exclusive() {
        command.env(ISOLATED_CPUS, grant.cpus.to_string());
    } else {
        command.env_remove(ISOLATED_CPUS);
    }
    // CMK's scripts split these at commas, and know no ranges.
    let spelled = |cpus: &CpuList| Vec::from_iter(cpus.iter().map(|cpu| cpu.to_string())).join(",");
    command.envs([
        ("CMK_CPUS_ASSIGNED", spelled(&grant.cpus)),
        ("KCM_CPUS_ASSIGNED", spelled(&grant.cpus)),
        ("CMK_CPUS_ASSIGNED_MASK", grant.cpus.to_mask().replace(',', "").to_uppercase()),
        ("CMK_CPUS_SHARED", spelled(&grant.controlplane)),
        ("CMK_CPUS_INFRA", spelled(&grant.infra)),
    ]);
}
