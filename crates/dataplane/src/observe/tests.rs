use std::{fs, path::Path, time::Duration};

use penstock_runtime::{DropReason, Packet};

use super::*;
use crate::{
    BridgeSettings,
    stage::{Edge, Scope, Stage},
    testing::{Rig, port},
};

const ALL: Trace = Trace { only_dropped: false, is_patient: false };

fn bridge() -> Rig {
    let bridge = BridgeSettings {
        name: "b".into(),
        ports: vec![0, 1, 2],
        max_macs: 99,
        ageing: Duration::from_secs(300),
    };
    let ports = (0..3).map(|index| port(index, 1500, &[])).collect();
    Rig::new(&Settings { ports, bridges: vec![bridge], ..Settings::default() })
}

fn frame(to: u8, from: u8, mark: u8) -> Vec<u8> {
    [&[2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 0x88, 0xb5][..], &[mark; 46]].concat()
}

fn interest(filter: &str) -> Interest {
    Interest { filter: filter.parse().unwrap(), ..Interest::default() }
}

fn watch<T>(rig: &mut Rig, taps: &mut Taps, (tap, watch): (Tap, Watch<T>)) -> Watch<T> {
    taps.add(tap, &rig.features.settings).unwrap();
    rig.graph.observer = taps.observer(&rig.features.settings);
    watch
}

fn taken<T>(watch: &mut Watch<T>) -> Vec<T> {
    std::iter::from_fn(|| watch.take().filter(|some| !some.is_empty())).flatten().collect()
}

#[test]
fn watching_changes_neither_what_leaves_nor_its_order() {
    let (mut plain, mut watched, mut taps) = (bridge(), bridge(), Taps::default());
    let filters = ["ether[14] < 30", "ether[14] & 7 = 0"];
    let mut traces = filters.map(|filter| watch(&mut watched, &mut taps, Tap::trace(interest(filter), ALL)));
    let outwards = Capture { direction: Some(Direction::Out), snap: 100 };
    let mut capture = watch(&mut watched, &mut taps, Tap::capture(interest(""), outwards));
    let (mut random, mut marks, mut sent) = (fastrand::Rng::with_seed(1), Vec::new(), Vec::new());
    for round in 0..30 {
        let (port, len) = (round % 3, random.usize(1..=256));
        let frames: Vec<_> = (0..len).map(|_| frame(random.u8(..5), port as u8, random.u8(..))).collect();
        let output = watched.receive_all(port, &frames);
        assert!(output == plain.receive_all(port, &frames));
        assert_eq!(watched.drops(), plain.drops());
        marks.extend(frames.iter().map(|frame| frame[14]));
        sent.extend(output.into_iter().map(|(port, frame)| (format!("p{port}"), frame)));
    }
    let wanted =
        [marks.iter().filter(|&&mark| mark < 30).count(), marks.iter().filter(|&mark| mark & 7 == 0).count()];
    assert_eq!(traces.each_mut().map(|trace| taken(trace).len()), wanted);
    let mut captured = Vec::new();
    for frames in taken(&mut capture) {
        captured.extend(frames.records().map(|record| (frames.port.to_string(), record.frame.to_vec())));
    }
    [&mut captured, &mut sent].into_iter().for_each(|all| all.sort_by_key(|(port, _)| port.clone()));
    assert!(captured == sent);

    drop((traces, capture));
    watched.receive(0, &frame(1, 0, 0));
    assert!(watched.graph.observer.is_none());
}

#[test]
fn a_bridge_tells_of_its_copies_and_of_what_it_knows() {
    let mut rig = bridge();
    let mut trace = watch(&mut rig, &mut Taps::default(), Tap::trace(interest(""), ALL));
    rig.receive_all(0, &[frame(9, 1, 0), frame(1, 2, 0)]);
    let [flooded, filtered] = <[_; 2]>::try_from(taken(&mut trace)).unwrap().map(|journey| journey.way);
    let sent = |to: &str| Fate::Sent { to: to.into() };
    assert_eq!(flooded.steps[0].notes, ["02:00:00:00:00:09 is unknown"]);
    assert_eq!([&flooded.fate, &flooded.steps[0].made[0].fate], [&sent("p1"), &sent("p2")]);
    assert_eq!(filtered.steps[0].notes, ["02:00:00:00:00:01 is on p0"]);
    assert_eq!(filtered.fate, Fate::dropped("bridge-filtered"));
}

#[test]
fn a_stage_that_knows_nothing_of_tracing_is_traced() {
    struct Fussy;
    impl Stage for Fussy {
        fn process(&mut self, packets: &mut [Packet], edges: &mut [Edge], scope: &mut Scope) {
            for (packet, edge) in packets.iter_mut().zip(edges) {
                packet.head_mut()[20] = 99;
                *edge = if packet.head()[14] == 0 { scope.drop(DropReason("zero")) } else { Edge::port(2) };
            }
        }
    }
    let mut rig = bridge();
    let edge = rig.graph.add_stage("fussy".into(), Fussy);
    rig.graph.connect(0, edge);
    let mut trace = watch(&mut rig, &mut Taps::default(), Tap::trace(interest(""), ALL));
    rig.receive_all(0, &[frame(1, 2, 0), frame(1, 2, 1)]);
    let journeys = taken(&mut trace);
    assert!(matches!(&journeys[0].way.fate, Fate::Dropped { drop, .. } if drop == "zero"));
    let step = Step { stage: "fussy".into(), notes: vec!["bytes from offset 20".into()], made: Vec::new() };
    assert_eq!(journeys[1].way.steps, [step]);
}

#[test]
fn packets_beyond_a_workers_allowance_are_counted_as_missed() {
    let mut rig = bridge();
    let mut trace = watch(&mut rig, &mut Taps::default(), Tap::trace(interest(""), ALL));
    for _ in 0..40 {
        assert_eq!(rig.receive_all(0, &vec![frame(9, 1, 0); 250]).len(), 500);
    }
    let traced = taken(&mut trace).len() as u64;
    assert!((1000..5000).contains(&traced), "{traced}");
    assert_eq!(trace.missed()[0], ("p0".into(), 10_000 - traced));
    rig.wait(Duration::from_millis(1));
    rig.receive(0, &frame(9, 1, 0));
    assert_eq!(taken(&mut trace).len(), 1);
}

fn drops_named_in(path: &Path) -> Vec<String> {
    if path.is_dir() {
        return fs::read_dir(path)
            .unwrap()
            .flat_map(|entry| drops_named_in(&entry.unwrap().path()))
            .collect();
    }
    let text = if path.ends_with("tests.rs") { String::new() } else { fs::read_to_string(path).unwrap() };
    text.split("= DropReason(\"").skip(1).map(|rest| rest.split('"').next().unwrap().into()).collect()
}

#[test]
fn every_drop_that_a_trace_can_meet_has_a_sentence() {
    const NEVER_TRACED: [&str; 4] = ["handoff-removed", "runt-frame", "shutdown", "no-source-address"];
    let drops = drops_named_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    assert!(drops.len() > 30);
    for drop in drops.iter().filter(|drop| !NEVER_TRACED.contains(&drop.as_str())) {
        assert_ne!(causes::of(drop), causes::of(""), "add `{drop}` to observe/causes.rs");
    }
}
