//! A running router whose port `lan` receives what a test writes to a pipe.

use std::{fs::File, io::Write, net::Ipv4Addr, process::Command};

use penstock_packet::{ipv4, udp};
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::common::{
    capture::PCAP,
    eventually,
    process::{Folder, Process},
    run::Run,
};

pub const ROUTER: &str = "
    [ports.lan]
    device = 'pcap:rx=lan.in,tx=lan.out'
    mac = '02:00:00:00:00:01'
    addresses = ['10.0.0.1/24']
    [ports.wan]
    device = 'pcap:tx=wan.out'
    mac = '02:00:00:00:01:01'
    addresses = ['10.0.1.1/24']
    [ports.guests]
    parent = 'lan'
    vlan = 7
    mac = '02:00:00:00:00:01'
    addresses = ['10.0.7.1/24']
    [routing]
    routes = ['10.9.0.0/16 via 10.0.1.2']
    neighbors = ['10.0.0.2 lladdr 02:00:00:00:00:02', '10.0.1.2 lladdr 02:00:00:00:01:02']
";

/// With only files, a run would go by their clock and refuse changes.
pub const LIVE: &str = "[ports.idle]\ndevice = 'memif:idle.sock,role=server'\naddresses = ['10.0.8.1/24']\n";

pub struct Rig {
    pub run: Run,
    pipe: File,
    pub folder: Folder,
}

impl Rig {
    pub fn new() -> Self {
        let folder = Folder::new();
        mkfifoat(CWD, folder.path("lan.in"), Mode::RWXU).unwrap();
        let mut pipe = File::options().read(true).write(true).open(folder.path("lan.in")).unwrap();
        pipe.write_all(&PCAP.header()).unwrap();
        Self { run: Run::start(&folder, &format!("{LIVE}{ROUTER}")), pipe, folder }
    }

    pub fn receive(&mut self, frames: &[Vec<u8>]) {
        frames.iter().for_each(|frame| self.pipe.write_all(&PCAP.record(0, frame, frame.len())).unwrap());
    }

    pub fn command(&self, words: &str) -> Command {
        command(&self.run, &self.folder, words)
    }

    #[track_caller]
    pub fn watch(&self, words: &str) -> Process {
        watching(&mut self.command(words))
    }
}

/// penstock with these arguments, as a client of `run`.
pub fn command(run: &Run, folder: &Folder, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.args(words.split(' ')).env("PENSTOCK_CONTROL", run.control()).current_dir(folder.root());
    command
}

/// Starts a trace or capture, and waits until it is in force.
#[track_caller]
pub fn watching(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    eventually("the watch to begin", || {
        let (status, has_begun) = (process.status(), process.log().contains("stop with Ctrl-C"));
        assert!(has_begun || status.is_none(), "it ended before it began");
        has_begun.then_some(())
    });
    process
}

/// The standard output of a process that must succeed.
#[track_caller]
pub fn finished(mut process: Process) -> String {
    assert_eq!(process.wait().code(), Some(0));
    process.stdout()
}

/// From 10.0.0.2 to the router's MAC address.
pub fn datagram(to: [u8; 4], port: u16, ttl: u8, payload_len: usize) -> Vec<u8> {
    let (from, to) = (Ipv4Addr::new(10, 0, 0, 2), Ipv4Addr::from(to));
    let payload: Vec<_> = (0..payload_len).map(|n| (n % 251) as u8).collect();
    let udp = udp::header((from, 4000).into(), (to, port).into(), &payload);
    let ip = ipv4::Header { ttl, ..ipv4::Header::new(from, to, 17) }.to_bytes(udp.len() + payload_len);
    [&[2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 8, 0][..], &ip, &udp, &payload].concat()
}

/// One that is routed to `wan`.
pub fn to_port(port: u16) -> Vec<u8> {
    datagram([10, 9, 0, 1], port, 64, 18)
}

/// The same frame, for the port `guests`.
pub fn tagged(frame: Vec<u8>) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, 7], &frame[12..]].concat()
}
