//! Second processes on a primary's buffers: the example, and this one.

mod common;

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    thread,
};

use common::{
    assert_same_frames, eventually, frame, frames, mirror, patch,
    process::{Folder, Process},
    run::Run,
};
use penstock::{Packet, Port, Runtime};
use rustix::{
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketType},
    process::{Signal, Uid},
};

fn name_in(folder: &Folder) -> String {
    folder.path("meter").display().to_string()
}

fn start_example(folder: &Folder) -> Process {
    Process::spawn(common::example("secondary").arg(name_in(folder)))
}

/// What the example says on being refused.
fn refusal(command: &mut Command) -> String {
    let mut refused = Process::spawn(command);
    assert_eq!(refused.wait().code(), Some(1));
    refused.log()
}

/// This process's end of a link.
struct End(Runtime, Port);

impl End {
    fn of(started: Result<(Runtime, Vec<Port>), penstock::Error>) -> Self {
        let (runtime, mut ports) = started.unwrap();
        Self(runtime, ports.remove(0))
    }

    fn send(&mut self, frames: &[Vec<u8>]) {
        let mut packets = frames.iter().map(|frame| self.0.packet(frame).unwrap()).collect();
        eventually("room to send", || {
            self.1.send(&mut packets);
            packets.is_empty().then_some(())
        });
    }

    fn receive(&mut self, count: usize) -> Vec<Packet> {
        let mut packets = Vec::new();
        eventually("the packets", || {
            self.1.receive(&mut packets);
            (packets.len() >= count).then_some(())
        });
        packets
    }

    #[track_caller]
    fn expect_echo(&mut self, frames: &[Vec<u8>]) {
        self.send(frames);
        assert_same_frames(&Vec::from_iter(self.receive(frames.len()).iter().map(Packet::to_vec)), frames);
    }

    fn wait_for_link(&mut self, is_up: bool) {
        eventually("the link to change", || (self.1.is_up() == is_up).then_some(()));
    }
}

/// A run that passes packets between a wire, whose other end is here, and a secondary.
fn wired_run(folder: &Folder) -> (Run, End) {
    let ports = include_str!("../../../examples/secondary.toml").replace("shared:meter", "shared:./meter");
    let run = Run::start(folder, &format!("spare_buffers = 0\n{ports}"));
    let mut wire = End::of(
        Runtime::builder().device(format!("memif:{}", folder.path("secondary.sock").display())).start(),
    );
    wire.wait_for_link(true);
    (run, wire)
}

#[test]
fn the_example_meters_and_returns_frames_and_ends_with_its_primary() {
    let folder = Folder::new();
    let (run, mut wire) = wired_run(&folder);
    let mut example = start_example(&folder);
    run.wait_for_port("meter", "up", true);
    wire.expect_echo(&frames([18, 60, 1514, 2048, 2049, 9014, 65_664]));
    let mut datagram = frame(0, 100);
    datagram[12..42].copy_from_slice(&[
        8, 0, 0x45, 0, 0, 86, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2, 0, 7, 0, 9, 0, 66, 0, 0,
    ]);
    wire.expect_echo(&vec![datagram; 5]);
    run.stop().assert_drops(&[]);
    assert!(example.wait().success() && !folder.path("meter").exists());
    let report = example.stdout();
    assert!(report.starts_with("500 bytes: ") && report.contains("192.0.2.1"), "{report}");
}

/// The file of pool buffers that a process has mapped around `address`.
fn mapped_pool(process: u32, address: Option<usize>) -> Option<String> {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    maps.lines().filter(|line| line.contains("penstock-buffers")).find_map(|line| {
        let fields = Vec::from_iter(line.split_whitespace());
        let ends = Vec::from_iter(fields[0].split('-').map(|end| usize::from_str_radix(end, 16).unwrap()));
        address.is_none_or(|address| (ends[0]..ends[1]).contains(&address)).then(|| fields[3..5].join(" "))
    })
}

#[test]
fn packets_are_never_copied_and_outlive_the_primary() {
    let folder = Folder::new();
    let run = Run::start(&folder, &mirror("meter", "shared:./meter"));
    let mut end = End::of(Runtime::builder().attach(&name_in(&folder)));
    let addresses =
        |packets: &[Packet]| Vec::from_iter(packets.iter().map(|packet| packet.bytes().as_ptr().addr()));
    let sent = frames([60, 1514, 9014]);
    let mut packets = Vec::from_iter(sent.iter().map(|frame| end.0.packet(frame).unwrap()));
    let before = addresses(&packets);
    assert_eq!(end.1.send(&mut packets), 3);
    let packets = end.receive(3);
    assert_eq!(addresses(&packets), before);
    assert_eq!(
        mapped_pool(std::process::id(), Some(before[0])).unwrap(),
        mapped_pool(run.id(), None).unwrap()
    );

    run.stop().assert_drops(&[]);
    end.wait_for_link(false);
    assert_same_frames(&Vec::from_iter(packets.iter().map(Packet::to_vec)), &sent);
}

#[test]
fn a_run_counts_every_packet_that_killed_secondaries_never_read() {
    const ROUNDS: u64 = 20;
    let folder = Folder::new();
    let (run, mut wire) = wired_run(&folder);
    for round in 1..=ROUNDS {
        let example = start_example(&folder);
        run.wait_for_port("meter", "up", true);
        wire.expect_echo(&frames([60, 9014]));
        example.signal(Signal::STOP);
        let stat = PathBuf::from(format!("/proc/{}/stat", example.id()));
        eventually("it to stop", || fs::read_to_string(&stat).unwrap().contains(") T ").then_some(()));
        wire.send(&frames([60, 3000].repeat(300)));
        run.wait_for_port("meter", "tx_packets", round * 602);
        drop(example);
        run.wait_for_drops("secondary-gone", round * 600);
        run.wait_for_port("meter", "up", false);
    }
    let ended = run.stop();
    ended.assert_drops(&[("secondary-gone", ROUNDS * 600)]);
    assert_eq!(ended.json["ports"]["wire"]["tx_packets"], ROUNDS * 2);
}

