use std::error::Error;

use penstock_packet::ipv4;
use penstock_runtime::{Offload, Segment, SegmentKind};

use super::*;
use crate::{
    PatchSettings, PortKind, Settings,
    testing::{Rig, port},
};

/// Writes in each frame's last byte how many it has seen.
struct Numbering(u8);

impl Plugin for Numbering {
    const NAME: &str = "numbering";
    type Config = ();
    type Stage = Self;

    fn new((): (), setup: &Setup) -> Result<Self, Box<dyn Error>> {
        let last = setup.ports().last().unwrap();
        assert_eq!((last.id, last.mac, last.mtu), (setup.port("p1")?, [2, 0, 0, 0, 1, 1], 1500));
        Ok(Self(0))
    }

    fn points(&self) -> &[Point] {
        &[Point::PortInput]
    }

    fn stage(&self, _: &mut Worker) -> Result<Self, Box<dyn Error>> {
        Ok(Self(0))
    }
}

impl Stage for Numbering {
    fn process(&mut self, batch: &mut Batch) {
        batch.for_each(|mut frame| {
            self.0 += 1;
            assert!(frame.splice(0..frame.len(), &[0; 13]).is_err());
            *frame.bytes_mut().last_mut().unwrap() = self.0;
        });
    }
}

fn settings() -> Settings {
    let mut ports = vec![port(0, 1500, &[]), port(1, 1500, &[])];
    ports[0].kind = PortKind::Device("tap:unused".parse().unwrap());
    let plugin = Kind::of::<Numbering>().settle(Default::default(), Vec::new(), &ports, "".as_ref()).unwrap();
    let patches = vec![PatchSettings { name: "wire".into(), ports: [0, 1] }];
    Settings { ports, patches, plugins: vec![plugin], ..Settings::default() }
}

#[test]
fn a_stage_sees_a_large_segment_as_the_frames_of_a_wire() {
    let header = ipv4::Header::new([10, 0, 0, 1].into(), [10, 0, 0, 2].into(), 6).to_bytes(3020);
    let tcp = [0, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, 0x10, 0, 0, 0, 0, 0, 0];
    let frame = [&[2; 12][..], &[8, 0], &header, &tcp, &[0; 3000]].concat();
    let segment = Some(Segment { kind: SegmentKind::Tcp4, size: 1000, has_ecn: false });
    let mut rig = Rig::new(&settings());
    let output =
        rig.receive_offloaded(0, &frame, Offload { checksum_start: 34, checksum_offset: 16, segment });
    let ends = Vec::from_iter(output.iter().map(|(port, frame)| (*port, frame.len(), frame[1053])));
    assert_eq!(ends, [(1, 1054, 1), (1, 1054, 2), (1, 1054, 3)]);
    assert_eq!(rig.plugin_failure.message(), None);
}

#[test]
fn stages_last_until_a_configuration_is_read_again() {
    let first = settings();
    let mut rig = Rig::new(&first);
    let mut number_after = |settings: &Settings| {
        rig.apply(settings);
        rig.receive(1, &[0; 60])[0].1[59]
    };
    assert_eq!([&first, &first.clone(), &settings()].map(&mut number_after), [1, 2, 1]);
}

#[test]
fn a_name_is_taken_once() {
    assert_eq!(register(Kind::of::<Numbering>()), Ok(()));
    assert_eq!(register(Kind::of::<Numbering>()), Err("two plugins are called `numbering`".into()));
    assert_eq!(find("numbering").unwrap().keys, Some(&[][..]));
}
