use penstock_packet::ethernet::FCS_LEN;
use penstock_stateful::Scenario;
use penstock_traffic::{BadRequest, Prebuilt};

use super::{
    Arrangement, Case, ExpectedDrop, Genre, Network, Seen, Shape, Workload, conversations, difference,
};

/// A case with the frames that it is flooded with.
pub(crate) struct Loaded {
    pub case: Case,
    pub frames: Prebuilt,
    pub expected_drop: Option<ExpectedDrop>,
    /// None if the device is alone.
    pub network: Option<Network>,
    /// What is measured in place of the frames, if anything.
    pub scenario: Option<Scenario>,
}

/// The case of `workload`, and the data planes beside the device.
pub(crate) fn cast(
    workload: &dyn Workload,
    shape: &Shape,
    arrangement: Arrangement,
) -> Result<(Case, Option<Network>), BadRequest> {
    match arrangement {
        Arrangement::Alone => workload.case(shape).map(|case| (case, None)),
        _ => workload.network(shape, arrangement).map(|(case, network)| (case, Some(network))),
    }
}

/// The transactions of `workload`, if it has any, with data frames of `size`.
pub(super) fn scenario(workload: &dyn Workload, shape: &Shape, size: usize) -> Option<Scenario> {
    let Genre::Transactions(kind) = workload.genre() else { return None };
    Some(conversations::scenario(kind, shape.scale, size))
}

impl Loaded {
    pub fn new(workload: &dyn Workload, shape: &Shape, arrangement: Arrangement) -> Result<Self, BadRequest> {
        let (case, network) = cast(workload, shape, arrangement)?;
        let mut frames = Prebuilt::repeatable(&case.traffic)?;
        let expected_drop = case.oracle.plant_drops(&mut frames);
        let scenario = scenario(workload, shape, case.traffic.sizes().longest() + FCS_LEN);
        Ok(Self { case, frames, expected_drop, network, scenario })
    }

    /// Whether `frame` is a right thing to see leaving `port` after what was `seen`, as `is_right`
    /// compares the frame wanted with it. An error shows it.
    pub fn check(
        &self,
        port: usize,
        frame: &[u8],
        seen: &mut Seen,
        is_right: impl Fn(&[u8], &[u8]) -> bool,
    ) -> Result<(), String> {
        let oracle = &self.case.oracle;
        let mut judge = || {
            let got = oracle.deciphered(port, frame.to_vec())?;
            let sent = self.frames.original(port, &got).ok_or("it was not sent to that port's partner")?;
            let wanted = oracle.forwarded(port, &sent).ok_or("it should have been filtered")?;
            let mut wanted = oracle.deciphered(port, wanted)?;
            if wanted.len() == got.len() {
                oracle.adopt(port, &mut wanted, &got, seen)?;
            }
            if is_right(&wanted, &got) { Ok(()) } else { Err(difference::describe(&wanted, &got)) }
        };
        judge().map_err(|fault| format!("wrong frame from port {port}: {fault} ({})", difference::hex(frame)))
    }
}
