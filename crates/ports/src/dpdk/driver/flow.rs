//! Flow rules, matched by the device.

use std::{collections::HashSet, ffi::CStr, sync::Arc};

use penstock_packet::flow::{Action, Addresses, FlowRule, Masked};

use super::{
    ffi::{self, Fields, Rule},
    log,
    queue::Shared,
};
use crate::FlowOffload;

pub struct Flows(pub Arc<Shared>);

impl FlowOffload for Flows {
    fn replace(&mut self, rules: &[FlowRule]) -> Result<(), String> {
        let nic = self.0.nic();
        let port = nic.as_ref().ok_or("the device is closed")?.port;
        // SAFETY: the port is running, and the lock keeps other control functions out. A driver that
        // takes no rules fails, and has none.
        let clear = || log::quietly(|| _ = unsafe { ffi::shim_clear_rules(port) });
        let add = |(index, rule): (usize, Rule)| {
            // SAFETY: as above, and a reason is a string that lasts at least until the next call.
            let reason = unsafe { ffi::shim_add_rule(port, &rule).as_ref().map(|text| CStr::from_ptr(text)) };
            reason.map_or(Ok(()), |why| {
                Err(format!("the driver refuses rule {}: {}", index + 1, why.to_string_lossy()))
            })
        };
        clear();
        log::quoting(|| translate(rules).into_iter().try_for_each(add)).inspect_err(|_| clear())
    }
}

/// Each rule for each of its families, with its index. Many devices have only one priority, so rules
/// share one while their masks are the same: no packet can match two of those.
fn translate(rules: &[FlowRule]) -> Vec<(usize, Rule)> {
    let (mut translated, mut seen) = (Vec::new(), HashSet::new());
    // For each family, the last mask and its priority.
    let mut levels: [Option<(Fields, u32)>; 2] = [None; 2];
    for (index, rule) in rules.iter().enumerate() {
        let widen = |address: Masked<u32>| Masked::<u128>::new(address.value.into(), address.mask.into());
        let (families, addresses): (&[bool], _) = match rule.addresses {
            Addresses::Any => (&[false, true], Default::default()),
            Addresses::V4(addresses) => (&[false], addresses.map(widen)),
            Addresses::V6(addresses) => (&[true], addresses),
        };
        let value = Fields {
            addresses: addresses.map(|address| address.value.to_be_bytes()),
            ports: rule.ports.map(|port| port.value.to_be()),
            protocol: rule.protocol.unwrap_or(0),
        };
        let mask = Fields {
            addresses: addresses.map(|address| address.mask.to_be_bytes()),
            ports: rule.ports.map(|port| port.mask.to_be()),
            protocol: rule.protocol.map_or(0, |_| u8::MAX),
        };
        let (queue, drops) = match rule.action {
            Action::Queue(queue) => (queue, false),
            Action::Drop => (0, true),
        };
        for &is_ipv6 in families.iter().filter(|&&is_ipv6| seen.insert((is_ipv6, value, mask))) {
            let level = &mut levels[usize::from(is_ipv6)];
            let priority = level.map_or(0, |(last, priority)| priority + u32::from(last != mask));
            *level = Some((mask, priority));
            translated.push((index, Rule { value, mask, priority, queue, is_ipv6, drops }));
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_share_a_priority_only_if_they_cannot_overlap() {
        let rule = |addresses, port, mask| FlowRule {
            addresses,
            protocol: Some(17),
            ports: [Masked::default(), Masked::new(port, mask)],
            by_signature: false,
            action: Action::Drop,
        };
        let v4 = Addresses::V4(Default::default());
        let rules = [rule(v4, 53, !0), rule(v4, 54, !0), rule(v4, 53, !0), rule(Addresses::Any, 0, 0xff00)];
        let found: Vec<_> =
            translate(&rules).iter().map(|(index, rule)| (*index, rule.is_ipv6, rule.priority)).collect();
        assert_eq!(found, [(0, false, 0), (1, false, 0), (3, false, 1), (3, true, 0)]);
    }
}
