use std::sync::Arc;

use penstock_host::CpuList;
use penstock_packet::flow::FlowRule;
use penstock_ports::DeviceSpec;

/// How workers share the work on a packet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Model {
    /// Each polls queues and runs the graph.
    #[default]
    RunToCompletion,
    /// Some poll the queues, and the others run the graph.
    Pipeline {
        /// The CPUs of those that poll: some of the workers', but not all.
        io_workers: CpuList,
    },
}

/// How a device's packets find their worker.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SteeringSettings {
    /// Whether flows are spread over the workers.
    pub rss: bool,
    /// The first that matches decides.
    pub flow_rules: Arc<[FlowRule]>,
}

impl SteeringSettings {
    /// The most rules on one port.
    pub const MOST_RULES: usize = 1 << 20;
    /// The most ports that [may hand packets over](Self::may_hand_over), times the workers. Each
    /// pair is a stage, and stages have 16-bit numbers.
    pub const MOST_RINGS: usize = 1 << 13;

    /// Whether software spreads the flows. A rule's queue is then one of the workers that run the
    /// graph, and otherwise one of the device's queues.
    pub fn spreads_in_software(&self, device: &DeviceSpec, model: &Model) -> bool {
        *model != Model::RunToCompletion || (self.rss && !(device.spreads_flows() && device.queues() > 1))
    }

    /// Whether packets may leave the worker that received them.
    pub fn may_hand_over(&self, device: &DeviceSpec, model: &Model) -> bool {
        self.spreads_in_software(device, model) || (!self.flow_rules.is_empty() && device.queues() > 1)
    }
}

impl Model {
    /// Which of the workers on `cpus` poll queues, and which run the graph. A lone one, as a
    /// recording has, does both.
    pub(crate) fn roles(&self, cpus: &[usize]) -> (Vec<usize>, Vec<usize>) {
        match self {
            Self::Pipeline { io_workers } if cpus.len() > 1 => {
                (0..cpus.len()).partition(|&worker| io_workers.contains(cpus[worker]))
            }
            _ => ((0..cpus.len()).collect(), (0..cpus.len()).collect()),
        }
    }
}
