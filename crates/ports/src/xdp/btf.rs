//! Finding a kernel function's number, by which a program calls it, in the BPF Type Format.

const FUNCTION: u32 = 12;

/// The number of the function called `name` in the running kernel, if that describes itself.
pub fn kernel_function(name: &str) -> Option<u32> {
    find(&std::fs::read("/sys/kernel/btf/vmlinux").ok()?, name)
}

fn find(file: &[u8], name: &str) -> Option<u32> {
    let word = |at: usize| Some(u32::from_ne_bytes(*file.get(at..)?.first_chunk()?) as usize);
    let header_len = word(4)?;
    let (mut at, strings) = (header_len + word(8)?, header_len + word(16)?);
    let (end, mut number) = (at + word(12)?, 1);
    while at < end {
        let info = word(at + 4)?;
        let (kind, members) = ((info >> 24 & 0x1f) as u32, info & 0xffff);
        let rest = file.get(strings + word(at)?..)?.strip_prefix(name.as_bytes());
        if kind == FUNCTION && rest.is_some_and(|rest| rest.starts_with(&[0])) {
            return Some(number);
        }
        at += 12 + trailer_len(kind, members)?;
        number += 1;
    }
    None
}

/// The bytes that follow the part that all kinds of type have.
fn trailer_len(kind: u32, members: usize) -> Option<usize> {
    match kind {
        // Pointers, declarations, aliases, qualifiers, functions, floats and type tags.
        2 | 7..=12 | 16 | 18 => Some(0),
        // Integers, variables and declaration tags.
        1 | 14 | 17 => Some(4),
        // Arrays.
        3 => Some(12),
        // Enumerations and prototypes.
        6 | 13 => Some(8 * members),
        // Structures, unions, sections and 64-bit enumerations.
        4 | 5 | 15 | 19 => Some(12 * members),
        _ => None,
    }
}
