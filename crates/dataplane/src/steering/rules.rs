//! A port's flow rules, in a table or in its driver.

use std::{io, sync::Arc};

use penstock_packet::flow::{Action, FlowRule};
use penstock_ports::FlowOffload;
use penstock_tables::rules::RuleTable;

use crate::{PortSettings, Settings};

/// One port's rules, ready for software.
pub struct Rules {
    list: Arc<[FlowRule]>,
    pub(super) table: RuleTable,
    /// By rule. The list is too wide to stay in a cache.
    pub(super) actions: Vec<Action>,
}

impl Rules {
    /// Those of each port that has any. They are built even if a driver then takes them, as whether
    /// it does is known only once nothing may fail. Any `before` that are the same are shared.
    pub fn of_ports(settings: &Settings, before: &[Option<Arc<Self>>]) -> io::Result<Vec<Option<Arc<Self>>>> {
        let of_port = |port: &PortSettings| {
            let list = &port.steering.flow_rules;
            if list.is_empty() {
                return Ok(None);
            } else if let Some(same) = before.iter().flatten().find(|rules| rules.list == *list) {
                return Ok(Some(Arc::clone(same)));
            }
            let (table, actions) = (RuleTable::new(list)?, list.iter().map(|rule| rule.action).collect());
            Ok(Some(Arc::new(Self { list: Arc::clone(list), table, actions })))
        };
        settings.ports.iter().map(of_port).collect()
    }
}

/// What an open device's driver has been asked to match.
pub struct Driver {
    offload: Option<Box<dyn FlowOffload>>,
    offered: Arc<[FlowRule]>,
    answer: Result<(), String>,
}

impl Driver {
    pub fn new(offload: Option<Box<dyn FlowOffload>>) -> Self {
        Self { offload, offered: Arc::default(), answer: Ok(()) }
    }

    /// Has the driver match `rules`, or else none; the error says why not. Rules that it has or has
    /// refused are not offered again, which would disturb their packets.
    pub(super) fn offer(&mut self, rules: &Arc<[FlowRule]>, queues_are_workers: bool) -> Result<(), String> {
        let Some(offload) = &mut self.offload else { return Err("the device takes none".into()) };
        let suits = !queues_are_workers || rules.iter().all(|rule| rule.action == Action::Drop);
        let wanted = if suits { Arc::clone(rules) } else { Arc::default() };
        if wanted != self.offered {
            self.answer = offload.replace(&wanted);
        }
        self.offered = wanted;
        if suits { self.answer.clone() } else { Err("their queues are workers, not the device's".into()) }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use penstock_packet::flow::Addresses;

    use super::*;

    /// Has room for two rules, and tells how many it is offered.
    struct Nic(mpsc::Sender<usize>);

    impl FlowOffload for Nic {
        fn replace(&mut self, rules: &[FlowRule]) -> Result<(), String> {
            self.0.send(rules.len()).unwrap();
            if rules.len() <= 2 { Ok(()) } else { Err("no room".into()) }
        }
    }

    #[test]
    fn a_driver_is_offered_each_list_that_suits_it_once() {
        let (sender, offers) = mpsc::channel();
        let mut driver = Driver::new(Some(Box::new(Nic(sender))));
        for (action, count, queues_are_workers, is_taken, offered) in [
            (Action::Queue(1), 2, false, true, Some(2)),
            (Action::Queue(1), 2, false, true, None),
            (Action::Queue(1), 2, true, false, Some(0)),
            (Action::Drop, 2, true, true, Some(2)),
            (Action::Drop, 3, true, false, Some(3)),
            (Action::Drop, 3, true, false, None),
            (Action::Drop, 0, false, true, Some(0)),
        ] {
            let (addresses, ports) = (Addresses::Any, Default::default());
            let rules =
                vec![FlowRule { addresses, protocol: None, ports, by_signature: false, action }; count];
            assert_eq!(driver.offer(&rules.into(), queues_are_workers).is_ok(), is_taken);
            assert_eq!(offers.try_recv().ok(), offered);
        }
    }
}
