use penstock_packet::field;
use penstock_traffic::{BadRequest, Flows, Prebuilt, Traffic, Vary};

use super::{ExpectedDrop, PORTS, Setup, Workload, local_traffic};

const STATIONS_A_PORT: u32 = 3_125;
/// One frame in this many is for a station on its own side. With two ports, only filtering those
/// tells a bridge that learns from one that floods.
const LOCAL_GAP: usize = 64;

/// A learning bridge that has learned every station.
pub struct Bridge;

impl Workload for Bridge {
    fn name(&self) -> &'static str {
        "bridge"
    }

    fn summary(&self) -> String {
        format!("{STATIONS_A_PORT} learned MACs a port")
    }

    fn setup(&self) -> Setup {
        Setup { tables: format!("[bridges.lan]\nports = {PORTS:?}\n"), ..Setup::default() }
    }

    fn traffic(&self) -> Result<Traffic, BadRequest> {
        local_traffic(Flows { count: STATIONS_A_PORT, vary: Vary::Mac })
    }

    fn adjust(&self, frames: &mut Prebuilt) {
        let mut last_source = [0; 6];
        frames.edit(|index, frame| {
            if index % LOCAL_GAP == LOCAL_GAP - 1 {
                frame[..6].copy_from_slice(&last_source);
            }
            last_source = field(frame, 6);
        });
    }

    fn expected_drop(&self) -> Option<ExpectedDrop> {
        let local = STATIONS_A_PORT / LOCAL_GAP as u32;
        Some(ExpectedDrop { reason: "bridge-filtered", share: f64::from(local) / f64::from(STATIONS_A_PORT) })
    }

    fn forwarded(&self, _port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        // The stations of one side share the bytes that do not count up.
        (frame[..2] != frame[6..8]).then(|| frame.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::workloads::tests::frames_of;

    #[test]
    fn just_the_frames_for_a_station_on_the_same_side_are_filtered() {
        let (_, inputs) = frames_of(&Bridge);
        let stations: HashSet<_> = inputs.iter().map(|frame| &frame[6..12]).collect();
        let filtered = |frame: &&Vec<u8>| Bridge.forwarded(1, frame).is_none();
        assert_eq!((stations.len(), inputs.iter().filter(filtered).count()), (3_125, 48));
        assert!(inputs.iter().all(|frame| filtered(&frame) == stations.contains(&frame[..6])));
    }
}
