//! Collects one port's flow rules, from its list and its files.

use std::{collections::HashSet, path::Path, sync::Arc};

use penstock_dataplane::SteeringSettings;
use penstock_packet::flow::{Action, Addresses, FlowRule};

use super::syntax::read_rule;
use crate::config::{
    Fault, Mistake, Value, Warnings,
    text_file::{TextFile, content},
};

/// With more than this, a packet takes about a thousand cycles.
const MANY_MASKS: usize = 100;

pub struct RuleList {
    rules: Vec<FlowRule>,
    queues: usize,
    /// What there is a queue for.
    queues_are: &'static str,
    /// The first few that differ.
    masks: HashSet<([u128; 2], [u16; 2], bool)>,
}

impl RuleList {
    pub fn new(queues: usize, queues_are: &'static str) -> Self {
        Self { rules: Vec::new(), queues, queues_are, masks: HashSet::new() }
    }

    pub fn read_item(&mut self, item: Value, warnings: &mut Warnings) -> Result<(), Mistake> {
        let mut lines = item.text("queue 1 udp from any to any port 53")?.lines();
        lines.try_for_each(|line| self.read_line(line.as_bytes(), &|fault| item.place(fault), warnings))
    }

    /// `name` is where the configuration names the file.
    pub fn read_file(&mut self, path: &Path, name: Value, warnings: &mut Warnings) -> Result<(), Mistake> {
        let (mut file, mut line) = (TextFile::open(path, name, "rules")?, Vec::new());
        let rules_before = self.rules.len();
        while let Some(number) = file.read_line(&mut line)? {
            self.read_line(&line, &|fault| fault.at(path, number), warnings)?;
        }
        if self.rules.len() == rules_before {
            warnings.add(|| file.holds_nothing());
        }
        Ok(())
    }

    fn read_line(
        &mut self,
        line: &[u8],
        place: &dyn Fn(Fault) -> Mistake,
        warnings: &mut Warnings,
    ) -> Result<(), Mistake> {
        let text = content(line).map_err(place)?;
        if text.is_empty() {
            return Ok(());
        }
        let rule = read_rule(text).and_then(|rule| self.check(rule)).map_err(place)?;
        if self.masks.len() <= MANY_MASKS && self.masks.insert(masks(&rule)) && self.masks.len() > MANY_MASKS
        {
            let message =
                format!("the rules have over {MANY_MASKS} different masks, and software looks up each");
            warnings.add(|| place(Fault::new(message, "use fewer prefix lengths and port ranges")));
        }
        self.rules.push(rule);
        Ok(())
    }

    fn check(&self, rule: FlowRule) -> Result<FlowRule, Fault> {
        match rule.action {
            Action::Queue(queue) if usize::from(queue) >= self.queues => {
                let hint =
                    format!("the last is {}: from 0, there is one for {}", self.queues - 1, self.queues_are);
                Err(Fault::new(format!("there is no queue {queue}"), hint))
            }
            _ if self.rules.len() == SteeringSettings::MOST_RULES => Err(Fault::new(
                "there are too many flow rules",
                format!("keep to {} on a port", self.rules.len()),
            )),
            _ => Ok(rule),
        }
    }

    pub fn finish(self) -> Arc<[FlowRule]> {
        self.rules.into()
    }
}

fn masks(rule: &FlowRule) -> ([u128; 2], [u16; 2], bool) {
    let addresses = match rule.addresses {
        Addresses::Any => [0; 2],
        Addresses::V4(ends) => ends.map(|end| end.mask.into()),
        Addresses::V6(ends) => ends.map(|end| end.mask),
    };
    (addresses, rule.ports.map(|port| port.mask), rule.protocol.is_some())
}
