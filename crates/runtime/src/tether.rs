use std::{os::unix::process::CommandExt, process::Command};

use rustix::{
    io::Errno,
    process::{Signal, getpid, getppid, set_parent_process_death_signal},
};

/// Has the kernel kill what `command` starts when the thread that started it ends. So a child
/// cannot spin on after this process is killed outright.
pub fn tether(command: &mut Command) -> &mut Command {
    let parent = getpid();
    let in_child = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        // No signal comes for a parent that has died already.
        if getppid() == Some(parent) { Ok(()) } else { Err(Errno::SRCH.into()) }
    };
    // SAFETY: between fork and exec it makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(in_child) }
}

#[cfg(test)]
mod tests {
    use std::{os::unix::process::ExitStatusExt, thread};

    use super::*;

    #[test]
    fn a_child_is_killed_when_its_thread_ends() {
        let start = || tether(Command::new("sleep").arg("60")).spawn();
        let mut child = thread::spawn(start).join().unwrap().unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    }
}
