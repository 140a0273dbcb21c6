//! The four kinds of work. In each, a step needs the one before, so none can be vectorised.
//!
//! Any change here changes what a score means, and makes stored scores incomparable.

/// The end of a list.
pub const END: u16 = u16::MAX;

#[derive(Clone, Copy)]
pub struct Node {
    pub next: u16,
    pub value: u16,
}

/// Reverses a list in place. Returns its new head, and a digest of its values in the old order.
pub fn reverse(nodes: &mut [Node], head: u16) -> (u16, u32) {
    let (mut previous, mut at, mut digest) = (END, head, 0_u32);
    while let Some(node) = nodes.get_mut(usize::from(at)) {
        digest = digest.rotate_left(3) ^ u32::from(node.value);
        (previous, at, node.next) = (at, node.next, previous);
    }
    (previous, digest)
}

/// Multiplies two matrices, rotating the running sum at each term. Returns that sum.
pub fn multiply<const N: usize>(a: &[[u32; N]; N], b: &[[u32; N]; N], product: &mut [[u32; N]; N]) -> u32 {
    let mut sum = 0_u32;
    for (row, cells) in a.iter().zip(product) {
        for (column, cell) in cells.iter_mut().enumerate() {
            for (left, right) in row.iter().zip(b) {
                sum = sum.rotate_left(1).wrapping_add(left.wrapping_mul(right[column]));
            }
            *cell = sum;
        }
    }
    sum
}

/// Counts the words that end in a space: as numbers, dotted numbers, names, and anything else.
pub fn classify(text: &[u8]) -> [u32; 4] {
    #[derive(Clone, Copy)]
    enum State {
        Number,
        Dotted,
        Name,
        Other,
        AfterDot,
        Between,
    }
    use State::*;
    let mut counts = [0; 4];
    let mut state = Between;
    for byte in text {
        state = match (state, byte) {
            (Between, b' ') => Between,
            (_, b' ') => {
                counts[(state as usize).min(Other as usize)] += 1;
                Between
            }
            (Between | Number, b'0'..=b'9') => Number,
            (Number | Dotted, b'.') => AfterDot,
            (AfterDot | Dotted, b'0'..=b'9') => Dotted,
            (Between | Name, b'a'..=b'z') | (Name, b'0'..=b'9') => Name,
            _ => Other,
        };
    }
    counts
}

/// Continues Ethernet's CRC-32. It is by table, since compilers rewrite the bitwise loop.
pub fn crc(so_far: u32, bytes: &[u8]) -> u32 {
    static TABLE: [u32; 256] = {
        let mut table = [0; 256];
        let mut byte = 0;
        while byte < 256 {
            let (mut value, mut bit) = (byte as u32, 0);
            while bit < 8 {
                value = (value >> 1) ^ ((value & 1) * 0xedb8_8320);
                bit += 1;
            }
            table[byte] = value;
            byte += 1;
        }
        table
    };
    !bytes.iter().fold(!so_far, |crc, &byte| (crc >> 8) ^ TABLE[usize::from(crc as u8 ^ byte)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kernel_gives_a_known_answer() {
        let mut nodes = [(2, 1), (END, 3), (1, 2)].map(|(next, value)| Node { next, value });
        assert_eq!(reverse(&mut nodes, 0), (1, 0o123));
        assert_eq!(reverse(&mut nodes, 1), (0, 0o321));

        let mut product = [[0; 2]; 2];
        assert_eq!(multiply(&[[1, 2], [3, 4]], &[[5, 6], [7, 8]], &mut product), 2284);
        assert_eq!(product, [[24, 124], [554, 2284]]);

        assert_eq!(classify(b"12  10.0.0.1 1.5 eth0 a b 1. .5 4x a.b "), [1, 2, 3, 4]);
        assert_eq!(crc(crc(0, b"1234"), b"56789"), 0xcbf4_3926);
    }
}
