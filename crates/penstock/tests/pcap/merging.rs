use crate::{
    common::{
        capture::{Format, PCAP, PCAPNG, SECOND, Timed, records},
        frame, patch, port,
        process::Folder,
        run::Run,
    },
    replay,
};

/// A bridge that floods all that two inputs receive to out.pcap.
pub fn merging(first: &str, second: &str) -> String {
    let inputs = [port("a", &format!("pcap:rx={first}")), port("b", &format!("pcap:rx={second}"))].concat();
    format!("{inputs}{}[bridges.all]\nports = ['a', 'b', 'c']\n", port("c", "pcap:tx=out.pcap"))
}

/// 2000 frames at uneven times, and the same dealt at random to two inputs.
pub fn dealt() -> (Vec<Timed>, [Vec<Timed>; 2]) {
    let (mut random, mut time) = (fastrand::Rng::with_seed(3), 1_700_000_000 * SECOND);
    let (mut all, mut inputs) = (Vec::new(), [Vec::new(), Vec::new()]);
    for number in 0..2000 {
        time += random.u64(1..1000) * 1000;
        all.push((time, frame(number, 60)));
        inputs[random.usize(..2)].push((time, frame(number, 60)));
    }
    (all, inputs)
}

#[test]
fn inputs_are_merged_by_time() {
    let (folder, (all, [first, second])) = (Folder::new(), dealt());
    folder.write("first.pcap", PCAP.file(&first));
    folder.write("second.pcapng", Format { nanoseconds: true, ..PCAPNG }.file(&second));
    Run::spawn(&folder, &merging("first.pcap", "second.pcapng")).ends_with(0);
    assert!(records(&folder.read("out.pcap")) == all);
}

#[test]
fn a_skipped_record_does_not_let_the_next_jump_the_queue() {
    let (folder, second, third) = (Folder::new(), (2 * SECOND, frame(2, 60)), (3 * SECOND, frame(3, 60)));
    let snapped = PCAP.record(SECOND, &frame(1, 60), 1514);
    folder.write("first.pcap", [PCAP.header(), snapped, PCAP.record(third.0, &third.1, 60)].concat());
    folder.write("second.pcap", PCAP.file(std::slice::from_ref(&second)));
    Run::spawn(&folder, &merging("first.pcap", "second.pcap")).ends_with(0);
    assert_eq!(records(&folder.read("out.pcap")), [second, third]);
}

#[test]
fn a_patch_carries_both_ways_at_once() {
    let (folder, (_, [first, second])) = (Folder::new(), dealt());
    folder.write("a.in", PCAP.file(&first));
    folder.write("b.in", PCAP.file(&second));
    Run::spawn(&folder, &patch([("a", "pcap:rx=a.in,tx=a.out"), ("b", "pcap:rx=b.in,tx=b.out")]))
        .ends_with(0);
    assert!(records(&folder.read("b.out")) == first && records(&folder.read("a.out")) == second);
}

#[test]
fn a_file_whose_times_go_backwards_keeps_its_order_and_times() {
    let sent = [(5 * SECOND, frame(0, 60)), (SECOND, frame(1, 60)), (9 * SECOND, frame(2, 60))];
    assert_eq!(records(&replay(&PCAP.file(&sent), 0).1.unwrap()), sent);
}
