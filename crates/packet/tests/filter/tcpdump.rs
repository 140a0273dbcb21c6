//! The same filters over the same frames, here and in tcpdump.

use std::{fs::File, process::Command};

use fastrand::Rng;
use penstock_packet::{
    Filter,
    pcap::{Resolution, Writer},
};

use crate::frames::{tagged, varied};

const FILTERS: &str = "
    ip; ip6; arp; tcp; udp; sctp; icmp; icmp6; igmp; esp; proto 89; ip proto 6; ip6 proto \\udp
    ether proto 0x88b5; ether proto \\arp; ether host 02:00:00:00:00:01; ether src 2:0:0:0:0:2
    ether dst 0200.0000.0001; broadcast; ether multicast; ip multicast; ip6 multicast
    host 10.0.0.1; src 10.0.1.2; dst host 10.0.0.1; ip host 10.0.0.1; arp dst 10.0.1.2; host fd00::1
    ip6 src ::a00:1; src and dst net 10.0.0.0/8; dst or src host 10.1.0.1; net 10.0.0.0/23; net 10
    dst net 192.168; net 10.0.1; net 10.0.0.0 mask 255.0.255.0; net 0.0.0.0/0; src net fd00::/15
    net ::/0; port 53; src port 22; tcp dst port 80; udp port 0x35; sctp port 0; port 0120
    portrange 6000-6010; udp src portrange 6010-6000; src and dst portrange 1-1023
    len > 100; len <= 90; len != 42; len == 42; less 80; greater 120; ip[8] < 2; ip[6:2] & 0x1fff != 0
    ether[0] & 1 = 0; ip6[6] = 17; arp[7] = 2; ip[12:4] = 0x0a000001; icmp[icmptype] == icmp-echo
    ip and tcp[tcpflags] & (tcp-syn|tcp-ack) == tcp-syn; ip and udp[2:2] >= 6000
    tcp or udp and port 53; udp and port 53 or arp; arp or (udp and port 53); not tcp and not udp
    !(ip||ip6)&&!arp; not not ip; port 22 or 53 or 80; tcp dst port 22 or 53; not host 10.0.0.1 and 10.0.1.2
    host 10.0.0.1 and not (10.0.1.2 or 10.1.0.1); port (22 or 53) and ip6; host not 10.0.0.1";

/// The numbers of the frames that tcpdump takes. Each has its number for a time.
fn verdict(file: &std::path::Path, filter: &str) -> Vec<usize> {
    let output =
        Command::new("tcpdump").args(["-nqtt", "-r", "-", filter]).stdin(File::open(file).unwrap()).output();
    let output = output.expect("scripts/test installs tcpdump");
    assert!(output.status.success(), "{filter}: {}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().filter_map(|line| line.split_once(".000000 ")?.0.parse().ok()).collect()
}

/// `theirs` makes tcpdump's spelling of a filter.
fn compare<'a>(frames: &[Vec<u8>], filters: impl Iterator<Item = &'a str>, theirs: fn(&str) -> String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(&file, Resolution::Microseconds).unwrap();
    (0..).zip(frames).for_each(|(second, frame)| writer.write(second * 1_000_000_000, frame).unwrap());
    for text in filters {
        let filter: Filter = text.parse().unwrap();
        let ours: Vec<_> =
            (0..frames.len()).filter(|&n| filter.matches(&frames[n], frames[n].len())).collect();
        assert!(!ours.is_empty() && ours.len() < frames.len(), "`{text}` tells no frames apart");
        assert_eq!(ours, verdict(file.path(), &theirs(text)), "{text}");
    }
}

fn filters() -> impl Iterator<Item = &'static str> {
    FILTERS.trim().split([';', '\n'])
}

#[test]
fn needs_tcpdump_to_agree_on_untagged_frames() {
    let mut random = Rng::with_seed(1);
    let frames: Vec<_> = (0..1500).map(|_| varied(&mut random)).collect();
    compare(&frames, filters(), str::to_owned);
}

#[test]
fn needs_tcpdump_to_agree_behind_tags_once_it_is_told_of_them() {
    let mut random = Rng::with_seed(2);
    let frames: Vec<_> = (0..1500).map(|n| tagged(&varied(&mut random), 0x8100, n % 3)).collect();
    compare(&frames, filters().filter(|text| !text.contains("42")), |text| format!("vlan and ({text})"));
    let mixed: Vec<_> = frames.into_iter().flat_map(|frame| [frame, varied(&mut random)]).collect();
    compare(&mixed, ["vlan", "vlan 0", "vlan 2 and udp", "not vlan 1"].into_iter(), str::to_owned);
}
