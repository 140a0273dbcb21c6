//! Filters and summaries.

mod frames;
mod tcpdump;

use frames::{ethernet, ip4, ip6, tagged, varied};
use penstock_packet::{Filter, Layers};

const PORTS: [u8; 8] = [0x0f, 0xa0, 0, 53, 0, 8, 0, 0];

fn takes(filter: &str, frame: &[u8]) -> bool {
    filter.parse::<Filter>().unwrap().matches(frame, frame.len())
}

fn layers(frame: &[u8]) -> Layers<'_> {
    Layers::new(frame, frame.len())
}

#[test]
fn tags_and_extension_headers_hide_nothing() {
    let headers = [[60, 0, 1, 4, 0, 0, 0, 0], [44, 0, 1, 4, 0, 0, 0, 0], [17, 0, 0, 1, 0, 0, 0, 9], PORTS];
    let frame = tagged(&tagged(&ip6(0, headers.as_flattened()), 0x8100, 7), 0x88a8, 100);
    for filter in ["", "udp dst port 53", "vlan 7 and vlan 100", "ip6 proto 60", "udp[0:2] = 4000"] {
        assert!(takes(filter, &frame), "{filter}");
    }
    for filter in ["tcp", "src port 53", "vlan 8", "ip", "udp[8] >= 0"] {
        assert!(!takes(filter, &frame), "{filter}");
    }
}

#[test]
fn the_data_of_a_later_fragment_is_never_read_as_ports() {
    for frame in [ip4(17, 1, &PORTS), ip6(44, [[17, 0, 0, 8, 0, 0, 0, 9], PORTS].as_flattened())] {
        assert!(takes("udp and not (portrange 0-65535 or udp[0] >= 0)", &frame));
        assert!(layers(&frame).to_string().contains("2 udp, fragment at 8,"));
    }
}

#[test]
fn a_mistake_is_named() {
    for (text, wanted) in [
        ("prot 53", "expected a test such as `host ADDRESS`, `port NUMBER` or `tcp`, not `prot`"),
        ("host example.org", "expected an IP address after `host`, not `example.org`"),
        ("port 65536", "up to 65535"),
        ("tcp udp", "expected `and` or `or` after `tcp`, not `udp`"),
        ("(tcp or udp", "expected `)` after `udp`, but the filter ends"),
        ("tcp and", "after `and`, but the filter ends"),
        ("net 10.0.0.1/8", "bits set beyond its prefix"),
        ("net 10.0.0.0/33", "expected a prefix"),
        ("ip host ::1", "the other IP version"),
        ("icmp port 7", "`icmp` does not go with `port`"),
        ("vlan 4096", "an ID up to 4095"),
        ("ip[0:3] = 1", "1, 2 or 4"),
        ("len + 1 > 2", "`+` has no meaning"),
        (&"(".repeat(4000), "nested more than 32 deep"),
        (&"host ( ".repeat(500), "nested more than 32 deep"),
        (&"tcp or ".repeat(600), "longer than 4096 bytes"),
    ] {
        let message = text.parse::<Filter>().unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
}

#[test]
fn a_summary_says_what_a_frame_is() {
    let arp = [&[0, 1, 8, 0, 6, 4, 0, 1][..], &[2; 6], &[10, 0, 0, 1], &[0; 6], &[10, 0, 0, 2]].concat();
    let syn_ack = [&PORTS[..], &[0, 0, 0, 0, 0x50, 0x12], &[0; 6]].concat();
    for (frame, wanted) in [
        (tagged(&ip4(17, 0, &PORTS), 0x8100, 7), "vlan 7, 10.0.0.1:4000 > 10.0.1.2:53 udp, ttl 64, 46 bytes"),
        (ip6(6, &syn_ack), "[fd00::1]:4000 > [fd01::2]:53 tcp [syn ack], ttl 64, 74 bytes"),
        (
            ip4(1, 0, &[8, 0, 0, 0, 0, 1, 0, 9]),
            "10.0.0.1 > 10.0.1.2 icmp echo request seq 9, ttl 64, 42 bytes",
        ),
        (ethernet(0x0806, &arp), "arp who has 10.0.0.2, tell 10.0.0.1, 42 bytes"),
        (ethernet(0x0800, &[0x45]), "02:00:00:00:00:02 > 02:00:00:00:00:01 type 0x0800, 15 bytes"),
        (vec![0; 13], "no whole Ethernet header, 13 bytes"),
    ] {
        assert_eq!(layers(&frame).to_string(), wanted);
    }
}

#[test]
fn changes_are_told_by_field() {
    let before = ip4(17, 0, &PORTS);
    let mut after = before.clone();
    assert!(layers(&before).changes(&layers(&after)).is_empty());
    after[41] = 1;
    assert_eq!(layers(&before).changes(&layers(&after)), ["bytes from offset 41"]);
    after[22] = 63;
    let changes = layers(&before).changes(&layers(&tagged(&after, 0x8100, 7)));
    assert_eq!(changes, ["vlan none -> 7", "ttl 64 -> 63", "length 42 -> 46"]);
}

#[test]
fn no_text_and_no_frame_causes_a_panic() {
    let words = "( ) [ ] : & | ! = and or not src dst host net mask port portrange proto ether ip ip6 tcp vlan \
                 len less multicast 0 1 65535 1-2 10.0/8 ::/0 ::1 10.0.0.1 é 0x";
    let (words, mut random): (Vec<_>, _) = (words.split(' ').collect(), fastrand::Rng::with_seed(3));
    let mut sound = 0;
    for _ in 0..100_000 {
        let text: Vec<_> = (0..random.usize(1..6)).map(|_| words[random.usize(..words.len())]).collect();
        let Ok(filter) = text.join(" ").parse::<Filter>() else { continue };
        let mut frame = varied(&mut random);
        for at in [14, 17, 19, 20, 54, 55] {
            if let Some(byte) = frame.get_mut(at).filter(|_| random.u8(..4) == 0) {
                *byte = [0, 43, 44, 51, 0x4f, 0x60, 255][random.usize(..7)];
            }
        }
        for len in 0..=frame.len() {
            filter.matches(&frame[..len], frame.len());
            assert!(layers(&frame[..len]).to_string().ends_with(&format!(" {len} bytes")));
        }
        assert!(!layers(&frame).changes(&layers(&frame[..random.usize(..frame.len())])).is_empty());
        sound += 1;
    }
    assert!(sound > 1000, "only {sound} filters were tried");
}
