use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};

use crate::{
    common::{eventually, process::Process},
    rig::{Rig, datagram, finished, to_port},
};

#[test]
fn plain_frames_give_rates_until_the_data_plane_ends() {
    let mut rig = Rig::new();
    let frames = finished(Process::spawn(&mut rig.command("top --interval 50ms --count 2")));
    assert_eq!(frames.matches("rx packets/s").count(), 2);
    assert!(!frames.contains('\x1b'));

    let mut top = Process::spawn(&mut rig.command("top --interval 50ms"));
    eventually("a rate on `wan`", || {
        rig.receive(&[to_port(1)]);
        let is_busy = |line: &str| line.starts_with("wan ") && !line.ends_with(" 0");
        top.stdout().lines().any(is_busy).then_some(())
    });
    rig.run.stop();
    assert_eq!(top.wait().code(), Some(1));
}

/// A terminal with a shell in it, on a tmux server of its own.
struct Terminal(std::path::PathBuf);

impl Terminal {
    fn new(rig: &Rig) -> Self {
        let terminal = Self(rig.folder.path("tmux"));
        let variables =
            [("P", env!("CARGO_BIN_EXE_penstock").as_ref()), ("PENSTOCK_CONTROL", rig.run.control())];
        let mut start = terminal.command(&["-f", "/dev/null", "new-session", "-d", "-x100", "-y40", "sh"]);
        assert!(start.envs(variables).current_dir(rig.folder.root()).status().unwrap().success());
        terminal
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command.arg("-S").arg(&self.0).args(words);
        command
    }

    fn ask(&self, words: &[&str]) -> String {
        finished(Process::spawn(&mut self.command(words)))
    }

    fn enter(&self, line: &str) {
        self.ask(&["send-keys", line, "Enter"]);
    }

    #[track_caller]
    fn wait_for(&self, shown: &str, hidden: &str) {
        eventually(&format!("`{shown}` without `{hidden}`"), || {
            let screen = self.ask(&["capture-pane", "-p"]);
            (screen.contains(shown) && !screen.contains(hidden)).then_some(())
        });
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.command(&["kill-server"]).status();
    }
}

/// Notes the process, and afterwards says how it ended and whether the terminal is as it was.
const TOP: &str = r#"clear; was=$(stty -g); sh -c 'echo $$ >pid; exec "$P" top --interval 50ms'; echo "status $? $([ $(stty -g) = $was ] && echo restored)""#;

#[test]
fn needs_tmux_to_see_top_outlast_any_size_and_the_data_plane() {
    let mut rig = Rig::new();
    let terminal = Terminal::new(&rig);
    rig.receive(&[datagram([10, 9, 0, 1], 1, 1, 18)]);
    terminal.enter(TOP);
    terminal.wait_for("ttl-expired", " more; press");
    for (columns, rows) in [("-x1", "-y1"), ("-x10", "-y3"), ("-x90", "-y12")] {
        terminal.ask(&["resize-window", columns, rows]);
    }
    terminal.wait_for(" more; press 3", "send wan");
    terminal.ask(&["send-keys", "3", "PageDown"]);
    terminal.wait_for("send wan", "rx packets/s");
    rig.run.stop();
    terminal.wait_for("no data plane is listening", "send wan");
    terminal.ask(&["send-keys", "q"]);
    terminal.wait_for("status 0 restored", "q quit");
}

#[test]
fn needs_tmux_to_see_the_terminal_spared_by_a_signal_and_by_capture() {
    let rig = Rig::new();
    let terminal = Terminal::new(&rig);
    terminal.enter(TOP);
    terminal.wait_for("rx packets/s", "status");
    let pid = String::from_utf8(rig.folder.read("pid")).unwrap().trim().parse().unwrap();
    kill_process(Pid::from_raw(pid).unwrap(), Signal::TERM).unwrap();
    terminal.wait_for("status 0 restored", "q quit");
    terminal.enter(r#""$P" capture -w -; echo "status $?""#);
    terminal.wait_for("status 2", "capturing");
}
