//! What is written on one line: a first byte says which list it is in.

use penstock_packet::Filter;

use crate::{Seeds, config, packets};

/// Each list, with its examples. `@` in a configuration stands for the lines.
const LISTS: [(&str, &str); 9] = [
    (
        "[acls.list]\nrules = @\n[ports.c]\ndevice = 'memif:c'\nacl_in = 'list'",
        "permit udp from 10.0.0.0/8 port 53 to 10.0.0.1/255.0.0.255 port 1024-2047\n\
         deny icmpv6 from fd00::/16 to any type 1-4 code 0\nreflect 47 from any to any # all",
    ),
    (
        "[ports.c]\ndevice = 'memif:c'\nflow_rules = @",
        "queue 0 tcp from 10.0.0.2 port 0x1/0x1 to any port 443 signature\n\
         drop sctp from 2001:db8::/32 port 1024-2047 to any",
    ),
    (
        "[ports.c]\ndevice = 'memif:c'\nbindings = @",
        "10.0.0.0/16 lladdr 02:00:00:00:00:02\nfd00::2 lladdr 02-00-00-00-00-03",
    ),
    (
        "[nat44]\ninside = ['a']\noutside = ['b']\nstatic = @",
        "10.0.0.5 as 192.0.2.5\ntcp 10.0.0.6 port 80 as 192.0.2.1 port 8080\nudp 10.0.0.6 port 1 as 192.0.2.7 port 2",
    ),
    (
        "[nat44]\ninside = ['a']\noutside = ['b']\npool = @",
        "192.0.2.16/29\n203.0.113.1-203.0.113.9\n192.0.2.1",
    ),
    (
        "[tunnels.t]\ntype = 'esp'\nlocal = '192.0.2.1'\nremote = '192.0.2.2'\ncipher = 'aes-gcm'\nprotect = @\n\
         out = { spi = 256, key_file = 'site.key' }\n\
         in = { spi = 257, key = '000102030405060708090a0b0c0d0e0f10111213' }",
        "ip from 10.0.0.0/24 to 10.2.0.0/16\nudp from fd00::/64 port 1-9 to any",
    ),
    (
        "[routing]\nsids = @",
        "fc00::1 End\nfc00::2 End.X via fd00::2\nfc00::3 End.DT4 vrf default\nfc00::4 End.DT6 vrf default\n\
         fc00::6 End.DX4 via 10.0.0.2 dev a\nfc00::7 End.DX6 via fe80::2 dev b",
    ),
    (
        "[routing]\nneighbors = @",
        "10.0.0.2 lladdr 02:00:00:00:00:02 PERMANENT\nfe80::2 dev a lladdr 0200.0000.0002 router",
    ),
    (
        "",
        "tcp dst port 80 and not (src net 10.0.0.0/8 or host fd00::2)\nvlan 10 && ether src 02:00:00:00:00:02\n\
         ip[6:2] & 0x1fff != 0 || icmp6\nudp portrange 1-1024 or arp or ether proto 0x88b5 or ip6 proto 17\n\
         greater 100 and less 1000 and len >= 64\ntcp[tcpflags] & (tcp-syn|tcp-ack) = tcp-syn\n\
         icmp[icmptype] == icmp-echo or ether broadcast or ip multicast",
    ),
];

const PORTS: &str = "[ports.a]\ndevice = 'memif:a'\nmac = '02:00:00:00:00:01'\naddresses = ['10.0.0.1/24', 'fd00::1/64']\n\
                     [ports.b]\ndevice = 'memif:b'\naddresses = ['192.0.2.1/24']\n";

/// Says whether the lines are valid. If so they must read back as written, and judge packets.
pub fn check(data: &[u8]) -> bool {
    let Some((&list, Ok(text))) = data.split_first().map(|(list, text)| (list, str::from_utf8(text))) else {
        return false;
    };
    match LISTS[usize::from(list) % LISTS.len()].0 {
        "" => text.lines().all(check_filter),
        section => {
            // JSON's lists of strings are TOML's too.
            let lines = serde_json::to_string(&Vec::from_iter(text.lines())).unwrap();
            config::check([PORTS, &section.replace('@', &lines)].concat().as_bytes())
        }
    }
}

/// A capture's filter, whose negation must take just the other frames.
fn check_filter(text: &str) -> bool {
    let Ok(filter) = text.parse::<Filter>() else { return false };
    let Ok(negation) = format!("not ({text})").parse::<Filter>() else {
        assert!(text.trim().is_empty() || text.len() > 30, "only a limit may keep it from being negated");
        return true;
    };
    for head in packets::SAMPLES.iter().flat_map(|frame| [&frame[..], &frame[..frame.len() / 2]]) {
        assert_ne!(filter.matches(head, head.len()), negation.matches(head, head.len()));
    }
    true
}

/// Some lines of each list.
pub fn seeds() -> Seeds {
    LISTS.iter().zip(0..).map(|((_, lines), list)| [&[list], lines.as_bytes()].concat()).collect()
}

#[test]
fn mutated_rules_are_refused_or_run() {
    crate::mutation::feed_parser(&seeds(), 3000, check);
}
