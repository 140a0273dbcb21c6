//! Rates, sizes and times.

use std::sync::atomic::AtomicBool;

use penstock_profile::Options;
use penstock_runtime::Time;
use penstock_traffic::Limit;

use crate::{UDP, cable, engine, frames, millis, mock::Mock, options, read, run, second};

/// In microseconds.
fn times(mock: &Mock) -> Vec<u64> {
    mock.world().taken.iter().map(|(_, at, _)| at.since(Mock::START).as_micros() as u64).collect()
}

fn rates(streams: &[&str], load: Option<&str>, line_rate: Option<&str>) -> Result<Vec<u64>, String> {
    let text = streams.iter().enumerate().map(|(name, keys)| format!("[streams.{name}]\n{keys}\n{UDP}\n"));
    let (load, line_rate) =
        (load.map(|load| load.parse().unwrap()), line_rate.map(|speed| speed.parse().unwrap()));
    let trial = read(&String::from_iter(text), &Options { load, line_rate, ..second(2, "1pps") })?;
    Ok(trial.streams.iter().map(|stream| (stream.pace.pps + 1e-6) as u64).collect())
}

#[test]
fn a_gigabit_at_layer_2_is_more_than_a_gigabit_link_carries() {
    assert_eq!(rates(&["rate = '1Gbps-l1'"], None, Some("1Gbps")), Ok(vec![1_488_095]));
    assert_eq!(rates(&["rate = '1Gbps'"], None, None), Ok(vec![1_953_125]));
    assert!(rates(&["rate = '1Gbps'"], None, Some("1Gbps")).unwrap_err().contains("1488095"));
    assert!(rates(&[""], Some("1Gbps"), Some("1Gbps")).unwrap_err().contains("131.25% of the line rate"));
}

#[test]
fn a_port_must_carry_the_streams_that_it_sends_at_once() {
    let beside = |other| rates(&["rate = '60%'\nduration = '500ms'", other], None, Some("1Gbps"));
    assert!(beside("rate = '60%'").unwrap_err().contains("port 0 to 120.00%"));
    assert!(beside("rate = '60%'\nfrom = 1").is_ok() && beside("rate = '60%'\nstart = '500ms'").is_ok());
}

#[test]
fn the_load_is_shared_by_weight_or_scales_the_streams_own_rates() {
    assert_eq!(rates(&["weight = 3", "", "rate = '200pps'"], Some("1kpps"), None), Ok(vec![600, 200, 200]));
    assert_eq!(rates(&["rate = '1pps'", "rate = '4pps'"], Some("1kpps"), None), Ok(vec![200, 800]));
    assert_eq!(rates(&["size = 100", "size = 400"], Some("4Mbps"), None), Ok(vec![1000, 1000]));
}

#[test]
fn imix_comes_in_exact_shares() {
    assert_eq!(rates(&["size = 'imix'\nrate = '100%'"], None, Some("10Gbps")), Ok(vec![3_343_736]));
    let mock = cable(2);
    let counts = run(&mock, &format!("[streams.a]\nsize = 'imix'\n{UDP}"), &second(2, "1200pps")).counts;
    let share = |size: usize| frames(&mock).iter().filter(|frame| frame.len() == size - 4).count();
    assert_eq!(
        ([64, 570, 1518].map(share), counts.sent_bytes, counts.received_bytes),
        ([700, 400, 100], 424_600, 424_600)
    );
}

#[test]
fn a_range_has_each_size_once_a_round() {
    let mock = cable(2);
    run(&mock, &format!("[streams.a]\nsize = '64-163'\n{UDP}"), &second(2, "100pps"));
    let mut lengths = Vec::from_iter(frames(&mock).iter().map(Vec::len));
    assert!(!lengths.is_sorted());
    lengths.sort_unstable();
    assert_eq!(lengths, Vec::from_iter(60..160));
}

