//! Which of Linux's interfaces stand for which ports, and so what its routes mean here.

use std::{io, sync::Arc};

use foldhash::HashMap;
use penstock_dataplane::{Hop, PortIndex, Settings, Target};
use penstock_ports::{
    DeviceSpec,
    kernel::{Interface, Kind},
};

use super::{Warnings, route::Way};

/// The TAP that gets the local traffic of `port`.
pub fn punt_tap(settings: &Settings, port: PortIndex) -> Option<&str> {
    match settings.ports[settings.ports[port].punt?].device()? {
        DeviceSpec::Kernel(spec) if spec.kind == Kind::Tap => Some(&spec.interface),
        _ => None,
    }
}

fn interface_of(settings: &Settings, port: PortIndex) -> Option<&str> {
    punt_tap(settings, port).or_else(|| match settings.ports[port].device()? {
        DeviceSpec::Kernel(spec) if spec.kind == Kind::Packet => Some(&spec.interface),
        DeviceSpec::Xdp(spec) => Some(&spec.interface),
        _ => None,
    })
}

pub struct Plan {
    pub settings: Arc<Settings>,
    /// The VRF and port of each interface, by its index.
    pub ports: HashMap<u32, (usize, PortIndex)>,
}

impl Plan {
    pub fn new(settings: Arc<Settings>) -> io::Result<Self> {
        let mut ports = HashMap::default();
        for (vrf, members) in settings.vrfs.iter().enumerate() {
            for &port in &members.ports {
                let found = interface_of(&settings, port).map(Interface::named).transpose()?.flatten();
                ports.extend(found.map(|found| (found.index, (vrf, port))));
            }
        }
        Ok(Self { settings, ports })
    }

    /// Each VRF that mirrors a table, and the table's number.
    pub fn tables(&self) -> impl Iterator<Item = (usize, u32)> {
        self.settings.vrfs.iter().enumerate().filter_map(|(index, vrf)| Some((index, vrf.linux_table?)))
    }

    /// What `way` comes to in `vrf`, without the legs that cannot be followed there.
    pub fn target(&self, vrf: usize, way: &Way, warnings: &mut Warnings) -> Option<Target> {
        let mut skip = |what: &str| {
            let name = &self.settings.vrfs[vrf].name;
            warnings.once(format!("VRF {name} skips Linux's routes {what}"));
            None
        };
        match way.kind {
            libc::RTN_BLACKHOLE => return Some(Target::Blackhole),
            libc::RTN_UNREACHABLE => return Some(Target::Unreachable),
            libc::RTN_PROHIBIT => return Some(Target::Prohibit),
            libc::RTN_UNICAST if way.legs.is_empty() => {
                skip("that name only a nexthop object\n  hint: set net.ipv4.nexthop_compat_mode to 1");
            }
            libc::RTN_UNICAST => {}
            _ => return None,
        }
        let hops = way.legs.iter().filter_map(|leg| match self.ports.get(&leg.interface) {
            _ if leg.encapsulates => skip("that encapsulate"),
            Some(&(home, port)) if home == vrf => {
                Some(Hop { port, gateway: leg.gateway, weight: leg.weight })
            }
            _ => skip("over interfaces that stand for none of its ports"),
        });
        let hops: Vec<_> = hops.take(Hop::MOST).collect();
        (!hops.is_empty()).then_some(Target::Hops(hops))
    }
}
