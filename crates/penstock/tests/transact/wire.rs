//! What tshark makes of the frames.

use std::net::UdpSocket;

use super::*;
use crate::{
    linux::{CLIENT, converse, echo, host},
    namespace::{shell, within},
};

/// Those that penstock sent. Linux leaves its checksums to the NIC.
const OURS: &str = "(eth.src == 02:01:00:00:00:01 || eth.src == 02:02:00:00:00:01)";
const SOUND: &str = "ip.checksum.status == 1 && (tcp.checksum.status == 1 || udp.checksum.status == 1)";
const LAST_WORDS: &str = "the capture is complete";

/// All that passed the interface `host`.
struct Capture(Folder);

impl Capture {
    fn of(traffic: impl FnOnce(&Folder)) -> Self {
        let folder = Folder::new();
        let mut dumpcap = Command::new("dumpcap");
        let mut dumpcap =
            Process::spawn(dumpcap.args(["-q", "-B32", "-ihost", "-w"]).arg(folder.path("all")));
        eventually("dumpcap", || dumpcap.log().contains("File:").then_some(()));
        traffic(&folder);
        let socket = UdpSocket::bind("10.0.1.1:9").unwrap();
        socket.set_broadcast(true).unwrap();
        socket.send_to(LAST_WORDS.as_bytes(), "10.0.1.255:9").unwrap();
        eventually("the last frame", || {
            String::from_utf8_lossy(&folder.read("all")).contains(LAST_WORDS).then_some(())
        });
        dumpcap.signal(Signal::INT);
        dumpcap.wait();
        Self(folder)
    }

    /// A line for each frame that matches. The second pass knows how each connection ended.
    fn matching(&self, filter: &str) -> Vec<String> {
        let checks = ["ip", "tcp", "udp"].map(|layer| format!("-o {layer}.check_checksum:true")).join(" ");
        let data = "-d tcp.port==8080,data -d udp.port==8080,data";
        let file = self.0.path("all");
        shell(&format!("tshark -2 -n -r {} {checks} {data} -Y '{filter}'", file.display()))
            .lines()
            .map(String::from)
            .collect()
    }

    #[track_caller]
    fn assert_faultless(&self, connections: u64) {
        let anomaly = "(tcp.analysis.flags && !tcp.analysis.reused_ports) || tcp.flags.reset == 1";
        let fault =
            format!("{anomaly} || _ws.malformed || _ws.expert.severity >= warning || !(arp || ({SOUND}))");
        assert_eq!(self.matching(&format!("{OURS} && ({fault})")), [""; 0]);
        // A whole handshake and a close, with or without data.
        let whole = self.matching("tcp.flags == 0x002 && tcp.completeness in {23, 31}");
        assert_eq!(whole.len() as u64, connections);
    }
}

#[test]
fn both_sides_are_faultless_needs_tshark_needs_namespaces() {
    within(|| {
        let ports = format!("{} --port packet:host", host("packet"));
        let capture = Capture::of(|folder| {
            for (kind, size) in
                KINDS.into_iter().zip([64, 64, 101, 65]).chain([("udp-tput", 1518), ("tcp-tput", 1518)])
            {
                assert_completed(
                    &result(folder, &format!("{ports} {LOAD} --kind {kind} --size {size}")),
                    SESSIONS,
                );
            }
        });
        capture.assert_faultless(3 * SESSIONS);
        assert_eq!(
            capture.matching(&format!("{OURS} && {SOUND}")).len() as u64,
            SESSIONS * (2 + 7 + 2 * (10 + 16))
        );
    });
}

#[test]
fn each_side_is_faultless_with_linux_needs_tshark_needs_namespaces() {
    within(|| {
        let port = host("packet");
        echo();
        let capture = Capture::of(|folder| {
            for kind in ["tcp-cps", "tcp-tput"] {
                assert_completed(&result(folder, &format!("{CLIENT} {port} {LOAD} --kind {kind}")), SESSIONS);
            }
            let server = serve(folder, &format!("{port} --ip 10.0.1.2"));
            converse(&[]);
            converse(&[1, 100, 1460]);
            interrupt(server, 0);
        });
        capture.assert_faultless(2 * SESSIONS + 2);
    });
}
