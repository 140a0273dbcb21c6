//! Watches that cannot keep up with the generator.

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    common::{
        eventually, mirror, patch,
        process::{Folder, Process},
        run::Run,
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
    let trace = watching(&mut command(&run, &folder, "trace --json --count 100000000"));
    [&capture, &trace].iter().for_each(|reader| reader.signal(Signal::STOP));
    let received = eventually("far more than the queues hold", || {
        assert_eq!(generate(&run, &folder, "--rate 100kpps --duration 500ms --size 1500")["reordered"], 0);
        run.show("ports")["a"]["rx_packets"].as_u64().filter(|&received| received > 40_000)
    });
    [&capture, &trace].iter().for_each(|reader| reader.signal(Signal::CONT));

    // Each stream has caught up once it has accounted for every packet, which only the file shows.
    let kept = eventually("the capture to catch up", || {
        let mut follower = penstock_packet::pcap::NgFollower::default();
        follower.follow(&folder.read("a.pcapng")).unwrap();
        (follower.packets() + follower.missed() == received).then(|| follower.packets())
    });
    assert!(kept > 0 && kept < received);
    capture.signal(Signal::TERM);
    assert!(capture.wait().success());
    assert!(capture.log().contains(&format!("{kept} captured, {} missed", received - kept)));

    trace.signal(Signal::TERM);
    let trace: Value = serde_json::from_str(&finished(trace)).unwrap();
    let (traced, missed) =
        (trace["packets"].as_array().unwrap().len() as u64, trace["missed"].as_u64().unwrap());
    assert!(traced > 0 && missed > 0 && traced + missed <= received, "{traced} and {missed} of {received}");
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
