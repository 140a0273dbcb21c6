use std::{io, os::unix::process::CommandExt, process::Command};

use rustix::process::{Pid, Signal, getppid, set_parent_process_death_signal};

/// Turns this process into `command`, which the kernel kills when the thread that started it ends.
/// So a device cannot spin on after its bench, the process `parent`, is killed outright.
///
/// It returns only if it fails.
pub fn exec_tethered(parent: i32, command: &mut Command) -> io::Error {
    match set_parent_process_death_signal(Some(Signal::KILL)) {
        Err(error) => error.into(),
        Ok(()) if Pid::as_raw(getppid()) != parent => io::Error::other("the bench has ended already"),
        Ok(()) => command.exec(),
    }
}
