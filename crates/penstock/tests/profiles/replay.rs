//! Captures as streams.

use serde_json::json;

use crate::{
    CABLE,
    common::{
        capture::{Format, PCAP, PCAPNG, SECOND, Timed, frames_of, records, timed},
        frames,
        process::{Folder, Process},
    },
    ended, result,
};

const STREAM: &str = "[streams.tape]\npcap = 'in.pcap'\n";

fn replay(input: &[u8], keys: &str, code: i32) -> (Process, Folder) {
    let folder = Folder::new();
    folder.write("in.pcap", input);
    (ended(&folder, &format!("{STREAM}{keys}"), "--port pcap:tx=out.pcap --json", code), folder)
}

/// Frames at these milliseconds after `start`.
fn at(start: u64, millis: &[u64]) -> Vec<Timed> {
    millis
        .iter()
        .map(|millis| start + millis * 1_000_000)
        .zip(frames([60, 1514, 54]).into_iter().cycle())
        .collect()
}

#[test]
fn every_format_gives_the_same_frames_and_gap() {
    for bits in 0..8 {
        let format =
            Format { pcapng: bits & 1 > 0, big_endian: bits & 2 > 0, nanoseconds: bits & 4 > 0, ..PCAP };
        let (_, folder) = replay(&format.file(&at(1_700_000_000 * SECOND, &[0, 1])), "", 0);
        assert!(records(&folder.read("out.pcap")) == at(0, &[0, 1]), "{format:?}");
    }
}

#[test]
fn it_goes_at_the_recorded_speed_or_a_set_one() {
    for (keys, wanted) in [
        ("speed = 2", &[0, 1, 4][..]),
        ("loops = 2", &[0, 2, 8, 12, 14, 20]),
        ("loops = 'forever'\nduration = '13ms'", &[0, 2, 8, 12]),
        ("rate = '100pps'", &[0, 10, 20]),
    ] {
        let (_, folder) = replay(&PCAP.file(&at(SECOND, &[0, 2, 8])), keys, 0);
        assert!(records(&folder.read("out.pcap")) == at(0, wanted), "{keys}");
    }
    let (_, folder) = replay(&PCAP.file(&at(SECOND, &[5, 1, 3])), "", 0);
    assert!(records(&folder.read("out.pcap")) == at(0, &[0, 0, 2]));
}

#[test]
fn a_lone_frame_needs_a_rate_to_be_repeated() {
    let (input, keys) = (PCAP.file(&at(0, &[7])), "loops = 'forever'\nduration = '1s'\n");
    assert!(replay(&input, keys, 2).0.log().contains("it has no `rate`"));
    assert_eq!(records(&replay(&input, &format!("{keys}rate = '5pps'"), 0).1.read("out.pcap")).len(), 5);
}

#[test]
fn other_link_types_are_refused_by_name() {
    for (link_type, name) in
        [(101, "raw IP"), (113, "Linux cooked capture"), (276, "Linux cooked capture v2")]
    {
        for format in [PCAP, PCAPNG] {
            let (process, folder) = replay(&Format { link_type, ..format }.file(&at(0, &[0])), "", 2);
            assert!(
                process.log().contains(&format!("link type {link_type} ({name})"))
                    && process.log().contains("`tape`")
            );
            assert!(!folder.path("out.pcap").exists());
        }
    }
}

#[test]
fn records_that_are_not_whole_frames_are_counted_and_skipped() {
    let [whole, snapped, overlong] = frames([60, 64, 801]).try_into().unwrap();
    let records =
        [(&snapped, 1514), (&whole, 60), (&overlong, 785)].map(|(frame, len)| PCAP.record(0, frame, len));
    let (process, folder) = replay(&[PCAP.header(), records.concat()].concat(), "", 0);
    assert!(process.stdout().contains("\"skipped\": 2") && process.log().contains("skipping 2 records"));
    assert_eq!(frames_of(&folder.read("out.pcap")), [whole]);
}

#[test]
fn damage_keeps_the_output_so_far() {
    let (sound, mut impossible) = (PCAP.file(&timed(&frames([60; 3]))), PCAP.record(0, &[0; 60], 60));
    impossible[8..12].fill(0xff);
    for input in [sound[..sound.len() - 9].to_vec(), [&sound[..sound.len() - 76], &impossible].concat()] {
        let (process, folder) = replay(&input, "loops = 5", 2);
        assert!(process.log().contains("in.pcap: record 3: "));
        assert_eq!(frames_of(&folder.read("out.pcap")), frames([60; 2]));
    }
}

#[test]
fn its_frames_are_counted_beside_a_stamped_streams() {
    let folder = Folder::new();
    folder.write("in.pcap", PCAP.file(&timed(&frames([60, 9000, 14]))));
    let profile =
        format!("{STREAM}loops = 9\n[streams.b]\nrate = '1Mpps'\ncount = 50\nheaders = ['ethernet']");
    let result = result(&folder, &profile, CABLE);
    let [tape, stamped] = [0, 1].map(|stream| &result["streams"][stream]);
    let counts =
        [&tape["received"], &tape["latency_ns"], &stamped["received"], &result["foreign"], &result["lost"]];
    assert_eq!(json!(counts), json!([27, null, 50, 0, 0]));
}

#[test]
fn a_capture_is_not_overwritten_by_its_own_replay() {
    let (folder, input) = (Folder::new(), PCAP.file(&at(0, &[0, 1])));
    folder.write("in.pcap", &input);
    assert!(ended(&folder, STREAM, "--port pcap:tx=./in.pcap", 2).log().contains("would overwrite"));
    assert_eq!(folder.read("in.pcap"), input);
}
