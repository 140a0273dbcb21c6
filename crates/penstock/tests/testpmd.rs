//! `penstock run` and `gen` against DPDK's testpmd, over memif.

mod common;

use std::{fs, process::Command};

use common::{
    assert_same_frames,
    capture::{HEADER_LEN, PCAP, frames_of, timed},
    eventually, frames, patch,
    process::{Folder, Process},
    run::Run,
};

/// A testpmd with these virtual `devices`.
fn testpmd(folder: &Folder, devices: [String; 2]) -> Process {
    let cpus = penstock_host::allowed_cpus().unwrap();
    let mut command = Command::new("dpdk-testpmd");
    command.current_dir(folder.root()).env("RUNTIME_DIRECTORY", folder.root());
    command.args([
        "--no-pci",
        "--no-huge",
        "-m",
        "128",
        "--no-shconf",
        "--no-telemetry",
        "--single-file-segments",
    ]);
    command.arg(format!("--lcores=(0,1)@({cpus})"));
    command.args(devices.map(|device| format!("--vdev={device}")));
    command.args(["--", "--interactive", "--no-flush-rx", "--no-mlockall", "--total-num-mbufs=8192"]);
    Process::spawn(&mut command)
}

fn memif_device(folder: &Folder, number: usize, options: &str) -> String {
    format!("net_memif{number},socket={},socket-abstract=no,{options}", folder.path("link.sock").display())
}

const ONE_BUFFER: &[usize] = &[60, 61, 128, 1514, 2047, 2048];
const JUMBO_TOO: &[usize] = &[60, 61, 128, 1514, 2047, 2048, 2049, 60, 8996];

/// Each side replays a capture to the other, which records it.
fn exchange(our_options: &str, their_options: &str, our_lengths: &[usize]) {
    let ours = frames(our_lengths.repeat(200));
    // testpmd drops what it has no room for, so its share fits in one ring of 1024 slots.
    let theirs = frames([8996, 60, 2049, 2048, 1514, 127, 60].repeat(50));
    let folder = Folder::new();
    folder.write("penstock.in", PCAP.file(&timed(&ours)));
    folder.write("dpdk.in", PCAP.file(&timed(&theirs)));

    // A DPDK client tries only once, so penstock goes first.
    let memif = format!("memif:link.sock,{our_options}");
    let run =
        Run::start(&folder, &patch([("link", &memif), ("file", "pcap:rx=penstock.in,tx=penstock.out")]));
    let files = "net_pcap0,rx_pcap=dpdk.in,tx_pcap=dpdk.out".into();
    let mut testpmd = testpmd(&folder, [memif_device(&folder, 0, their_options), files]);
    eventually("a link to testpmd", || {
        assert_eq!(testpmd.status(), None, "testpmd ended");
        (run.show("ports")["link"]["up"] == true).then_some(())
    });
    // penstock's link may come up a moment before testpmd's, which would drop what it sent then.
    eventually("testpmd's link", || {
        testpmd.type_line("show port summary 0");
        testpmd
            .stdout()
            .lines()
            .any(|line| line.contains("net_memif0") && line.contains(" up "))
            .then_some(())
    });
    testpmd.type_line("start");

    run.wait_for_port("file", "tx_packets", theirs.len());
    let whole_len = HEADER_LEN + ours.iter().map(|frame| 16 + frame.len()).sum::<usize>();
    let recorded = || fs::metadata(folder.path("dpdk.out")).unwrap().len();
    eventually("testpmd to record every frame", || (recorded() >= whole_len as u64).then_some(()));
    assert_same_frames(&frames_of(&folder.read("dpdk.out")), &ours);

    drop(testpmd);
    run.wait_for_port("link", "up", false);
    run.stop().assert_drops(&[]);
    assert_same_frames(&frames_of(&folder.read("penstock.out")), &theirs);
}

mod needs_testpmd {
    use super::*;

    #[test]
    fn as_server() {
        exchange("role=server,id=3,secret=sesame", "role=client,id=3,secret=sesame", JUMBO_TOO);
    }

    #[test]
    fn as_server_to_a_client_with_larger_buffers() {
        exchange("role=server", "role=client,bsize=4096", JUMBO_TOO);
    }

    #[test]
    fn as_server_to_a_zero_copy_client() {
        // In this mode, DPDK 22.11 gives a chain that it receives the length of its first buffer.
        exchange("role=server", "role=client,zero-copy=yes", ONE_BUFFER);
    }

    #[test]
    fn the_generator_serves_both_ports_of_a_zero_copy_client() {
        let attempt = |_| {
            let folder = Folder::new();
            let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
            command.current_dir(folder.root()).args(["gen", "--json", "--wait", "8s", "--port"]);
            command.args([0, 1].map(|id| format!("memif:link.sock,role=server,id={id}")));
            let mut generator = Process::spawn(command.args(["--rate", "100pps", "--duration", "3s"]));
            eventually("it to listen", || generator.log().contains("waiting for links").then_some(()));
            let ports =
                [0, 1].map(|id| memif_device(&folder, id, &format!("id={id},role=client,zero-copy=yes")));
            let mut testpmd = testpmd(&folder, ports);
            testpmd.type_line("start");
            let succeeded = generator.wait().success();
            eprintln!("{}", generator.log());
            succeeded.then(|| generator.stdout())
        };
        // DPDK 22.11 closes a descriptor that its ports share, so that often one link never comes.
        let output = (0..20).find_map(attempt).expect("both links to come up");
        let result: serde_json::Value = serde_json::from_str(&output).unwrap();
        let has_frames = |way: usize| result["directions"][way]["received"].as_u64() > Some(0);
        assert!(has_frames(0) && has_frames(1) && result["foreign"] == 0, "{result}");
    }

    #[test]
    fn as_client() {
        exchange("role=client,id=3,secret=sesame", "role=server,id=3,secret=sesame", JUMBO_TOO);
    }

    #[test]
    fn as_zero_copy_client() {
        exchange("role=client,zero_copy=true", "role=server", JUMBO_TOO);
    }
}
