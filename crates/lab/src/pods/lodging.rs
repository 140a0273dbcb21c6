//! A process that the lab starts in another pod, and the stand-in that it sees of it in its own.

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, BufRead, BufReader, ErrorKind, Write},
    os::{
        fd::AsFd,
        unix::{
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    path::{Path, PathBuf},
    process::{self, Child, Command, Stdio},
    thread,
    time::Duration,
};

use penstock_host::files::text;
use penstock_runtime::wait_readable;
use rustix::{
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};
use serde::{Deserialize, Serialize};

use crate::site::Site;

/// In a site, the id of the process that was started for it in another pod.
const LODGER: &str = "lodger.pid";
/// Looking more often would disturb the core that is measured.
const GLANCE: Duration = Duration::from_millis(100);

/// The way into a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Door {
    pub penstock: PathBuf,
    pub socket: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Request {
    words: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    folder: PathBuf,
    site: PathBuf,
    /// The process whose network namespace it joins, where its interfaces are.
    network_of: Option<u32>,
}

impl Door {
    pub(super) fn socket_of(folder: &Path, tenant: usize) -> PathBuf {
        folder.join(format!("{tenant}.sock"))
    }

    /// A command that runs the one that follows it in the pod, by [`enter`].
    pub fn entrance(&self, site: &Site, keeps_network: bool) -> Command {
        let mut command = Command::new(&self.penstock);
        command.args(["bench-pod", "enter"]).args(keeps_network.then_some("--keep-network"));
        command.arg(&self.socket).arg(site.root()).arg("--");
        command
    }
}

/// The process that runs for `site` in another pod, if one does. Its id is not reused while the site lasts.
pub(crate) fn lodger_of(site: &Site) -> Option<u32> {
    text(site.path(LODGER))?.parse().ok()
}

/// Has the pod at `socket` run `words` for as long as this process lives, and gives its exit status.
pub fn enter(socket: &Path, site: PathBuf, keeps_network: bool, words: Vec<OsString>) -> io::Result<u8> {
    let (environment, folder) = (env::vars_os().collect(), env::current_dir()?);
    let request = Request { words, environment, folder, site, network_of: keeps_network.then(process::id) };
    let (mut stream, mut answer) = (UnixStream::connect(socket)?, String::new());
    writeln!(stream, "{}", serde_json::to_string(&request)?)?;
    BufReader::new(stream).read_line(&mut answer)?;
    let answer: Result<u8, String> = serde_json::from_str(&answer).unwrap_or(Err("its pod has ended".into()));
    answer.map_err(io::Error::other)
}

/// Is the pod of that `tenant`, until the measuring pod takes away the `folder` that they share.
pub fn host(folder: &Path, tenant: usize) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let socket = Door::socket_of(folder, tenant);
    let listener = UnixListener::bind(&socket)?;
    while socket.exists() {
        if wait_readable(&[listener.as_fd()], Some(5 * GLANCE)).is_some() {
            let (stream, _) = listener.accept()?;
            thread::Builder::new().spawn(move || lodge(&stream))?;
        }
    }
    Ok(())
}

fn lodge(mut stream: &UnixStream) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line)?;
    // One who only wants to know who listens says nothing.
    let request: Request = serde_json::from_str(&line)?;
    let mut child = match start(&request) {
        Ok(child) => child,
        Err(error) => return writeln!(stream, "{}", serde_json::json!({"Err": error.to_string()})),
    };
    let (id, note) = (Pid::from_child(&child), request.site.join(LODGER));
    let mut follow = || {
        fs::write(note.with_extension("new"), child.id().to_string())?;
        fs::rename(note.with_extension("new"), &note)?;
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        while wait_readable(&[stream.as_fd()], Some(GLANCE)).is_none() {
            if let Some(end) = waitid(WaitId::Pid(id), options)? {
                let status = end.terminating_signal().map(|signal| 128 + signal).or(end.exit_status());
                return writeln!(stream, "{}", serde_json::json!({"Ok": status.unwrap_or(1) as u8}));
            }
        }
        Ok(())
    };
    let outcome: io::Result<()> = follow();
    let _ = kill_process_group(id, Signal::KILL);
    // The lab still reads its CPU time, and may signal it.
    while note.exists() {
        thread::sleep(GLANCE);
    }
    child.wait().and(outcome)
}

fn start(Request { words, environment, folder, site, network_of }: &Request) -> io::Result<Child> {
    let (program, arguments) = words.split_first().ok_or(ErrorKind::InvalidInput)?;
    if let Some(process) = network_of {
        let namespace = File::open(format!("/proc/{process}/ns/net"))?;
        move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?;
    }
    let (mut command, log) = (Command::new(program), File::options().append(true).open(site.join("log"))?);
    command.args(arguments).env_clear().envs(environment.iter().cloned()).current_dir(folder);
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0).spawn()
}
