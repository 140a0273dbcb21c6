//! What keeps the files that users name from taking all memory, or for ever.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::Path,
};

use penstock_runtime::memory::HugeSlice;

/// All of a file or pipe. One of over `most_mib` is [`ErrorKind::FileTooLarge`].
pub(crate) fn read(path: &Path, most_mib: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > (most_mib as u64) << 20 {
        return Err(too_large(most_mib));
    }
    let mut bytes = Vec::new();
    make_room(&mut bytes, size as usize)?;
    read_after(bytes, file, most_mib)
}

pub(crate) fn read_from(input: impl Read, most_mib: usize) -> io::Result<Vec<u8>> {
    read_after(Vec::new(), input, most_mib)
}

fn read_after(mut bytes: Vec<u8>, mut input: impl Read, most_mib: usize) -> io::Result<Vec<u8>> {
    const PIECE: usize = 64 << 10;
    let mut piece = Vec::with_capacity(PIECE);
    while input.by_ref().take(PIECE as u64).read_to_end(&mut piece)? > 0 {
        if bytes.len() + piece.len() > most_mib << 20 {
            return Err(too_large(most_mib));
        }
        append(&mut bytes, &piece)?;
        piece.clear();
    }
    Ok(bytes)
}

/// Fails, where the allocator would end the process, if `bytes` cannot grow.
pub(crate) fn append(bytes: &mut Vec<u8>, more: &[u8]) -> io::Result<()> {
    if bytes.capacity() - bytes.len() < more.len() {
        make_room(bytes, (bytes.len() + more.len()).next_power_of_two())?;
    }
    bytes.extend_from_slice(more);
    Ok(())
}

fn make_room(bytes: &mut Vec<u8>, capacity: usize) -> io::Result<()> {
    if capacity > 0 && !has_room(capacity) {
        return Err(io::Error::new(ErrorKind::OutOfMemory, "no memory is left for it; raise `ulimit -v`"));
    }
    bytes.reserve_exact(capacity - bytes.len());
    Ok(())
}

fn too_large(most_mib: usize) -> io::Error {
    io::Error::new(ErrorKind::FileTooLarge, format!("it is larger than {most_mib} MiB"))
}

/// The size of a file that is sure to end, which a pipe or a device is not.
pub fn regular_size(path: &Path) -> io::Result<u64> {
    let found = fs::metadata(path)?;
    if found.is_file() { Ok(found.len()) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Whether the process may take so many more bytes. Asking first lets a running data plane refuse what
/// would end it.
pub fn has_room(bytes: usize) -> bool {
    HugeSlice::<u8>::on_demand(bytes).is_ok()
}