#[test]
fn no_buffer_is_lost_or_doubled_when_secondaries_are_killed_in_full_flow() {
    let folder = Folder::new();
    let mut end = End::of(Runtime::builder().device(format!("shared:{}", name_in(&folder))).start());
    let free_buffers = |runtime: &Runtime| {
        let all = Vec::from_iter(std::iter::from_fn(|| runtime.packet(&[])));
        let mut addresses = Vec::from_iter(all.iter().map(|packet| packet.bytes().as_ptr().addr()));
        addresses.sort_unstable();
        addresses
    };
    let (at_first, frames) = (free_buffers(&end.0), frames([60, 1514, 9014].repeat(50)));
    let (mut sent, mut returned) = (0, 0);
    for _ in 0..50 {
        let (example, goal) = (start_example(&folder), returned + fastrand::usize(1..2000));
        let mut flow = |end: &mut End| {
            sent += end.1.send(&mut frames.iter().map(|frame| end.0.packet(frame).unwrap()).collect());
            returned += end.1.receive(&mut Vec::new());
            returned
        };
        eventually("packets to return", || (flow(&mut end) >= goal).then_some(()));
        example.signal(Signal::KILL);
        eventually("the link to go down", || (flow(&mut end), !end.1.is_up()).1.then_some(()));
        returned += std::iter::repeat_with(|| end.1.receive(&mut Vec::new()))
            .take_while(|&count| count > 0)
            .sum::<usize>();
        eventually("every buffer to be back", || (free_buffers(&end.0) == at_first).then_some(()));
    }
    let unread: usize = end.1.drops().iter().map(|&(_, count)| count as usize).sum();
    let in_hand = sent.checked_sub(returned + unread).unwrap();
    assert!(unread > 0 && in_hand <= 50 * 256, "the example has at most one batch in hand");
}

#[test]
fn a_second_secondary_and_another_version_are_refused() {
    let folder = Folder::new();
    let (run, mut wire) = wired_run(&folder);
    let first = start_example(&folder);
    run.wait_for_port("meter", "up", true);
    let said = refusal(common::example("secondary").arg(name_in(&folder)));
    assert!(said.contains(&format!("process {} is attached already", first.id())), "{said}");

    let (older, mut answer) =
        (net::socket(AddressFamily::UNIX, SocketType::SEQPACKET, None).unwrap(), [0; 512]);
    net::connect(&older, &SocketAddrUnix::new(folder.path("meter")).unwrap()).unwrap();
    net::send(&older, b"hello penstock 0.0.1 (layout 1.2240)", SendFlags::empty()).unwrap();
    let (len, _) = net::recv(&older, &mut answer, RecvFlags::empty()).unwrap();
    let said = String::from_utf8_lossy(&answer[..len]);
    assert!(said.starts_with(concat!("end the primary is penstock ", env!("CARGO_PKG_VERSION"))), "{said}");
    assert!(said.contains("the secondary is penstock 0.0.1"), "{said}");
    run.wait_for_log("refused a secondary: the primary is");
    wire.expect_echo(&frames([60]));
}

#[test]
fn another_user_is_refused_even_by_an_open_socket_needs_root() {
    let folder = Folder::new();
    let _run = Run::start(&folder, &mirror("meter", "shared:./meter"));
    let attach_as_nobody = || {
        let name = name_in(&folder);
        let attach = move || {
            rustix::thread::set_thread_uid(Uid::from_raw(65_534)).unwrap();
            Runtime::builder().attach(&name).unwrap_err().to_string()
        };
        thread::spawn(attach).join().unwrap()
    };
    fs::set_permissions(folder.root(), Permissions::from_mode(0o755)).unwrap();
    assert!(attach_as_nobody().contains("Permission denied"));
    fs::set_permissions(folder.path("meter"), Permissions::from_mode(0o666)).unwrap();
    assert!(attach_as_nobody().ends_with("only root and user 0 may attach"));
}

#[test]
fn names_are_found_in_the_users_folder_and_an_unknown_one_lists_them() {
    let folder = Folder::new();
    let secondary = |name| {
        let mut command = common::example("secondary");
        command.arg(name).env("XDG_RUNTIME_DIR", folder.root());
        command
    };
    folder.write("a.toml", patch([("a", "shared:left"), ("b", "shared:right")]));
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    let run =
        Process::spawn(command.arg("run").arg(folder.path("a.toml")).env("XDG_RUNTIME_DIR", folder.root()));
    let wait_for_log = |text| eventually(text, || run.log().contains(text).then_some(()));
    wait_for_log("ready");
    let said = refusal(&mut secondary("lfet"));
    assert!(said.contains("no process offers `lfet`; the names on offer are left, right"), "{said}");
    let mut attached = Process::spawn(&mut secondary("left"));
    wait_for_log("port a: link up");

    // It is killed, and leaves its sockets behind.
    drop(run);
    assert!(attached.wait().success());
    let said = refusal(&mut secondary("left"));
    assert!(said.contains("no process offers `left`; start a primary with the device shared:left"), "{said}");
}
