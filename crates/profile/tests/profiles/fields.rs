//! The values of fields.

use crate::{cable, frames, options, run};

/// So many bytes at `at`, in each of the first frames that have these headers after the Ethernet one.
fn values(headers: &str, count: usize, at: usize, len: usize) -> Vec<u128> {
    let mock = cable(2);
    run(
        &mock,
        &format!("[streams.a]\nrate = '1kpps'\ncount = {count}\nheaders = ['ethernet', {headers}]"),
        &options(2),
    );
    let value =
        |frame: &Vec<u8>| frame[at..at + len].iter().fold(0, |value, &byte| value << 8 | u128::from(byte));
    frames(&mock).iter().map(value).collect()
}

#[test]
fn fields_are_fixed_listed_or_counted() {
    for (ttl, wanted) in [
        ("9", [9; 5]),
        ("'0x10'", [16; 5]),
        ("[3, 1]", [3, 1, 3, 1, 3]),
        ("{ list = [3, 1], every = 2 }", [3, 3, 1, 1, 3]),
        ("{ from = 253, to = 255 }", [253, 254, 255, 253, 254]),
        ("{ from = 9, to = 0, step = -4 }", [9, 5, 1, 9, 5]),
        ("{ from = 1, count = 4, step = 10 }", [1, 11, 21, 31, 1]),
    ] {
        assert_eq!(values(&format!("{{ type = 'ipv4', ttl = {ttl} }}"), 5, 22, 1), wanted, "{ttl}");
    }
}

#[test]
fn addresses_carry_from_byte_to_byte() {
    let ipv4 =
        values("{ type = 'ipv4', dst = { from = '10.0.255.7', step = '0.0.1.0', count = 2 } }", 2, 30, 4);
    assert_eq!(ipv4, [0x0a00_ff07, 0x0a01_0007]);
    let ipv6 = values("{ type = 'ipv6', src = { from = '::ffff:ffff:ffff:ffff', count = 2 } }", 2, 22, 16);
    assert_eq!(ipv6, [(1 << 64) - 1, 1 << 64]);
}

#[test]
fn fields_that_share_a_byte_leave_each_other_alone() {
    let tags =
        values("{ type = 'vlan', priority = [7, 0], dei = true, id = { from = 4094, to = 4095 } }", 2, 14, 2);
    assert_eq!(tags, [0xfffe, 0x1fff]);
}

#[test]
fn random_fields_repeat_from_run_to_run_and_differ_from_each_other() {
    let ports = || {
        values(
            "'ipv4', { type = 'udp', src_port = { random = [5, 8] }, dst_port = { random = [5, 8] } }",
            300,
            34,
            4,
        )
    };
    let pairs =
        std::collections::BTreeSet::from_iter(ports().into_iter().map(|both| (both >> 16, both & 0xffff)));
    assert!(pairs.into_iter().eq((5..=8).flat_map(|src| (5..=8).map(move |dst| (src, dst)))));
    assert_eq!(ports(), ports());
}

#[test]
fn a_udp_checksum_that_comes_to_zero_is_sent_as_ones() {
    let mock = cable(2);
    let stream = "track = 'none'\nheaders = ['ethernet', 'ipv4', { type = 'udp', src_port = { from = 0, to = 65535 } }]";
    run(&mock, &format!("[streams.a]\nrate = '100Mpps'\ncount = 65536\n{stream}"), &options(2));
    let count = |checksum: [u8; 2]| frames(&mock).iter().filter(|frame| frame[40..42] == checksum).count();
    assert_eq!([count([0; 2]), count([0xff; 2])], [0, 1]);
}
