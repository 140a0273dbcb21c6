use std::{fs, os::unix::fs::symlink};

use crate::{
    common::{
        capture::{HEADER_LEN, PCAP, records, timed},
        frames, mirror,
        process::Folder,
        run::Run,
    },
    copying,
};

/// A folder with in.pcap, and what that holds.
fn with_input(count: usize) -> (Folder, Vec<u8>) {
    let (folder, input) = (Folder::new(), PCAP.file(&timed(&frames(vec![60; count]))));
    folder.write("in.pcap", &input);
    (folder, input)
}

/// A configuration in which each output gets the whole of in.pcap.
fn writing(outputs: &[&str]) -> String {
    let port = |(number, path)| mirror(&format!("p{number}"), &format!("pcap:rx=in.pcap,tx={path}"));
    outputs.iter().enumerate().map(port).collect()
}

#[test]
fn an_output_is_replaced_even_by_nothing() {
    let (folder, _) = with_input(0);
    folder.write("old.pcap", [7; 1000]);
    Run::spawn(&folder, &writing(&["old.pcap", "new.pcap"])).ends_with(0);
    for output in ["old.pcap", "new.pcap"].map(|name| folder.read(name)) {
        assert_eq!((output.len(), records(&output)), (HEADER_LEN, vec![]));
    }
}

#[test]
fn an_input_is_not_overwritten_under_any_name() {
    let (folder, input) = with_input(3);
    fs::create_dir(folder.path("below")).unwrap();
    fs::hard_link(folder.path("in.pcap"), folder.path("hard")).unwrap();
    symlink("in.pcap", folder.path("soft")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    for name in ["in.pcap", "./in.pcap", "below/../in.pcap", "hard", "soft", "here/in.pcap"] {
        for config in [writing(&[name]), copying("in.pcap", name), copying(name, "in.pcap")] {
            Run::spawn(&folder, &config).ends_with(2).assert_logged(&["would overwrite the input"]);
            assert_eq!(folder.read("in.pcap"), input);
        }
    }
}

#[test]
fn two_ports_cannot_write_one_file() {
    let (folder, _) = with_input(3);
    folder.write("old", "kept");
    fs::hard_link(folder.path("old"), folder.path("hard")).unwrap();
    symlink("new", folder.path("dangling")).unwrap();
    symlink(".", folder.path("here")).unwrap();
    for outputs in [["old", "hard"], ["new", "./new"], ["new", "dangling"], ["here/new", "new"]] {
        Run::spawn(&folder, &writing(&outputs)).ends_with(2).assert_logged(&["another port's output"]);
        assert_eq!((folder.read("old"), folder.path("new").exists()), (b"kept".into(), false));
    }
}

#[test]
fn any_port_may_throw_its_output_away() {
    let (folder, _) = with_input(3);
    let config = writing(&["/dev/null", "/dev/null"]) + &mirror("p2", "pcap:rx=in.pcap");
    let ports = &Run::spawn(&folder, &config).ends_with(0).json["ports"];
    assert_eq!(["p0", "p1", "p2"].map(|port| &ports[port]["tx_packets"]), [3; 3]);
}

#[test]
fn an_output_is_made_at_the_end_of_a_link() {
    let (folder, input) = with_input(3);
    symlink("real.pcap", folder.path("link")).unwrap();
    Run::spawn(&folder, &writing(&["link"])).ends_with(0);
    assert_eq!(records(&folder.read("real.pcap")), records(&input));
}

#[test]
fn a_run_that_cannot_start_touches_no_output() {
    let (folder, _) = with_input(3);
    folder.write("old", "kept");
    folder.write("notes.txt", "no capture");
    fs::create_dir(folder.path("folder")).unwrap();
    for (device, at_fault) in [
        ("pcap:rx=absent.pcap", "absent.pcap"),
        ("pcap:rx=notes.txt", "notes.txt"),
        ("pcap:rx=folder", "folder"),
        ("pcap:tx=folder", "folder"),
        ("pcap:tx=absent/out.pcap", "absent/out.pcap"),
        ("memif:absent/a.sock,role=server", "absent/a.sock"),
    ] {
        let config = writing(&["old", "new"]) + &mirror("z", device);
        Run::spawn(&folder, &config).ends_with(2).assert_logged(&[at_fault]);
        assert_eq!((folder.read("old"), folder.path("new").exists()), (b"kept".into(), false));
    }
}

#[test]
fn a_full_disk_fails_the_run() {
    for count in [0, 5000] {
        let (folder, _) = with_input(count);
        Run::spawn(&folder, &writing(&["/dev/full"]))
            .ends_with(1)
            .assert_logged(&["/dev/full", "No space left"]);
    }
}
