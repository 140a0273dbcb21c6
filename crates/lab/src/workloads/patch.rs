use penstock_traffic::{BadRequest, Flows, Vary};

use super::{Case, Oracle, Scales, Shape, Workload, local_traffic};
use crate::job::{Job, JobKind};

/// Moves frames and reads none: the cost of the ports alone.
pub struct Patch;

impl Workload for Patch {
    fn name(&self) -> &'static str {
        "patch"
    }

    fn summary(&self) -> &'static str {
        "port to port"
    }

    fn kind(&self) -> JobKind {
        JobKind::Patch
    }

    fn scales(&self) -> Option<Scales> {
        None
    }

    fn case(&self, shape: &Shape) -> Result<Case, BadRequest> {
        let traffic = local_traffic(shape, Flows { count: 256, vary: Vary::Mac })?;
        Ok(Case { job: Job::Patch, traffic, oracle: Box::new(Self) })
    }
}

impl Oracle for Patch {
    fn forwarded(&self, _port: usize, frame: &[u8]) -> Option<Vec<u8>> {
        Some(frame.to_vec())
    }
}
