use std::{fmt, net::Ipv4Addr, str::FromStr};

use penstock_packet::{Mac, ethernet, udp};
use penstock_ports::PortError;
use serde::{Deserialize, Serialize};

use crate::frame::{AFTER_IP, TCP_LEN};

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

/// The hosts behind one port, which share a MAC address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Side {
    pub mac: Mac,
    /// The first host's. The others count up from it.
    pub ip: Ipv4Addr,
}

/// Where the clients send their frames. The servers answer to wherever a frame came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextHop {
    /// To this address.
    Mac(Mac),
    /// To whoever answers ARP for this address.
    Ip(Ipv4Addr),
}

/// Who talks to whom, and how.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Scenario {
    pub kind: Kind,
    pub sessions: u32,
    /// Of a frame with data, including the FCS.
    pub size: usize,
    pub client: Side,
    pub next_hop: NextHop,
    pub server: Side,
    /// How many server addresses there are. The clients are dealt out over them.
    pub servers: u32,
    /// The port that the servers listen on.
    pub service: u16,
}

#[allow(missing_docs)]
impl Scenario {
    pub const SESSIONS_A_HOST: u32 = 63;
    /// That of a host's first session. The others count up from it.
    pub const FIRST_PORT: u16 = 1024;
    pub const MOST_SESSIONS: u32 = 262_144 * Self::SESSIONS_A_HOST;
    pub const SIZES: std::ops::RangeInclusive<usize> = 64..=9216;

    /// A server for each client, on one link and with the usual addresses of `gen`.
    pub fn new(kind: Kind, sessions: u32) -> Self {
        let server = Side { mac: Mac([2, 2, 0, 0, 0, 1]), ip: Ipv4Addr::new(10, 64, 0, 1) };
        Self {
            kind,
            sessions,
            size: kind.usual_size(),
            client: Side { mac: Mac([2, 1, 0, 0, 0, 1]), ip: Ipv4Addr::new(10, 0, 0, 1) },
            next_hop: NextHop::Mac(server.mac),
            server,
            servers: sessions.div_ceil(Self::SESSIONS_A_HOST),
            service: 8080,
        }
    }

    /// How many client addresses there are.
    pub fn clients(&self) -> u32 {
        self.sessions.div_ceil(Self::SESSIONS_A_HOST)
    }

    /// The bytes of a request, and of its reply.
    pub fn payload(&self) -> usize {
        self.size - ethernet::FCS_LEN - AFTER_IP - if self.kind.is_tcp() { TCP_LEN } else { udp::HEADER_LEN }
    }

    /// The longest segment that either side takes: that of plain Ethernet, unless the frames are longer.
    pub(crate) fn mss(&self) -> u16 {
        (self.size - ethernet::FCS_LEN - AFTER_IP - TCP_LEN).max(1460) as u16
    }

    pub(crate) fn client_hosts(&self) -> Hosts {
        Hosts { mac: self.client.mac, first: self.client.ip.to_bits(), count: self.clients() }
    }

    pub(crate) fn server_hosts(&self) -> Hosts {
        Hosts { mac: self.server.mac, first: self.server.ip.to_bits(), count: self.servers }
    }

    /// Says what is wrong with it, if anything is. A trial does this first.
    pub fn check(&self) -> Result<(), PortError> {
        let refuse = |why: String| Err(PortError::BadInput(why));
        if !(1..=Self::MOST_SESSIONS).contains(&self.sessions) {
            return refuse(format!("there may be 1 to {} sessions", Self::MOST_SESSIONS));
        } else if !Self::SIZES.contains(&self.size) {
            return refuse(format!(
                "a data frame has {} to {} bytes",
                Self::SIZES.start(),
                Self::SIZES.end()
            ));
        } else if self.servers == 0 || self.service == 0 {
            return refuse("there must be a server, and its port cannot be 0".into());
        }
        let (clients, servers) = (self.client_hosts(), self.server_hosts());
        for (name, Hosts { mac, first, count }) in [("client", clients), ("server", servers)] {
            // Groups begin at 224.0.0.0.
            if first == 0 || u64::from(first) + u64::from(count) > 224 << 24 {
                let first = Ipv4Addr::from(first);
                return refuse(format!("{count} {name} addresses from {first} on are not all unicast"));
            } else if !mac.is_station() {
                return refuse(format!("the {name}'s MAC address cannot be {mac}, which is no station's"));
            }
        }
        match self.next_hop {
            _ if clients.place(servers.first).or(servers.place(clients.first)).is_some() => refuse(format!(
                "the addresses of {} clients and {} servers overlap",
                clients.count, servers.count
            )),
            NextHop::Ip(ip) if clients.place(ip.to_bits()).is_some() => {
                refuse(format!("the next hop {ip} is among the addresses of the {} clients", clients.count))
            }
            _ => Ok(()),
        }
    }
}

/// A [`Side`] with its number of addresses.
#[derive(Clone, Copy)]
pub(crate) struct Hosts {
    pub mac: Mac,
    pub first: u32,
    pub count: u32,
}

impl Hosts {
    /// The number of the host that has `ip`.
    #[inline(always)]
    pub fn place(&self, ip: u32) -> Option<u32> {
        Some(ip.wrapping_sub(self.first)).filter(|&place| place < self.count)
    }
}
