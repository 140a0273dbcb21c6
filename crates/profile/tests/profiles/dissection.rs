//! Every kind of header, as tshark reads it.

use std::{fs::File, process::Command};

use penstock_packet::pcap::{Resolution, Writer};

use crate::{cable, frames, options, run};

const FRAMES: usize = 60;

/// Each header's name here, what it is in a profile, and what tshark calls it.
const HEADERS: &[(&str, &str, &str)] = &[
    ("eth", "{ type = 'ethernet', src = { from = '02:00:00:00:00:f0', count = 99 } }", "eth:ethertype"),
    ("stag", "{ type = 'vlan', id = [100, 200] }", "ieee8021ad:ethertype"),
    ("vlan", "{ type = 'vlan', id = { random = [1, 4094] }, priority = 'random' }", "vlan:ethertype"),
    (
        "mpls",
        "{ type = 'mpls', label = { from = 16, count = 7 } }, { type = 'mpls', traffic_class = 5 }",
        "mpls",
    ),
    (
        "ip",
        "{ type = 'ipv4', src = { random = ['10.0.0.0', '10.255.255.255'] }, id = 'random', dscp = 'random' }",
        "ip",
    ),
    ("ip-fixed", "'ipv4'", "ip"),
    (
        "ip6",
        "{ type = 'ipv6', dst = { random = ['2001:db8::', '2001:db9::'] }, flow_label = 'random' }",
        "ipv6",
    ),
    ("udp", "{ type = 'udp', src_port = { from = 61000, count = 13 }, dst_port = 61999 }", "udp"),
    ("udp-fixed", "{ type = 'udp', src_port = 61000 }", "udp"),
    (
        "tcp",
        "{ type = 'tcp', src_port = { from = 61000, count = 999 }, dst_port = 61999, seq = 'random' }",
        "tcp",
    ),
    ("icmp", "{ type = 'icmp', seq = { from = 0, count = 99 } }", "icmp"),
    ("icmp6", "{ type = 'icmpv6', id = 'random' }", "icmpv6"),
    ("vxlan", "{ type = 'vxlan', vni = 'random' }", "vxlan"),
    ("geneve", "{ type = 'geneve', vni = [1, 2] }", "geneve"),
    ("gre", "'gre'", "gre"),
    ("gre-key", "{ type = 'gre', key = 'random' }", "gre"),
    ("gre-all", "{ type = 'gre', key = 7, checksum_present = true }", "gre"),
    ("gtp", "{ type = 'gtpu', teid = { from = 1, count = 9 } }", "gtp"),
];

const STACKS: &[&str] = &[
    "eth ip udp",
    "eth ip-fixed udp-fixed",
    "eth vlan ip tcp",
    "eth stag vlan ip6 udp",
    "eth ip6 tcp",
    "eth ip icmp",
    "eth ip6 icmp6",
    "eth mpls ip udp",
    "eth vlan mpls ip6 icmp6",
    "eth ip ip udp",
    "eth ip ip6 tcp",
    "eth ip6 ip icmp",
    "eth ip6 ip6 udp",
    "eth ip udp-fixed vxlan eth vlan ip tcp",
    "eth ip6 udp-fixed geneve eth ip6 udp",
    "eth ip-fixed udp-fixed geneve ip icmp",
    "eth ip gre ip udp",
    "eth ip6 gre-key eth ip tcp",
    "eth ip gre-all ip6 udp",
    "eth ip udp-fixed gtp ip tcp",
    "eth ip6 udp-fixed gtp ip6 udp",
    "eth ip udp-fixed mpls ip udp",
    "eth ip udp-fixed gre-all ip udp-fixed vxlan eth ip6 icmp6",
];

fn header(name: &str) -> (&'static str, &'static str) {
    HEADERS.iter().find(|(known, ..)| *known == name).map(|&(_, text, protocol)| (text, protocol)).unwrap()
}

fn sent(headers: &str, keys: &str) -> Vec<Vec<u8>> {
    let mock = cable(2);
    let report = run(
        &mock,
        &format!("[streams.a]\nrate = '1Gpps'\ncount = {FRAMES}\n{keys}\nheaders = [{headers}]"),
        &options(2),
    );
    assert_eq!(report.counts.received, FRAMES as u64, "{headers}");
    frames(&mock)
}

/// For each frame, the values of each of `fields`.
fn dissect(frames: &[Vec<u8>], fields: &[&str]) -> Vec<Vec<String>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(File::create(&file).unwrap(), Resolution::Microseconds).unwrap();
    frames.iter().for_each(|frame| writer.write(0, frame).unwrap());
    let mut tshark = Command::new("tshark");
    tshark.args(["-n", "-Tfields", "-otcp.analyze_sequence_numbers:false", "-r"]).arg(file.path());
    tshark.args(["ip", "udp", "tcp"].map(|protocol| format!("-o{protocol}.check_checksum:true")));
    let output = tshark.args(fields.iter().map(|field| format!("-e{field}"))).output().expect("tshark");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let rows = Vec::from_iter(
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .map(|line| line.split('\t').map(String::from).collect()),
    );
    assert_eq!(rows.len(), frames.len());
    rows
}

