//! Watching the generator's traffic.

use penstock_packet::pcap::NgFollower;
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    common::{
        eventually, mirror, patch,
        process::{Folder, Process},
        run::Run,
        two_workers,
    },
    rig::{command, finished, watching},
};

const CLIENT: &str = "memif:a.sock,role=client";

fn generate(run: &Run, folder: &Folder, options: &str) -> Value {
    let words = format!("gen --port memif:a.sock,role=server --json --wait 60s {options}");
    serde_json::from_str(&finished(Process::spawn(&mut command(run, folder, &words)))).unwrap()
}

#[test]
fn stopped_readers_hold_up_nothing_and_learn_what_they_missed() {
    let folder = Folder::new();
    let run = Run::start(&folder, &mirror("a", CLIENT));
    let mut capture = watching(&mut command(&run, &folder, "capture --direction in -w a.pcapng"));
    let mut trace = watching(&mut command(&run, &folder, "trace --json --count 45000"));
    [&capture, &trace].iter().for_each(|reader| reader.signal(Signal::STOP));
    let load = || {
        assert_eq!(
            generate(&run, &folder, "--rate 100kpps --duration 600ms --size 1500 --drain 50ms")["reordered"],
            0
        )
    };
    let received = eventually("far more than the queues hold", || {
        load();
        run.show("ports")["a"]["rx_packets"].as_u64().filter(|&received| received > 45_000)
    });
    [&capture, &trace].iter().for_each(|reader| reader.signal(Signal::CONT));

    let kept = eventually("the capture to catch up", || {
        let mut follower = NgFollower::default();
        follower.follow(&folder.read("a.pcapng")).unwrap();
        (follower.packets() + follower.missed() == received).then(|| follower.packets())
    });
    assert!(kept > 0 && kept < received);
    capture.signal(Signal::TERM);
    assert!(capture.wait().success());
    assert!(capture.log().contains(&format!("{kept} captured, {} missed", received - kept)));

    eventually("the trace to reach its count", || {
        load();
        trace.status()
    });
    let trace: Value = serde_json::from_str(&finished(trace)).unwrap();
    assert_eq!(trace["packets"].as_array().unwrap().len(), 45_000);
    assert!(trace["missed"].as_u64().unwrap() > 0);
    run.stop();
}

#[test]
fn a_drop_at_the_way_out_is_traced() {
    let folder = Folder::new();
    let run = Run::start(&folder, &patch([("a", CLIENT), ("b", "memif:b.sock,role=server")]));
    let trace = watching(&mut command(&run, &folder, "trace --dropped --count 1"));
    generate(&run, &folder, "--rate 1kpps --duration 200ms --drain 1ms");
    assert!(finished(trace).contains("\n  send b\n  dropped as link-down: "));
}

#[test]
fn a_pipeline_shows_each_packet_once_and_to_its_end_needs_two_cpus() {
    let folder = Folder::new();
    let run = Run::start(&folder, &format!("{}model = 'pipeline'\n{}", two_workers(), mirror("a", CLIENT)));
    let trace = watching(&mut command(&run, &folder, "trace --count 1000"));
    let capture = watching(&mut command(&run, &folder, "capture -w a.pcapng"));
    let trial = generate(&run, &folder, "--rate 1kpps --duration 200ms");
    let received = run.show("ports")["a"]["rx_packets"].as_u64().unwrap() as usize;
    assert!(received > 0 && trial["reordered"] == 0);
    eventually("each frame, in and out", || {
        let mut follower = NgFollower::default();
        follower.follow(&folder.read("a.pcapng")).unwrap();
        (follower.packets() as usize == 2 * received).then_some(())
    });
    eventually("each packet", || (trace.stdout().matches("\n  take a\n").count() == received).then_some(()));
    run.stop();
    assert_eq!(finished(trace).matches(" from a: ").count(), received);
    finished(capture);
}
