//! Where a process runs: its cgroup, its CPUs and its namespaces.

use std::{ffi::OsString, fs, path::PathBuf, process::Command};

use penstock_host::CpuList;
use rustix::io::Errno;

use super::installed::ask;
use crate::{pods::Door, site::Site};

/// A cpuset, or without one some CPUs to keep to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Home {
    pub cgroup: Option<PathBuf>,
    pub cpus: CpuList,
    /// The way there, if it is another pod.
    pub door: Option<Door>,
}

/// Namespaces of one's own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Container {
    /// Whether it keeps the network namespace that it is started in, where its interfaces are.
    pub keeps_network: bool,
}

impl Container {
    const UNSHARE: [&str; 5] = ["--pid", "--fork", "--mount", "--ipc", "--uts"];

    /// Why this machine cannot make one, if it cannot.
    pub fn obstacle() -> Option<String> {
        let (works, why) = ask("unshare", &[&Self::UNSHARE[..], &["--net", "--mount-proc", "true"]].concat());
        (!works).then(|| format!("a container needs namespaces, and none can be made: {why}"))
    }
}

impl Home {
    /// A command that goes there, and then becomes the one that follows it.
    pub fn entrance(&self) -> Vec<OsString> {
        let enter = |cgroup: &PathBuf| {
            let words = ["/bin/sh", "-c", r#"echo 0 >"$0" && exec "$@""#].map(OsString::from);
            words.into_iter().chain([cgroup.join("cgroup.procs").into()])
        };
        let confine = ["taskset", "--cpu-list", &self.cpus.to_string()].map(OsString::from);
        self.cgroup.iter().flat_map(enter).chain(confine).collect()
    }

    /// `command`, which has `site`, as it is started there.
    pub fn wrap(&self, command: &Command, container: Option<Container>, site: &Site) -> Command {
        let words = self.entrance();
        let mut wrapped = Command::new(&words[0]);
        wrapped.args(&words[1..]);
        if let Some(door) = &self.door {
            wrapped = door.entrance(site, container.is_some_and(|it| it.keeps_network));
        } else if let Some(Container { keeps_network }) = container {
            wrapped.arg("unshare").args(Container::UNSHARE).args((!keeps_network).then_some("--net"));
            // A new /proc would hide a site that is named through the old one.
            wrapped.args((!site.root().starts_with("/proc")).then_some("--mount-proc"));
        }
        wrapped.arg(command.get_program()).args(command.get_args());
        wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        wrapped.current_dir(command.get_current_dir().unwrap_or(site.root()));
        wrapped
    }

    /// Moves running `processes` into its cgroup.
    pub fn take_in(&self, processes: &[u32]) -> Result<(), String> {
        let Some(cgroup) = &self.cgroup else { return Ok(()) };
        processes.iter().try_for_each(|process| {
            match fs::write(cgroup.join("cgroup.procs"), process.to_string()) {
                Err(error) if Errno::from_io_error(&error) != Some(Errno::SRCH) => {
                    Err(format!("cannot move process {process} to {}: {error}", cgroup.display()))
                }
                _ => Ok(()),
            }
        })
    }
}
