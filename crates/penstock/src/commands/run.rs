use std::{
    path::PathBuf,
    process,
    sync::{Arc, Mutex, PoisonError},
};

use penstock_control::{
    config::{self, Config},
    server::Server,
    socket::{self, Socket},
};
use penstock_dataplane::{Dataplane, Handle, Settings};

use crate::{Failure, output::Output, signals, tables};

#[derive(clap::Args)]
pub struct Args {
    /// The configuration file
    config: PathBuf,
    /// Where to listen for commands such as `show` [default: this user's own socket]
    #[arg(long, value_name = "SOCKET", env = "PENSTOCK_CONTROL")]
    control: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let stopper = Stopper::watch_signals()?;
    let Config { settings, warnings } = config::load(&args.config).map_err(Failure::input)?;
    let mut warnings: Vec<String> = warnings.iter().map(ToString::to_string).collect();

    stopper.enter(Phase::Starting);
    // Before the devices, so that a clash empties no capture file and disturbs no peer.
    let socket = bind_control(args.control, &settings, &mut warnings)?;
    let dataplane = Dataplane::start(settings)?;
    stopper.enter(Phase::Running(dataplane.handle()));
    let handle = dataplane.handle();
    let server = socket.map(|socket| Server::start(socket, move || handle.stats())).transpose();
    if server.is_ok() {
        tracing::info!("ready");
        // Only now: they quote paths and names, which could hold the word that scripts wait for.
        warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    } else {
        dataplane.handle().stop();
    }

    let (stats, outcome) = dataplane.wait();
    let served =
        server.map(drop).map_err(|error| Failure::work(format!("cannot serve the control socket: {error}")));
    let printed =
        args.output.print(&stats, format_args!("{}\n{}", tables::ports(&stats), tables::drops(&stats)));
    outcome.map_err(Failure::from).and(served).and(printed)
}

/// A socket that was asked for by name must be had. The default one is only a convenience.
fn bind_control(
    named: Option<PathBuf>,
    settings: &Settings,
    warnings: &mut Vec<String>,
) -> Result<Option<Socket>, Failure> {
    const HINT: &str = "\n  hint: name another with --control";
    if let Some(path) = named {
        return Socket::bind(&path).map(Some).map_err(|error| {
            let failure = if error.is_path_at_fault() { Failure::input } else { Failure::work };
            failure(format!("{error}{HINT}"))
        });
    } else if settings.ports.iter().all(|port| port.device.is_file()) {
        return Ok(None);
    }
    let bound = socket::default_path().and_then(|path| Socket::bind(&path));
    Ok(bound.inspect_err(|error| warnings.push(format!("{error}; going on without one{HINT}"))).ok())
}

/// How far `run` has come, which decides what a signal does.
enum Phase {
    /// There is nothing to undo yet, so a signal ends the process at once.
    Loading,
    /// Sockets are being made, so a signal takes effect once they can be removed again.
    Starting,
    Running(Handle),
    Stopping,
}

#[derive(Clone)]
struct Stopper(Arc<Mutex<Phase>>);

impl Stopper {
    fn watch_signals() -> Result<Self, Failure> {
        let stopper = Self(Arc::new(Mutex::new(Phase::Loading)));
        let watcher = stopper.clone();
        signals::on_stop(move || watcher.enter(Phase::Stopping))?;
        Ok(stopper)
    }

    fn enter(&self, next: Phase) {
        let mut phase = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match (&*phase, &next) {
            (Phase::Loading, Phase::Stopping) => process::exit(0),
            (Phase::Running(handle), Phase::Stopping) | (Phase::Stopping, Phase::Running(handle)) => {
                handle.stop()
            }
            _ => {}
        }
        *phase = next;
    }
}
