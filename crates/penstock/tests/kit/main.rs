//! The library, its examples and plugins, through the public API alone.

#[path = "../common/mod.rs"]
mod common;
mod examples;
mod flow_counter;
mod library;
mod plugins;

use common::{
    capture::{PCAP, frames_of, timed},
    process::Folder,
};

/// The MAC address of the router's port numbered `port`.
fn own_mac(port: u8) -> [u8; 6] {
    [2, 0, 0, 0, port, 1]
}

fn checksum(header: &[u8]) -> u16 {
    let mut sum: u32 = header.chunks(2).map(|word| u32::from(word[0]) << 8 | u32::from(word[1])).sum();
    while sum > 0xffff {
        sum = (sum >> 16) + (sum & 0xffff);
    }
    !(sum as u16)
}

fn mend_checksum(frame: &mut [u8]) {
    frame[24..26].fill(0);
    let sum = checksum(&frame[14..14 + usize::from(frame[14] & 0xf) * 4]);
    frame[24..26].copy_from_slice(&sum.to_be_bytes());
}

/// 60 bytes of UDP from 10.0.0.2, port `from`, to port 53, by way of the router's port 0.
fn udp(from: u16, to: [u8; 4], ttl: u8) -> Vec<u8> {
    let link = [&own_mac(0)[..], &[2, 0, 0, 0, 0, 2, 8, 0]].concat();
    let ip = [&[0x45, 0, 0, 46, 0, 0, 0, 0, ttl, 17, 0, 0, 10, 0, 0, 2][..], &to].concat();
    let mut frame = [&link[..], &ip, &from.to_be_bytes(), &[0, 53, 0, 26], &[0; 20]].concat();
    mend_checksum(&mut frame);
    frame
}

/// `frame` as a router sends it by port 1, to its neighbour there.
fn routed(frame: &[u8]) -> Vec<u8> {
    let mut frame = [&[2, 0, 0, 0, 1, 2], &own_mac(1), &frame[12..]].concat();
    frame[22] -= 1;
    mend_checksum(&mut frame);
    frame
}

fn write_frames(folder: &Folder, name: &str, frames: &[Vec<u8>]) {
    folder.write(name, PCAP.file(&timed(frames)));
}

fn read_frames(folder: &Folder, name: &str) -> Vec<Vec<u8>> {
    frames_of(&folder.read(name))
}
