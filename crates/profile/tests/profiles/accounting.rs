//! What becomes of frames, stream by stream.

use std::time::Duration;

use penstock_streams::Report;
use penstock_traffic::{Counts, Limit};

use crate::{UDP, cable, engine, frames, millis, mock::Mock, options, read, run, run_on, second};

fn plain(sent: u64, received: u64) -> Counts {
    let (sent_bytes, received_bytes) = (64 * sent, 64 * received);
    Counts { sent, sent_bytes, received, received_bytes, lost: sent - received, ..Counts::default() }
}

fn at(mock: &Mock, rate: &str) -> Report {
    run(mock, &format!("[streams.a]\n{UDP}"), &second(2, rate))
}

/// A device that gives port 1 whatever `deliver` makes of each frame and its number.
fn device(mut deliver: impl FnMut(usize, Vec<u8>) -> Vec<Vec<u8>> + Send + 'static) -> Mock {
    Mock::new(2, move |number, _, frame| {
        deliver(number, frame).into_iter().map(|frame| (Duration::ZERO, 1, frame)).collect()
    })
}

#[test]
fn sizes_include_the_fcs_and_buffers_do_not() {
    let mock = cable(2);
    let report = at(&mock, "10pps");
    assert!(report.counts == plain(10, 10) && report.latency.is_some(), "{report:?}");
    assert_eq!(Vec::from_iter(frames(&mock).iter().map(Vec::len)), [60; 10]);
    for (stream, least) in
        [(format!("size = 3\n{UDP}"), 64), ("size = 64\nheaders = ['ethernet', 'ipv6', 'udp']".into(), 78)]
    {
        let refusal = read(&format!("[streams.a]\n{stream}"), &second(2, "10pps")).err().unwrap();
        assert!(
            refusal.contains("stream `a`: `size`") && refusal.contains(&format!("minimum is {least}")),
            "{refusal}"
        );
    }
}

#[test]
fn slow_frames_are_not_lost() {
    let report = at(&Mock::cable(2, millis(200)), "1kpps");
    let latency = report.streams[0].latency.unwrap();
    assert_eq!(report.counts, plain(1000, 1000));
    assert!(latency.min >= 200_000_000 && latency.max < 200_100_000, "{latency:?}");
}

#[test]
fn a_held_frame_never_counts_for_the_next_trial() {
    let mut held = None;
    let mock = device(move |number, frame| match number {
        3 => held.replace(frame).into_iter().collect(),
        13 => held.take().into_iter().collect(),
        _ => vec![frame],
    });
    let mut engine = engine(&mock, 1);
    let mut trial = || run_on(&mut engine, &format!("[streams.a]\n{UDP}"), &second(2, "10pps")).counts;
    assert_eq!([trial(), trial()], [plain(10, 9), Counts { late: 1, ..plain(10, 9) }]);
}

#[test]
fn a_duplicate_does_not_hide_a_loss() {
    let mut seen = Vec::new();
    let mock = device(move |number, frame| {
        seen.push(frame);
        [&[0][..], &[1], &[], &[3, 1], &[4]][number].iter().map(|&number| seen[number].clone()).collect()
    });
    assert_eq!(at(&mock, "5pps").counts, Counts { duplicate: 1, ..plain(5, 4) });
}

#[test]
fn foreign_frames_do_not_make_loss_negative() {
    let arp = [&[0xff; 6][..], &[2; 6], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &[2; 38]].concat();
    let mock =
        device(move |number, frame| [frame].into_iter().chain((number < 3).then(|| arp.clone())).collect());
    assert_eq!(at(&mock, "100pps").counts, Counts { foreign: 3, ..plain(100, 100) });
}

#[test]
fn a_frame_cut_short_or_on_the_wrong_port_or_in_an_icmp_error_is_not_received() {
    let mock = Mock::new(2, |number, _, frame| {
        let error =
            [&frame[..14], &[0x45, 0, 0, 74, 0, 0, 0, 0, 64, 1], &[0; 10], &[11], &[0; 7], &frame[14..]]
                .concat();
        let (port, frame) = match number {
            0 => (1, frame[..59].to_vec()),
            1 => (0, frame),
            2 => (1, error),
            _ => (1, frame),
        };
        vec![(Duration::ZERO, port, frame)]
    });
    assert_eq!(at(&mock, "10pps").counts, Counts { foreign: 3, ..plain(10, 7) });
}

#[test]
fn a_full_ring_leaves_frames_unsent_in_the_same_mix_and_the_trial_ends_on_time() {
    let mock = Mock::cable(2, Duration::ZERO);
    mock.world().ring = Some((16, Duration::from_micros(200)));
    let profile = format!(
        "[streams.a]\nweight = 3\n{UDP}\n[streams.b]\nsize = 200\nheaders = ['ethernet', 'vlan', 'ipv6', 'tcp']"
    );
    let Report { duration, counts, limited_by, streams, .. } = run(&mock, &profile, &second(2, "10kpps"));
    assert_eq!((duration, counts.sent + counts.unsent, counts.lost), (millis(1000), 10_000, 0));
    assert!((4980..=5000).contains(&counts.unsent) && limited_by == Some(Limit::Device), "{counts:?}");
    assert!(streams[1].counts.sent.abs_diff(1250) < 70, "{streams:?}");
    assert!(mock.world().taken.iter().all(|(_, at, _)| *at <= Mock::START + millis(1000)));
}

