//! `penstock run` over capture files.

#[path = "../common/mod.rs"]
mod common;
mod merging;
mod outputs;
mod pipes;
mod reading;

use common::{
    patch,
    process::Folder,
    run::{Ended, Run},
};

/// A configuration that copies one capture to another.
fn copying(input: &str, output: &str) -> String {
    patch([("a", &format!("pcap:rx={input}")), ("b", &format!("pcap:tx={output}"))])
}

/// Replays `input` as in.pcap, which must end with `code`, and gives out.pcap if there is one.
#[track_caller]
fn replay(input: &[u8], code: i32) -> (Ended, Option<Vec<u8>>) {
    let folder = Folder::new();
    folder.write("in.pcap", input);
    let ended = Run::spawn(&folder, &copying("in.pcap", "out.pcap")).ends_with(code);
    (ended, std::fs::read(folder.path("out.pcap")).ok())
}