#[test]
fn streams_begin_and_end_when_they_are_told() {
    let mock = cable(2);
    let profile = format!(
        "[streams.a]\nrate = '1kpps'\ncount = 3\n{UDP}\n[streams.b]\nrate = '2kpps'\nstart = '1.25ms'\nduration = '2ms'\n{UDP}"
    );
    assert_eq!(run(&mock, &profile, &options(2)).counts.unsent, 0);
    assert_eq!(times(&mock), [0, 1000, 1250, 1750, 2000, 2250, 2750]);
}

#[test]
fn bursts_keep_the_mean_rate() {
    for (peak, wanted) in
        [("", [0, 0, 0, 3000, 3000, 3000, 6000]), ("peak = '10kpps'", [0, 100, 200, 3000, 3100, 3200, 6000])]
    {
        let mock = cable(2);
        run(
            &mock,
            &format!("[streams.a]\nrate = '1kpps'\ncount = 7\ntiming = 'burst'\nburst = 3\n{peak}\n{UDP}"),
            &options(2),
        );
        assert_eq!(times(&mock), wanted);
    }
}

#[test]
fn poisson_gaps_are_exponential_and_follow_the_seed() {
    let times_by = |seed| {
        let mock = cable(2);
        run(
            &mock,
            &format!("seed = {seed}\n[streams.a]\nrate = '1kpps'\ncount = 10000\ntiming = 'poisson'\n{UDP}"),
            &options(2),
        );
        times(&mock)
    };
    let times = times_by(1);
    assert!(times == times_by(1) && times != times_by(2));
    for micros in [100, 1000, 3000] {
        let share = times.windows(2).filter(|pair| pair[1] - pair[0] > micros).count() as f64 / 10_000.0;
        assert!((share - (micros as f64 / -1000.0).exp()).abs() < 0.015, "{share} over {micros}");
    }
}

#[test]
fn a_flood_keeps_the_weights_and_is_limited_by_the_device() {
    let mock = Mock::cable(2, millis(0));
    mock.world().ring = Some((64, millis(1) / 50));
    let report =
        run(&mock, &format!("[streams.a]\nweight = 4\n{UDP}\n[streams.b]\n{UDP}"), &second(2, "max"));
    assert_eq!((report.counts.lost, report.counts.unsent, report.limited_by), (0, 0, Some(Limit::Device)));
    assert!(
        report.streams[0].counts.sent.abs_diff(40_000) < 200
            && report.streams[1].counts.sent.abs_diff(10_000) < 200
    );
}

#[test]
fn a_paused_stream_goes_on_where_it_was_while_another_runs() {
    let (mock, profile) = (cable(2), format!("[streams.a]\ncount = 4\n{UDP}\n[streams.b]\nfrom = 1\n{UDP}"));
    let (mut engine, trial) = (engine(&mock, 1), read(&profile, &second(2, "2kpps")).unwrap());
    let running = engine.start(&Vec::from_iter(&trial.streams));
    let until = |micros: u64| engine.run(Time(Mock::START.0 + 1000 * micros), || false);
    until(1500);
    engine.set_paused(&running[0], true);
    until(5500);
    engine.set_paused(&running[0], false);
    engine.stop(&running[1]);
    until(20_000);
    assert_eq!(times(&mock), [0, 0, 1000, 1000, 2000, 3000, 4000, 5000, 6000, 7000]);
    assert_eq!(Vec::from_iter(running.iter().map(|running| running.counts().received)), [4, 6]);
    assert!(!engine.is_sending());
}

#[test]
fn progress_is_shown_each_second() {
    let (seen, options) = (std::cell::RefCell::new(Vec::new()), options(2));
    let trial = read(&format!("[streams.a]\nrate = '10pps'\nduration = '2.5s'\n{UDP}"), &options).unwrap();
    let watch = |(time, counts): penstock_streams::Progress| seen.borrow_mut().push((time, counts[0].sent));
    trial.run(&mut engine(&cable(2), 1), &AtomicBool::new(false), Some(&watch)).unwrap();
    assert_eq!(seen.into_inner(), [(millis(1000), 11), (millis(2000), 21)]);
}
