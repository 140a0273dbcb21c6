use std::{
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::{self, Path},
    process::{Child, Command, Stdio},
};

use rustix::{
    io::Errno,
    process::{Signal, getpid, getppid, set_child_subreaper, set_parent_process_death_signal, setsid},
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

/// Reads the leader's id until the pipe closes. Each relative is stopped as it is found, so that
/// it can neither start another nor orphan one. It is a script so that it shares neither memory
/// nor a name with the program, and what kills that one passes it by.
const WATCH: &str = r#"
trap '' HUP INT TERM
while read -r line && [ "$line" != end ]; do leader=$line; done
family=" $leader " known=
while [ "$leader" ] && [ "$family" != "$known" ]; do
    known=$family
    kill -STOP $family
    for file in /proc/[0-9]*/stat; do
        read -r line <"$file" || continue
        set -- ${line##*) }
        case $family in
            *" ${line%% *} "*) ;;
            *" $2 "* | *" $4 "*) family="$family${line%% *} " ;;
        esac
    done
done
[ "$leader" ] && kill -KILL $family
rm -rf -- "$FOLDER" /dev/shm/"${FOLDER##*/}"-* || { sleep 1; rm -rf -- "$FOLDER"; }
"#;

/// A process that tidies up when it is dropped or this one is killed. Unlike [`tether`], it
/// reaches grandchildren.
pub struct Watchdog {
    child: Child,
    pipe: PipeWriter,
}

impl Watchdog {
    /// One that will remove `folder`, and shared memory whose name begins with the folder's and a dash.
    pub fn over(folder: &Path) -> io::Result<Self> {
        let (input, pipe) = io::pipe()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCH]).env("FOLDER", path::absolute(folder)?).process_group(0);
        let child = command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { child, pipe })
    }

    /// Starts `command` as the leader of a session, who adopts the orphans among its descendants.
    /// The watchdog will kill them all, in place of any that it was given before.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let mut pipe = self.pipe.try_clone()?;
        // The child reports itself, so that there is no moment at which it runs unknown.
        let in_child = move || {
            set_child_subreaper(Some(setsid()?))?;
            let mut line = io::Cursor::new([0; 16]);
            writeln!(line, "{}", getpid().as_raw_nonzero())?;
            pipe.write_all(&line.get_ref()[..line.position() as usize])
        };
        // SAFETY: between fork and exec it makes system calls and formats a number on the stack,
        // and neither allocates nor locks.
        unsafe { command.pre_exec(in_child) }.spawn().inspect_err(|_| self.release())
    }

    /// Has it forget the leader, whose id may now be given to another process.
    pub fn release(&self) {
        // It fails only if the watchdog has gone.
        let _ = (&self.pipe).write_all(b"\n");
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.pipe.write_all(b"end\n");
        let _ = self.child.wait();
    }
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
