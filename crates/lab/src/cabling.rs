use std::{fmt, str::FromStr};

/// What joins the generator to a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cabling {
    /// Shared memory.
    Memif,
    /// veth pairs, which a data plane reads through AF_PACKET.
    VethPacket,
    /// veth pairs, which a data plane reads through AF_XDP.
    VethXdp,
    /// The ports that a suite lists for the device.
    Own,
}

impl Cabling {
    /// Those that the lab lays itself, in order of preference.
    pub const LAID: &[Self] = &[Self::Memif, Self::VethPacket, Self::VethXdp];

    /// Whether it needs a network namespace.
    pub fn is_veth(self) -> bool {
        matches!(self, Self::VethPacket | Self::VethXdp)
    }
}

impl fmt::Display for Cabling {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(match self {
            Self::Memif => "memif",
            Self::VethPacket => "veth-packet",
            Self::VethXdp => "veth-xdp",
            Self::Own => "own",
        })
    }
}

impl FromStr for Cabling {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::LAID.iter().copied().find(|cabling| cabling.to_string() == text);
        found.ok_or("use memif, veth-packet or veth-xdp")
    }
}
