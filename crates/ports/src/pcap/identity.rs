//! Tells when two paths lead to one file.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
    path::{self, Path, PathBuf},
};

use super::Spec;
use crate::SpecError;

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    File {
        device: u64,
        inode: u64,
    },
    Pipe {
        device: u64,
        inode: u64,
    },
    /// A name that is not yet in the directory with this device and inode.
    Unmade {
        device: u64,
        inode: u64,
        name: OsString,
    },
}

impl Identity {
    /// `None` for what any number of ports may share, such as /dev/null, or none can open.
    fn of(path: &Path) -> Option<Self> {
        let Ok(found) = fs::metadata(path) else {
            let path = path::absolute(end_of_links(path)).ok()?;
            let folder = fs::metadata(path.parent()?).ok()?;
            return Some(Self::Unmade {
                device: folder.dev(),
                inode: folder.ino(),
                name: path.file_name()?.into(),
            });
        };
        Self::of_existing(&found)
    }

    fn of_existing(found: &fs::Metadata) -> Option<Self> {
        let (device, inode) = (found.dev(), found.ino());
        match found.file_type() {
            kind if kind.is_char_device() || kind.is_dir() => None,
            kind if kind.is_fifo() => Some(Self::Pipe { device, inode }),
            _ => Some(Self::File { device, inode }),
        }
    }
}

/// Where a file would be made if `path`, which may be a dangling link, were created.
pub(super) fn end_of_links(path: &Path) -> PathBuf {
    let follow = |link: &PathBuf| Some(link.parent()?.join(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_owned()), follow).take(MOST_LINKS + 1).last().unwrap_or_default()
}

/// Whether what is written to `path` would be mixed up with what is written to `stream`.
pub(super) fn is_stream(path: &Path, stream: impl AsFd) -> bool {
    let stream = stream.as_fd().try_clone_to_owned().and_then(|stream| fs::File::from(stream).metadata());
    let stream = stream.ok().as_ref().and_then(Identity::of_existing);
    stream.is_some() && stream == Identity::of(path)
}

pub(super) fn check_distinct(specs: &[(usize, &Spec)]) -> Result<(), (usize, SpecError)> {
    let identified = |path_of: fn(&Spec) -> Option<&Path>| {
        specs.iter().filter_map(move |&(index, spec)| {
            let path = path_of(spec)?;
            Some((index, path.display(), Identity::of(path)?))
        })
    };
    let mut inputs = HashMap::new();
    for (index, path, identity) in identified(|spec| spec.rx.as_deref()) {
        if matches!(identity, Identity::Pipe { .. }) && inputs.contains_key(&identity) {
            let message = format!("another port reads the pipe {path} too");
            return Err((index, SpecError::new(message, "give each port a pipe of its own")));
        }
        inputs.insert(identity, path);
    }
    let mut outputs = HashMap::new();
    for (index, path, identity) in identified(|spec| spec.tx.as_deref()) {
        let message = if let Some(input) = inputs.get(&identity) {
            format!("the output {path} would overwrite the input {input}")
        } else if let Some(output) = outputs.get(&identity) {
            format!("the output {path} would overwrite another port's output, {output}")
        } else {
            outputs.insert(identity, path);
            continue;
        };
        return Err((index, SpecError::new(message, "give `tx` a file of its own")));
    }
    Ok(())
}
