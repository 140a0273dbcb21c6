//! What holds for every workload.

use super::*;

pub(super) fn load(workload: &dyn Workload, scale: u32) -> Loaded {
    Loaded::new(workload, &Shape { ports: 2, scale, sizes: SizeSpec::Least }, Arrangement::Alone).unwrap()
}

impl Loaded {
    /// The frames that should come out of `port`, as they go in.
    pub(super) fn inputs_for(&self, port: usize) -> Vec<Vec<u8>> {
        (0..).map_while(|place| self.frames.frame(port ^ 1, place)).collect()
    }

    pub(super) fn right(&self, port: usize, place: usize) -> Vec<u8> {
        self.case.oracle.forwarded(port, &self.frames.frame(port ^ 1, place).unwrap()).unwrap()
    }

    /// The first fault in `frames`, which one device sent in turn.
    pub(super) fn fault_in(&self, port: usize, frames: &[impl AsRef<[u8]>]) -> Option<String> {
        let mut seen = Seen::default();
        frames.iter().find_map(|frame| self.check(port, frame.as_ref(), &mut seen, <[u8]>::eq).err())
    }

    #[track_caller]
    pub(super) fn refuses(&self, port: usize, frames: &[impl AsRef<[u8]>], reason: &str) {
        let fault = self.fault_in(port, frames);
        assert!(fault.as_ref().is_some_and(|fault| fault.contains(reason)), "{fault:?}");
    }
}

/// Each workload at `scale`, with each port that frames come out of.
fn each_way(scale: u32, test: impl Fn(&'static str, &Loaded, usize)) {
    for &workload in WORKLOADS {
        let loaded = load(workload, scale);
        let ports = Vec::from_iter((0..2).filter(|port| loaded.case.traffic.flows(port ^ 1) > 0));
        assert_eq!(ports.len() == 1, workload.is_one_way(), "{}", workload.name());
        ports.into_iter().for_each(|port| test(workload.name(), &loaded, port));
    }
}

#[test]
fn any_change_to_a_right_frame_fails_the_check_unless_the_device_may_choose() {
    each_way(100, |name, loaded, port| {
        let (passes, right) =
            (|port, frame: &[u8]| loaded.fault_in(port, &[frame]).is_none(), loaded.right(port, 5));
        assert_eq!(loaded.fault_in(port, &[&right]), None, "{name}");
        assert!(!passes(port ^ 1, &right) && !passes(port, &[&right[..], &[0]].concat()), "{name}");
        let free: &[usize] = match (name, port) {
            ("vxlan" | "geneve" | "gtpu", 1) => &[34, 35],
            ("srv6", 1) => &[15, 16, 17, 21],
            _ => &[],
        };
        for at in 0..right.len() {
            let mut changed = right.clone();
            changed[at] ^= 1;
            assert!(
                passes(port, &changed) == free.contains(&at) && !passes(port, &right[..at]),
                "{name} at {at}"
            );
        }
    });
}

#[test]
fn the_expected_drops_are_the_frames_that_are_not_forwarded() {
    for scale in [2, 300] {
        each_way(scale, |name, loaded, port| {
            let inputs = loaded.inputs_for(port);
            let dropped = inputs.iter().filter(|frame| loaded.case.oracle.forwarded(port, frame).is_none());
            let share = loaded.expected_drop.map_or(0.0, |drop| drop.share);
            assert_eq!(dropped.count() as f64 / inputs.len() as f64, share, "{name}");
        });
    }
}

#[test]
fn a_plain_wire_passes_only_for_a_patch() {
    each_way(1000, |name, loaded, port| {
        assert_eq!(loaded.fault_in(port, &loaded.inputs_for(port)).is_none(), name == "patch", "{name}");
    });
}

#[test]
fn a_plain_router_passes_for_no_function() {
    each_way(100, |name, loaded, port| {
        let is_tagged = loaded.frames.frame(port ^ 1, 0).is_some_and(|frame| frame[12] == 0x81);
        if loaded.case.job.function().is_some() && !is_tagged {
            let routed = loaded.inputs_for(port).into_iter().map(|frame| functions::routed(port, &frame));
            assert!(loaded.fault_in(port, &Vec::from_iter(routed)).is_some(), "{name}");
        }
    });
}

#[test]
fn a_table_has_as_many_entries_as_its_scale_and_frames_are_as_long_as_planned() {
    for &workload in WORKLOADS {
        for (ports, scale) in [(2, 2), (16, 16), (6, 1001)] {
            let loaded =
                Loaded::new(workload, &Shape { ports, scale, sizes: SizeSpec::Imix }, Arrangement::Alone)
                    .unwrap();
            let entries = if workload.scales().is_some() { scale as usize } else { 0 };
            // The scale of the others counts sessions or streams, which a router keeps no table of.
            if workload.genre() == Genre::Frames || loaded.case.job.function().is_some() {
                assert_eq!(loaded.case.job.entries(), entries, "{}", workload.name());
            }
            let mut lengths = Vec::new();
            for (port, place) in (0..ports).flat_map(|port| (0..12).map(move |place| (port, place))) {
                let Some(sent) = loaded.frames.frame(port ^ 1, place) else { continue };
                let right = loaded.right(port, place);
                assert_eq!(loaded.fault_in(port, &[&right]), None, "{}", workload.name());
                lengths.extend([sent.len(), right.len()]);
            }
            assert_eq!(lengths.into_iter().max(), Some(workload.wrapped_len(1514)), "{}", workload.name());
        }
    }
}
