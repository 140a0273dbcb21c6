use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// What a transaction is, and what is counted of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// A request and its reply. Replies are counted.
    UdpCps,
    /// A connection that opens and closes, in 7 packets. Those that open are counted.
    TcpCps,
    /// 5 packets each way. Packets are counted.
    UdpTput,
    /// A connection with 5 requests and replies, in 16 packets. Packets are counted.
    TcpTput,
}

#[allow(missing_docs)]
impl Kind {
    pub const ALL: [Self; 4] = [Self::UdpCps, Self::TcpCps, Self::UdpTput, Self::TcpTput];

    pub fn name(self) -> &'static str {
        ["udp-cps", "tcp-cps", "udp-tput", "tcp-tput"][self as usize]
    }

    pub fn is_tcp(self) -> bool {
        matches!(self, Self::TcpCps | Self::TcpTput)
    }

    /// Whether it counts transactions, and not packets.
    pub fn is_cps(self) -> bool {
        matches!(self, Self::UdpCps | Self::TcpCps)
    }

    /// The requests in a transaction.
    pub fn rounds(self) -> u8 {
        [1, 0, 5, 5][self as usize]
    }

    /// The packets in a transaction, both ways.
    pub fn packets(self) -> u64 {
        [2, 7, 10, 16][self as usize]
    }

    /// The size of its data frames, unless another is asked for.
    pub fn usual_size(self) -> usize {
        if self.is_cps() { 64 } else { 100 }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name() == text);
        kind.ok_or("use udp-cps, tcp-cps, udp-tput or tcp-tput")
    }
}
