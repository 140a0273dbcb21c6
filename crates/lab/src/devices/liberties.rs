/// The ways in which a device's frames may differ from a correct one's and still count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Liberties {
    /// It does not address frames to their next hop.
    pub any_macs: bool,
    /// It does not count down the IPv6 hop limit.
    pub keeps_ipv6_hop_limit: bool,
    /// It writes an IPv4 checksum of 0x0000 as 0xffff, the mistake that RFC 1624 corrects.
    pub negative_zero_checksum: bool,
}

const IPV4: [u8; 2] = [0x08, 0x00];
const IPV6: [u8; 2] = [0x86, 0xdd];

impl Liberties {
    /// Whether `got` will do where a correct device sends `wanted`.
    pub fn tolerates(&self, wanted: &[u8], got: &[u8]) -> bool {
        if wanted == got {
            return true;
        }
        let (Some((head, rest)), Some((got_head, got_rest))) =
            (wanted.split_first_chunk::<26>(), got.split_first_chunk::<26>())
        else {
            return false;
        };
        let (mut allowed, ether_type) = (*head, [head[12], head[13]]);
        if self.any_macs {
            allowed[..12].copy_from_slice(&got_head[..12]);
        }
        if self.keeps_ipv6_hop_limit && ether_type == IPV6 && head[21].checked_add(1) == Some(got_head[21]) {
            allowed[21] = got_head[21];
        }
        if self.negative_zero_checksum
            && ether_type == IPV4
            && (&head[24..], &got_head[24..]) == (&[0; 2], &[0xff; 2])
        {
            allowed[24..].fill(0xff);
        }
        allowed == *got_head && rest == got_rest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Liberties =
        Liberties { any_macs: true, keeps_ipv6_hop_limit: true, negative_zero_checksum: true };

    fn frame(ether_type: [u8; 2], edits: &[(usize, u8)]) -> Vec<u8> {
        let mut frame = [&[0; 12][..], &ether_type, &[0; 60]].concat();
        edits.iter().for_each(|&(at, byte)| frame[at] = byte);
        frame
    }

    #[test]
    fn each_liberty_allows_its_own_difference() {
        for (without, ether_type, edits) in [
            (Liberties { any_macs: false, ..ALL }, IPV4, &[(0, 9), (11, 9)][..]),
            (Liberties { keeps_ipv6_hop_limit: false, ..ALL }, IPV6, &[(21, 1)]),
            (Liberties { negative_zero_checksum: false, ..ALL }, IPV4, &[(24, 0xff), (25, 0xff)]),
        ] {
            let (wanted, got) = (frame(ether_type, &[]), frame(ether_type, edits));
            assert!(ALL.tolerates(&wanted, &got) && !without.tolerates(&wanted, &got), "{edits:?}");
        }
    }

    #[test]
    fn nothing_else_is_allowed() {
        for ether_type in [IPV4, IPV6] {
            let wanted = frame(ether_type, &[]);
            for at in 12..wanted.len() {
                assert!(!ALL.tolerates(&wanted, &frame(ether_type, &[(at, 2)])), "{at}");
                assert!(!ALL.tolerates(&wanted, &wanted[..at]), "{at}");
            }
        }
        assert!(!ALL.tolerates(&frame(IPV4, &[]), &frame(IPV4, &[(21, 1)])));
        assert!(!ALL.tolerates(&frame(IPV4, &[(25, 1)]), &frame(IPV4, &[(24, 0xff), (25, 0xff)])));
    }
}
