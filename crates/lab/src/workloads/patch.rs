use penstock_traffic::{BadRequest, Flows, Traffic, Vary};

use super::{PORTS, Setup, Workload, local_traffic};

/// Moves frames and reads none: the cost of the ports alone.
pub struct Patch;

impl Workload for Patch {
    fn name(&self) -> &'static str {
        "patch"
    }

    fn summary(&self) -> String {
        "port to port".into()
    }

    fn setup(&self) -> Setup {
        Setup { tables: format!("[patches.wire]\nports = {PORTS:?}\n"), ..Setup::default() }
    }

    fn traffic(&self) -> Result<Traffic, BadRequest> {
        local_traffic(Flows { count: 256, vary: Vary::Mac })
    }

    fn forwarded(&self, _port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        Some(frame.to_vec())
    }
}
