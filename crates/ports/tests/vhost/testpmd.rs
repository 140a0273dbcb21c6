//! DPDK's virtio-user driver, which sends every frame back on the queue that it came by.

use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{BackEnd, eventually, frame};

/// Killed when dropped. If its test is failing, its log is printed.
struct Testpmd {
    child: Child,
    log: PathBuf,
    last_asked: Instant,
}

impl Testpmd {
    fn start(socket: &Path, queues: usize, options: &str) -> Self {
        let (folder, log) = (socket.parent().unwrap(), socket.with_extension("log"));
        let output = File::create(&log).unwrap();
        let mut command = Command::new("dpdk-testpmd");
        command.env("RUNTIME_DIRECTORY", folder).stdin(Stdio::piped());
        command.stdout(output.try_clone().unwrap()).stderr(output);
        command.args("--no-pci --no-huge -m 128 --no-shconf --no-telemetry".split(' '));
        command.arg(format!("--lcores=(0,1)@({})", penstock_host::allowed_cpus().unwrap()));
        command.arg(format!("--vdev=net_virtio_user0,path={},queues={queues},{options}", socket.display()));
        command.args(
            "-- --interactive --auto-start --no-flush-rx --no-mlockall --total-num-mbufs=8192".split(' '),
        );
        // The offload is that of sending chains.
        command.args("--max-pkt-len=9018 --enable-scatter --tx-offloads=0x8000".split(' '));
        command.args([format!("--rxq={queues}"), format!("--txq={queues}")]);
        let child = command.spawn().expect("cannot run dpdk-testpmd; scripts/test installs it");
        Self { child, log, last_asked: Instant::now() }
    }

    /// As a server, it looks for a new back end only when it is asked about its link.
    fn prod(&mut self) {
        assert_eq!(self.child.try_wait().unwrap(), None, "testpmd ended");
        if self.last_asked.elapsed() > Duration::from_millis(200) {
            self.child.stdin.as_mut().unwrap().write_all(b"show port summary 0\n").unwrap();
            self.last_asked = Instant::now();
        }
    }

    fn assert_reflects(&mut self, back_end: &mut BackEnd) {
        let queues = back_end.device.queues.len();
        // It empties its rings as it starts, so frames count only once a probe has come back.
        let probe = [frame(0, 64)];
        for queue in 0..queues {
            eventually("a probe to come back", || {
                self.prod();
                back_end.send(queue, &probe);
                back_end.receive(queue).contains(&probe[0]).then_some(())
            });
        }
        for round in 0..30 * queues {
            let lengths = [60, 61, 128, 1514, 2036, 2037, 2048, 2049, 60, 8996].repeat(4).into_iter();
            let frames: Vec<_> = lengths.zip(100 * round..).map(|(len, n)| frame(n, len)).collect();
            let (queue, mut sent, mut back) = (round % queues, 0, Vec::new());
            eventually("frames to come back", || {
                sent += back_end.send(queue, &frames[sent..]);
                back.extend(back_end.receive(queue).into_iter().filter(|frame| *frame != probe[0]));
                (back.len() >= frames.len()).then_some(())
            });
            assert!(back == frames, "round {round} came back changed");
        }
        assert_eq!(back_end.drops(), []);
    }
}

impl Drop for Testpmd {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("{}", String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()));
        }
    }
}

mod needs_testpmd {
    use super::*;

    #[test]
    fn as_server_to_one_driver_after_another() {
        let mut back_end = BackEnd::new("role=server,queues=2");
        for options in ["in_order=1", "in_order=0,queue_size=1024"] {
            Testpmd::start(&back_end.socket, 2, options).assert_reflects(&mut back_end);
            eventually("the link to go down", || (!back_end.is_up(0)).then_some(()));
        }
    }

    #[test]
    fn as_client_while_each_side_restarts() {
        let folder = TempDir::new().unwrap();
        let socket = folder.path().join("sock");
        let open = || BackEnd::at(&socket, "role=client,queues=2");
        let (mut back_end, mut testpmd) = (open(), Testpmd::start(&socket, 2, "server=1"));
        testpmd.assert_reflects(&mut back_end);

        drop(back_end);
        let mut back_end = open();
        testpmd.assert_reflects(&mut back_end);

        drop(testpmd);
        eventually("the link to go down", || (!back_end.is_up(0)).then_some(()));
        // DPDK does not replace its own dead socket.
        fs::remove_file(&socket).unwrap();
        Testpmd::start(&socket, 2, "server=1").assert_reflects(&mut back_end);
    }
}