#[test]
fn a_slow_generator_and_a_lost_link_are_named() {
    let [slow, cut] = [(); 2].map(|()| Mock::cable(2, Duration::ZERO));
    slow.world().cost = Duration::from_micros(200);
    cut.world().up.end = Mock::START + millis(500);
    assert_eq!(
        [slow, cut].map(|mock| at(&mock, "10kpps").limited_by),
        [Some(Limit::Generator), Some(Limit::Link)]
    );
}

#[test]
fn a_stream_with_no_duration_gives_up_on_a_port_that_takes_nothing() {
    let mock = Mock::cable(2, Duration::ZERO);
    mock.world().up.end = Mock::START + millis(45);
    let report = run(&mock, &format!("[streams.a]\nrate = '100pps'\ncount = 20\n{UDP}"), &options(2));
    assert_eq!((report.counts.sent, report.counts.unsent, report.limited_by), (5, 15, Some(Limit::Link)));
}

#[test]
fn each_stream_has_its_own_loss_order_and_latency() {
    let mut seen = 0;
    let mock = Mock::new(2, move |_, port, frame| {
        seen += usize::from(frame.len() == 96);
        match (frame.len(), seen) {
            (96, 2) => Vec::new(),
            (96, 5) => vec![(millis(150), port ^ 1, frame)],
            (96, _) => vec![(millis(1), port ^ 1, frame)],
            _ => vec![(millis(7), port ^ 1, frame)],
        }
    });
    let profile = format!("[streams.a]\nsize = 100\n{UDP}\n[streams.b]\n{UDP}\n[streams.c]\nfrom = 1\n{UDP}");
    let report = run(&mock, &profile, &second(2, "30pps"));
    let each = report.streams.iter().map(|stream| {
        (stream.counts.received, stream.counts.reordered, stream.latency.unwrap().max / 1_000_000)
    });
    assert_eq!(Vec::from_iter(each), [(9, 1, 150), (10, 0, 7), (10, 0, 7)]);
}

#[test]
fn a_stamp_is_found_after_headers_are_added_or_taken_away() {
    let mock = device(|number, frame| {
        vec![if number % 2 == 0 {
            frame[50..].to_vec()
        } else {
            [&frame[..14], &[0x60; 121], &frame[14..]].concat()
        }]
    });
    let profile = "[streams.a]\nsize = '128-9000'\nheaders = ['ethernet', 'ipv4', 'udp', 'vxlan', 'ethernet', 'ipv4', 'tcp']";
    let counts = run(&mock, profile, &second(2, "100pps")).counts;
    assert_eq!((counts.received, counts.foreign), (100, 0));
}

#[test]
fn frames_with_a_short_stamp_or_none_are_counted() {
    let stream = |name, track| {
        format!("[streams.{name}]\nsize = 64\ntrack = '{track}'\nheaders = ['ethernet', 'ipv4', 'tcp']\n")
    };
    let lossy = || device(|number, frame| if number == 0 { Vec::new() } else { vec![frame] });
    let report = run(&lossy(), &(stream("a", "count") + &stream("b", "none")), &second(2, "20pps"));
    let each =
        report.streams.iter().map(|stream| (stream.counts.received, stream.is_told_apart, stream.latency));
    assert_eq!(
        (Vec::from_iter(each), report.counts),
        (vec![(9, true, None), (10, true, None)], plain(20, 19))
    );
    let report = run(&lossy(), &(stream("a", "none") + &stream("b", "none")), &second(2, "20pps"));
    assert!(report.counts == plain(20, 19) && report.streams.iter().all(|stream| !stream.is_told_apart));
}

#[test]
fn queues_share_a_stream_and_none_is_reordered_by_another() {
    let mock = Mock::new(3, |number, _, frame| vec![(millis(number as u64 % 2 * 50), number % 2, frame)]);
    let profile = "[streams.a]\nheaders = ['ethernet', { type = 'ipv4', id = { from = 0, count = 999 } }]";
    assert_eq!(run_on(&mut engine(&mock, 3), profile, &second(1, "200pps")).counts, plain(200, 200));
    for (number, (queue, _, frame)) in mock.world().taken.iter().enumerate() {
        assert_eq!((*queue, usize::from(frame[19])), (number % 3, number));
    }
}

#[test]
fn a_count_takes_its_time_and_says_when_it_took_longer() {
    let (profile, slow) = (format!("[streams.a]\nrate = '10kpps'\ncount = 5000\n{UDP}"), cable(2));
    let report = run(&cable(2), &profile, &options(2));
    assert_eq!((report.duration, report.limited_by), (millis(500), None));
    slow.world().ring = Some((16, Duration::from_micros(200)));
    let report = run(&slow, &profile, &options(2));
    assert_eq!((report.counts.sent, report.limited_by), (5000, Some(Limit::Device)));
}
