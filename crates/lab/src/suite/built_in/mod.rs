use super::{Known, Suite};

impl Suite {
    /// The name and summary of each suite that is compiled in.
    pub const BUILT_IN: &[(&str, &str)] = &[
        ("quick", "Throughput and latency of each workload, in short trials"),
        ("baseline", "penstock beside testpmd, l3fwd, Open vSwitch and VPP"),
        ("rfc2544", "RFC 2544's four tests at full length, which takes hours"),
        ("scale", "How throughput follows table size, frame size, workers and ports"),
        ("isolation", "What a noisy neighbour costs, with and without isolated cores"),
        ("stateful", "Connections a second and throughput through NAT, up to 16M sessions"),
        ("three-node", "Routing, VXLAN and IPsec through two devices back to back"),
        ("reconfiguration", "How long forwarding stands still while routes, rules or tunnels are added"),
        ("density", "Chains and pipelines of network functions, in containers and virtual machines"),
        ("host-stack", "Linux's TCP, UDP and HTTP through penstock, and through Linux's own router"),
    ];

    /// None if there is no such suite, or it uses a name that is not `known`.
    pub fn built_in(name: &str, known: &Known) -> Option<Self> {
        let text = match name {
            "quick" => include_str!("quick.toml"),
            "baseline" => include_str!("baseline.toml"),
            "rfc2544" => include_str!("rfc2544.toml"),
            "scale" => include_str!("scale.toml"),
            "isolation" => include_str!("isolation.toml"),
            "stateful" => include_str!("stateful.toml"),
            "three-node" => include_str!("three-node.toml"),
            "reconfiguration" => include_str!("reconfiguration.toml"),
            "density" => include_str!("density.toml"),
            "host-stack" => include_str!("host-stack.toml"),
            _ => return None,
        };
        Self::parse(text, known).ok()
    }
}