/// What tshark should say of the checksums and lengths in a frame of `len` bytes, in the order of `FIELDS`.
fn wanted(stack: &str, mut len: usize) -> Vec<String> {
    let mut fields = vec![Vec::new(); FIELDS.len()];
    let mut add = |name: &str, value: usize| {
        FIELDS
            .iter()
            .position(|field| *field == name)
            .inspect(|&place| fields[place].push(value.to_string()));
    };
    for name in stack.split(' ') {
        let protocol = header(name).1;
        if protocol != "gre" || name == "gre-all" {
            add(&format!("{protocol}.checksum.status"), 1);
        }
        let own = match name {
            "eth" => 14,
            "stag" | "vlan" | "gre" => 4,
            "ip" | "ip-fixed" | "tcp" => 20,
            "ip6" => 40,
            "gre-all" => 12,
            _ => 8,
        };
        match protocol {
            "ip" => add("ip.len", len),
            "udp" => add("udp.length", len),
            "ipv6" => add("ipv6.plen", len - own),
            "gtp" => add("gtp.length", len - own),
            "tcp" => add("tcp.len", len - own),
            _ => {}
        }
        len -= own;
    }
    fields.iter().map(|values| values.join(",")).collect()
}

const FIELDS: &[&str] = &[
    "ip.checksum.status",
    "udp.checksum.status",
    "tcp.checksum.status",
    "icmp.checksum.status",
    "icmpv6.checksum.status",
    "gre.checksum.status",
    "ip.len",
    "ipv6.plen",
    "udp.length",
    "tcp.len",
    "gtp.length",
];

#[test]
fn every_header_length_and_checksum_is_right_needs_tshark() {
    let (mut all, mut stacks) = (Vec::new(), Vec::new());
    for stack in STACKS {
        let headers = Vec::from_iter(stack.split(' ').map(|name| header(name).0)).join(", ");
        for keys in [
            "",
            "size = 333",
            "size = '200-259'",
            "size = '201,1518,9001'\ntrack = 'count'",
            "track = 'none'",
        ] {
            all.extend(sent(&headers, keys));
            stacks.resize(all.len(), stack);
        }
    }
    let rows =
        dissect(&all, &[FIELDS, &["frame.protocols", "_ws.expert.severity", "_ws.expert.message"]].concat());
    for ((row, frame), stack) in rows.iter().zip(&all).zip(stacks) {
        let (fields, [protocols, severities, _]) = row.split_last_chunk().unwrap();
        assert_eq!(fields, wanted(stack, frame.len()), "{stack}: {row:?}");
        assert!(
            protocols.starts_with(&Vec::from_iter(stack.split(' ').map(|name| header(name).1)).join(":")),
            "{stack}: {row:?}"
        );
        // Pings go unanswered, which is worth a warning. Nothing else is.
        let complaints =
            severities.split(',').filter(|level| level.parse().is_ok_and(|level: u32| level >= 0x60_0000));
        assert!(
            complaints.count() <= usize::from(row[row.len() - 1].contains("No response seen")),
            "{stack}: {row:?}"
        );
    }
}

#[test]
fn each_field_lands_where_its_name_says_needs_tshark() {
    let headers = "{ type = 'ethernet', dst = '02:00:00:00:00:07' }, { type = 'vlan', priority = 5, dei = 1, id = 77 }, \
        { type = 'mpls', label = 70000, traffic_class = 3, ttl = 9 }, \
        { type = 'ipv4', dscp = 46, ecn = 1, id = 513, dont_fragment = true, ttl = 33, src = '192.0.2.1' }, \
        { type = 'gre', key = 258 }, { type = 'ipv6', dscp = 10, ecn = 2, flow_label = 0xabcde, hop_limit = 7 }, \
        'udp', { type = 'geneve', vni = 0x123456 }, 'ipv6', 'udp', { type = 'vxlan', vni = 4242 }, 'ethernet', 'ipv6', \
        'udp', { type = 'gtpu', teid = 99 }, 'ipv6', \
        { type = 'tcp', src_port = 61001, seq = 5, ack = 6, flags = 0x32, window = 8, urgent = 4, checksum = 'bad' }";
    let wanted = "eth.dst=02:00:00:00:00:07 vlan.priority=5 vlan.dei=1 vlan.id=77 mpls.label=70000 mpls.exp=3 mpls.ttl=9 \
        ip.dsfield=0xb9 ip.id=0x0201 ip.flags=0x02 ip.ttl=33 ip.src=192.0.2.1 gre.key=0x00000102 ipv6.tclass=0x0000002a \
        ipv6.flow=0x0abcde ipv6.hlim=7 geneve.vni=0x123456 vxlan.vni=4242 gtp.teid=0x00000063 tcp.srcport=61001 \
        tcp.seq_raw=5 tcp.ack_raw=6 tcp.flags=0x0032 tcp.window_size_value=8 tcp.urgent_pointer=4 \
        tcp.checksum.status=0 udp.checksum.status=1";
    let (fields, values): (Vec<_>, Vec<_>) =
        wanted.split(' ').map(|pair| pair.split_once('=').unwrap()).unzip();
    for row in dissect(&sent(headers, ""), &fields) {
        assert_eq!(Vec::from_iter(row.iter().map(|all| all.split(',').next().unwrap())), values);
    }
}
