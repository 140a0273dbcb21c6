//! Which worker polls each queue.

use penstock_ports::DeviceSpec;

use crate::{PortIndex, Settings};

/// A worker that may poll queues.
#[derive(Clone, Copy)]
pub struct Poller {
    pub worker: usize,
    pub node: Option<usize>,
}

/// A device's queues.
pub struct Queues {
    pub count: usize,
    pub node: Option<usize>,
    /// Whether the device chooses among them by a symmetric hash.
    pub has_rss: bool,
    /// The worker of each, or empty if they have none yet.
    pub workers: Vec<usize>,
}

impl Queues {
    /// Those of `port`, whose device is `spec`, with no workers.
    pub fn of(settings: &Settings, port: PortIndex, spec: &DeviceSpec) -> Self {
        let steering = &settings.ports[port].steering;
        let has_rss = steering.rss && !steering.spreads_in_software(spec, &settings.model);
        Self { count: spec.queues(), node: spec.numa_node(), has_rss, workers: Vec::new() }
    }
}

/// Gives workers to the `devices` that have none. There must be a poller.
///
/// A device's queues go to the pollers on its node, or to all if there are none. Devices with RSS
/// are placed alike where they can be, so that the two directions of a flow meet.
pub fn spread(devices: &mut [Queues], pollers: &[Poller]) {
    let mut loads = vec![0; pollers.iter().map(|poller| poller.worker + 1).max().unwrap_or(0)];
    devices.iter().flat_map(|device| &device.workers).for_each(|&worker| loads[worker] += 1);
    for index in 0..devices.len() {
        let device = &devices[index];
        if !device.workers.is_empty() {
            continue;
        }
        let is_near = |poller: &&Poller| poller.node == device.node;
        let has_near = device.node.is_some() && pollers.iter().any(|poller| is_near(&poller));
        let candidates = pollers.iter().filter(|poller| !has_near || is_near(poller));
        let candidates: Vec<_> = candidates.map(|poller| poller.worker).collect();
        let is_twin = |other: &&Queues| {
            other.has_rss
                && other.workers.len() == device.count
                && other.workers.iter().all(|worker| candidates.contains(worker))
        };
        let twin = device.has_rss.then(|| devices.iter().find(is_twin)).flatten();
        let workers =
            twin.map_or_else(|| deal(device.count, &candidates, &loads), |twin| twin.workers.clone());
        workers.iter().for_each(|&worker| loads[worker] += 1);
        devices[index].workers = workers;
    }
}

/// Whole rounds in the workers' order, so that queue N is on worker N as with RSS in software. Then
/// what is left, to the least loaded.
fn deal(queues: usize, candidates: &[usize], loads: &[usize]) -> Vec<usize> {
    let mut least_loaded = candidates.to_vec();
    least_loaded.sort_by_key(|&worker| loads[worker]);
    least_loaded.truncate(queues % candidates.len());
    [candidates.repeat(queues / candidates.len()), least_loaded].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(count: usize, node: impl Into<Option<usize>>) -> Queues {
        Queues { count, node: node.into(), has_rss: false, workers: Vec::new() }
    }

    fn with_rss(count: usize, node: usize) -> Queues {
        Queues { has_rss: true, ..device(count, node) }
    }

    /// Each device's workers as digits, given a digit for each worker's node, or `-` if it does not poll.
    fn placed<const N: usize>(nodes: &str, mut devices: [Queues; N]) -> [String; N] {
        let poller =
            |(worker, node): (_, char)| Some(Poller { worker, node: Some(node.to_digit(10)? as usize) });
        spread(&mut devices, &Vec::from_iter(nodes.chars().enumerate().filter_map(poller)));
        devices.map(|device| device.workers.iter().map(usize::to_string).collect())
    }

    #[test]
    fn the_least_loaded_come_first() {
        assert_eq!(placed("000", [1, 1, 2, 4].map(|count| device(count, None))), ["0", "1", "20", "0121"]);
    }

    #[test]
    fn queues_stay_on_their_devices_node_if_it_has_workers() {
        assert_eq!(placed("0101", [device(3, 1), device(1, 1), device(2, 0)]), ["131", "3", "02"]);
        assert_eq!(placed("0101", [device(2, 0), device(1, 7), device(1, None)]), ["02", "1", "3"]);
    }

    #[test]
    fn only_pollers_get_queues() {
        assert_eq!(placed("-0-1", [device(2, 1), device(3, None)]), ["33", "131"]);
    }

    #[test]
    fn placed_queues_stay_and_count() {
        let placed_already = Queues { workers: vec![0, 0], ..device(2, 1) };
        assert_eq!(placed("001", [device(1, 0), placed_already]), ["1", "00"]);
    }

    #[test]
    fn devices_with_rss_on_one_node_are_placed_alike() {
        let devices = [device(1, 0), with_rss(2, 0), with_rss(2, 0), with_rss(2, 1), with_rss(3, 0)];
        assert_eq!(placed("00011", devices), ["0", "12", "12", "34", "012"]);
    }
}
