//! Frames whose fields are drawn from a few values each, so that every filter takes some.

use fastrand::Rng;
use penstock_packet::{ipv4, ipv6};

pub fn ethernet(kind: u16, payload: &[u8]) -> Vec<u8> {
    [&[2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2][..], &kind.to_be_bytes(), payload].concat()
}

pub fn tagged(frame: &[u8], kind: u16, id: u16) -> Vec<u8> {
    [&frame[..12], &kind.to_be_bytes(), &(0xa000 | id).to_be_bytes(), &frame[12..]].concat()
}

pub fn ip4(protocol: u8, flags_and_offset: u16, payload: &[u8]) -> Vec<u8> {
    let header = ipv4::Header::new([10, 0, 0, 1].into(), [10, 0, 1, 2].into(), protocol);
    ethernet(
        0x0800,
        &[&ipv4::Header { flags_and_offset, ..header }.to_bytes(payload.len()), payload].concat(),
    )
}

pub fn ip6(next_header: u8, payload: &[u8]) -> Vec<u8> {
    let header = ipv6::Header::new("fd00::1".parse().unwrap(), "fd01::2".parse().unwrap(), next_header);
    ethernet(0x86dd, &[&header.to_bytes(payload.len()), payload].concat())
}

fn pick<T: Copy>(random: &mut Rng, values: &[T]) -> T {
    values[random.usize(..values.len())]
}

/// An untagged frame without IPv6 extension headers, on which tcpdump must agree.
pub fn varied(random: &mut Rng) -> Vec<u8> {
    let mut payload: Vec<u8> = (0..random.usize(28..120)).map(|_| random.u8(..)).collect();
    for at in [0, 2] {
        let port: u16 = pick(random, &[0, 22, 53, 80, 0x0800, 5999, 6000, 6010, 6011, 65535]);
        payload[at..at + 2].copy_from_slice(&port.to_be_bytes());
    }
    let v4 = [[10, 0, 0, 1], [10, 0, 1, 2], [10, 1, 0, 1], [192, 168, 7, 9], [224, 0, 0, 5]];
    let v6 = ["fd00::1", "fd01::2", "2001:db8::7", "ff02::1", "::a00:1"];
    let protocol = pick(random, &[1, 2, 6, 6, 17, 17, 50, 58, 89, 132]);
    let mut frame = match random.u8(..10) {
        0..5 => {
            let place = pick(random, &[0, 0, 0, 0x4000, 0x2000, 0x2003, 3]);
            let options = vec![1; pick(random, &[0, 0, 4, 12])];
            let mut frame = ip4(protocol, place, &[&options[..], &payload].concat());
            (frame[14], frame[22]) = (0x45 + options.len() as u8 / 4, pick(random, &[1, 64]));
            for at in [26, 30] {
                frame[at..at + 4].copy_from_slice(&pick(random, &v4));
            }
            frame
        }
        5..8 => {
            let mut frame = ip6(protocol, &payload);
            for at in [22, 38] {
                let address: std::net::Ipv6Addr = pick(random, &v6).parse().unwrap();
                frame[at..at + 16].copy_from_slice(&address.octets());
            }
            frame
        }
        8 => {
            let start = [0, 1, 8, 0, 6, 4, 0, random.u8(1..3)];
            ethernet(0x0806, &[&start[..], &[2; 6], &pick(random, &v4), &[0; 6], &pick(random, &v4)].concat())
        }
        _ => ethernet(0x88b5, &payload),
    };
    let macs = [[2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2], [0xff; 6], [1, 0, 0x5e, 0, 0, 5]];
    for at in [0, 6] {
        frame[at..at + 6].copy_from_slice(&pick(random, &macs));
    }
    frame
}
