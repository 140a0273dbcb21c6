//! The link between the two ends of qperf, each in a network namespace of its own.

use std::io;

use crate::devices::{Namespace, run_script};

/// Of the client, and of the server. They are from RFC 2544's range.
pub fn addresses(instance: usize) -> [String; 2] {
    [1, 2].map(|end| format!("198.18.{instance}.{end}"))
}

pub struct Wire {
    /// The client's, and the server's.
    pub ends: [Namespace; 2],
    pub instance: usize,
}

impl Wire {
    /// A veth pair that carries messages of `bytes` whole, or else a way on to each of two `interfaces`.
    pub fn lay(instance: usize, bytes: u32, interfaces: Option<&[String]>) -> Result<Self, String> {
        let lay = || {
            let ends = [Namespace::new()?, Namespace::new()?];
            let [client, server] = [ends[0].path()?, ends[1].path()?];
            match interfaces {
                None => {
                    let mtu = (bytes + 52).max(1500);
                    let pair = format!(
                        "ip link add wire mtu {mtu} type veth peer name wire mtu {mtu} netns {server}"
                    );
                    ends[0].enter(|| run_script(&pair))??;
                }
                // An ipvlan leaves the interface as it is, and uses its MAC, as a virtual function must.
                Some(interfaces) => {
                    interfaces.iter().zip([client, server]).try_for_each(|(interface, end)| {
                        let interface = interface.replace('\'', r"'\''");
                        run_script(&format!(
                            "ip link add link '{interface}' name wire netns {end} type ipvlan mode l2"
                        ))
                    })?
                }
            }
            for (end, address) in ends.iter().zip(addresses(instance)) {
                end.enter(|| {
                    run_script(&format!("ip address add {address}/24 dev wire; ip link set wire up"))
                })??;
            }
            Ok(Self { ends, instance })
        };
        lay().map_err(|error: io::Error| format!("cannot join the two ends: {error}"))
    }
}
