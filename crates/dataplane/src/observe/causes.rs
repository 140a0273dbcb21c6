//! Each drop that a trace can show, in a sentence.

const CAUSES: &[(&str, &str)] = &[
    ("bad-offload", "the checksum or segmentation that it asks for does not match its headers"),
    ("bridge-bad-source", "its source MAC address is zero or a group's"),
    ("bridge-filtered", "its destination is on the port that it came from"),
    ("bridge-frame-too-big", "it is over the MTU of every port that it would leave by"),
    ("bridge-reserved-address", "it is for a protocol that no bridge relays, such as STP, LACP or LLDP"),
    ("frame-too-long", "it is longer than the port or a chain of buffers can carry"),
    ("handoff-full", "the worker that sends on that port is behind"),
    ("ip-bad-checksum", "its IPv4 header checksum is wrong"),
    ("ip-bad-extension", "it has a malformed or unknown IPv6 extension header or option"),
    ("ip-bad-fragment", "it is a fragment that overlaps another, is misaligned or lacks headers"),
    ("ip-bad-length", "the lengths in its IP header contradict each other"),
    ("ip-bad-option", "it has a malformed IPv4 option"),
    ("ip-bad-version", "its IP version does not match its EtherType"),
    ("ip-truncated", "it is shorter than its IP header says"),
    ("kernel-refused", "Linux or the driver would not send it"),
    ("link-down", "the port has no link"),
    ("link-local", "it has a link-local address, and those are not routed"),
    ("local-malformed", "it is for the router, and has a bad length or checksum"),
    ("local-no-service", "it is for the router, which has no such service"),
    ("local-no-way-back", "it is for the router, which has no route for the answer"),
    ("martian-destination", "no packet may go to its destination address"),
    ("martian-source", "no packet may come from its source address"),
    ("neighbor-malformed", "it is an ARP or neighbour discovery message that breaks the rules"),
    ("neighbor-not-ours", "it is an ARP or neighbour discovery message that does not concern the router"),
    ("neighbor-queue-full", "too many packets are waiting for neighbours' addresses"),
    ("neighbor-table-full", "there is no room to learn another neighbour"),
    ("no-buffer", "there was no free buffer"),
    ("no-neighbor", "the next hop's MAC address is not known"),
    ("no-route", "no route matches its destination"),
    ("not-ip", "a routed port has no use for its EtherType or VLAN"),
    ("not-unicast", "it is a broadcast or multicast, and those are not routed"),
    ("packet-too-big", "it is over the MTU of the way out, and may not be fragmented"),
    ("pcap-write-failed", "the port's file cannot be written"),
    ("route-blackhole", "its route is a blackhole"),
    ("route-prohibit", "its route prohibits it"),
    ("route-unreachable", "its route says that the destination is unreachable"),
    ("source-route", "it has a source route, and those are refused"),
    ("ttl-expired", "its TTL or hop limit ran out"),
    ("tx-full", "the port's peer is not taking frames as fast as they come"),
    ("wrong-mac", "its destination MAC address is not the port's"),
];

/// A drop needs no entry to be traced.
pub fn of(reason: &str) -> &'static str {
    CAUSES.iter().find(|(name, _)| *name == reason).map_or("the manual describes this drop", |entry| entry.1)
}
