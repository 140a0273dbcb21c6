use crate::{
    common::{
        assert_same_frames,
        capture::{Format, PCAP, PCAPNG, SECOND, frames_of, has_nanoseconds, records, timed},
        frame, frames,
    },
    replay,
};

#[test]
fn every_format_gives_the_same_frames_and_gap() {
    let start = 1_700_000_000 * SECOND + 999_500_000;
    let sent = [(start, frame(0, 60)), (start + 1_000_000, frame(1, 61))];
    for choice in 0..8 {
        let [pcapng, big_endian, nanoseconds] = [1, 2, 4].map(|bit| choice & bit != 0);
        let format = Format { pcapng, big_endian, nanoseconds, ..PCAP };
        let (ended, output) = replay(&format.file(&sent), 0);
        let (ports, output) = (&ended.json["ports"], output.unwrap());
        assert_eq!((records(&output), has_nanoseconds(&output)), (sent.to_vec(), nanoseconds), "{format:?}");
        assert_eq!([&ports["a"]["rx_packets"], &ports["b"]["tx_packets"]], [2, 2]);
        assert_eq!([&ports["a"]["rx_bytes"], &ports["b"]["tx_bytes"]], [121, 121]);
    }
}

#[test]
fn a_finer_clock_in_a_later_section_loses_nothing() {
    let sent = [(SECOND, frame(0, 60)), (SECOND + 1, frame(1, 60))];
    let finer = Format { nanoseconds: true, big_endian: true, ..PCAPNG };
    let (_, output) = replay(&[PCAPNG.file(&sent[..1]), finer.file(&sent[1..])].concat(), 0);
    assert_eq!(records(&output.unwrap()), sent);
}

#[test]
fn other_link_types_are_refused_by_name() {
    for (link_type, name) in
        [(101, "raw IP"), (113, "Linux cooked capture"), (276, "Linux cooked capture v2")]
    {
        for format in [PCAP, PCAPNG] {
            let (ended, output) = replay(&Format { link_type, ..format }.file(&timed(&frames([60]))), 2);
            ended.assert_logged(&["in.pcap", &format!("link type {link_type} ({name})")]);
            assert_eq!(output, None);
        }
    }
}

#[test]
fn what_is_no_capture_is_refused() {
    for (input, wanted) in [
        (&b""[..], "empty"),
        (b"Dear reader,", "not a pcap or pcapng file"),
        (b"\x1f\x8b\x08\0\0\0", "compressed"),
        (&PCAP.header()[..23], "cut short"),
    ] {
        let (ended, output) = replay(input, 2);
        ended.assert_logged(&["in.pcap", wanted]);
        assert_eq!(output, None);
    }
}

#[test]
fn records_that_are_not_whole_frames_are_counted_and_skipped() {
    for format in [PCAP, PCAPNG] {
        let lengths = [(64, 1514), (60, 60), (801, 785), (70_000, 70_000), (61, 61), (0, 60), (13, 13)];
        let mut file = format.header();
        for (number, (captured, original)) in lengths.into_iter().enumerate() {
            file.extend(format.record(number as u64 * SECOND, &frame(number, captured), original));
        }
        let (ended, output) = replay(&file, 0);
        ended.assert_drops(&[
            ("pcap-snapped", 2),
            ("pcap-overlong", 1),
            ("frame-too-long", 1),
            ("runt-frame", 1),
        ]);
        assert_eq!(records(&output.unwrap()), [(SECOND, frame(1, 60)), (4 * SECOND, frame(4, 61))]);
    }
}

#[test]
fn damage_keeps_the_output_so_far() {
    for (format, length_at) in [(PCAP, 8), (PCAPNG, 4), (PCAPNG, 20)] {
        let record = format.record(0, &frame(0, 100), 100);
        let mut impossible = record.clone();
        impossible[length_at..][..4].copy_from_slice(&0x7fff_fff0u32.to_le_bytes());
        for (good, damage, wanted) in [
            (0, &record[..50], "in.pcap: record 1: the file is cut short"),
            (2, &record[..5], "in.pcap: record 3: the file is cut short"),
            (1000, &record[..record.len() - 1], "in.pcap: record 1001: the file is cut short"),
            (2, &impossible, "in.pcap: record 3: a length of 2147483632 bytes is impossible"),
        ] {
            let sent = timed(&frames(vec![60; good]));
            let (ended, output) = replay(&[&format.file(&sent), damage].concat(), 2);
            ended.assert_logged(&[wanted]);
            assert_eq!(records(&output.unwrap()), sent);
        }
    }
}

#[test]
fn frames_of_any_length_are_intact() {
    let sent = frames([14, 60, 2047, 2048, 2049, 4096, 8996, 65_535, 65_664, 60]);
    let (_, output) = replay(&PCAP.file(&timed(&sent)), 0);
    assert_same_frames(&frames_of(&output.unwrap()), &sent);
}

#[test]
fn a_burst_larger_than_the_pool_loses_nothing() {
    let sent = frames([vec![60; 100_000], vec![65_000; 600]].concat());
    let at_once: Vec<_> = sent.iter().map(|frame| (SECOND, frame.clone())).collect();
    let (ended, output) = replay(&PCAP.file(&at_once), 0);
    ended.assert_drops(&[]);
    assert_same_frames(&frames_of(&output.unwrap()), &sent);
}
