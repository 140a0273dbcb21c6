use std::{
    collections::HashSet,
    fmt, fs,
    path::{Path, PathBuf},
    str::FromStr,
};

use penstock_runtime::{BATCH, LONGEST_CHAIN};

use crate::{
    SpecError,
    memif::{Role, Socket, check_socket, queue_count},
    socket_file,
    spec::options,
};

/// Room for the longest frame.
const LEAST_SLOTS: usize = LONGEST_CHAIN.next_power_of_two();
const MOST_SLOTS: usize = 1 << 14;
const EXTENSION: &str = ".shared";

/// A primary's offer of its pool to one secondary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    /// What the secondary asks for.
    pub name: Name,
    /// Queues each way.
    pub queues: usize,
    /// Slots in each ring of packets.
    pub ring: usize,
}

/// Where a secondary finds its primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Name {
    /// In the user's own folder.
    Plain(String),
    /// At the socket with this path.
    Path(PathBuf),
}

impl FromStr for Name {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        if text.contains('/') {
            Ok(Self::Path(text.into()))
        } else if !text.is_empty() && text.bytes().all(is_plain) {
            Ok(Self::Plain(text.into()))
        } else {
            let message = format!("`{}` cannot name a shared device", text.escape_debug());
            Err(SpecError::new(message, "use letters, digits, -, _ and dots, or a path with a slash"))
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Plain(name) => name.fmt(out),
            Self::Path(path) => path.display().fmt(out),
        }
    }
}

impl Name {
    /// The path of its socket. The user's folder is made if need be.
    pub(super) fn path(&self) -> Result<PathBuf, SpecError> {
        let name = match self {
            Self::Plain(name) => name,
            Self::Path(path) => return Ok(path.clone()),
        };
        let folder = socket_file::own_folder();
        let path = folder.join(format!("{name}{EXTENSION}"));
        socket_file::make_private_folder(&folder).map_err(|why| {
            SpecError::new(
                format!("cannot use the socket `{}`: {why}", path.display()),
                "give a path instead",
            )
        })?;
        Ok(path)
    }
}

/// The plain names that this user's processes offer now.
pub(super) fn names_on_offer() -> Vec<String> {
    let entries = fs::read_dir(socket_file::own_folder()).into_iter().flatten().flatten();
    let name = |entry: fs::DirEntry| {
        let name = entry.file_name().to_str()?.strip_suffix(EXTENSION)?.to_owned();
        socket_file::is_live(&entry.path()).then_some(name)
    };
    let mut names: Vec<_> = entries.filter_map(name).collect();
    names.sort();
    names
}

/// Reads the value of `ring`. An error is a hint at what it may be.
pub(super) fn slot_count(value: &str) -> Result<usize, String> {
    let is_fit = |slots: &usize| slots.is_power_of_two() && (LEAST_SLOTS..=MOST_SLOTS).contains(slots);
    value.parse().ok().filter(is_fit).ok_or(format!("use a power of two from {LEAST_SLOTS} to {MOST_SLOTS}"))
}

impl FromStr for Spec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let (name, rest) = text.split_once(',').unwrap_or((text, ""));
        let mut spec = Self { name: name.trim().parse()?, queues: 1, ring: Self::DEFAULT_RING };
        for (key, value) in options(rest, &["queues", "ring"])? {
            let refuse = |hint| SpecError::new(format!("`{key}` cannot be `{value}`"), hint);
            match key {
                "queues" => spec.queues = queue_count(value).map_err(refuse)?,
                _ => spec.ring = slot_count(value).map_err(refuse)?,
            }
        }
        Ok(spec)
    }
}

impl Spec {
    pub(crate) const DEFAULT_RING: usize = 1024;

    pub(crate) fn relative_to(mut self, folder: &Path) -> Self {
        if let Name::Path(path) = &mut self.name {
            *path = folder.join(&path);
        }
        self
    }

    /// Both rings full, and as many again as the secondary has free, in caches and in hand.
    pub(crate) fn buffers_per_queue(&self) -> usize {
        2 * self.ring + 12 * BATCH
    }
}

pub(crate) fn check_together(specs: &[(usize, &Spec)]) -> Result<(), (usize, SpecError)> {
    let mut places = HashSet::new();
    for &(index, spec) in specs {
        let socket = Socket::Path(spec.name.path().map_err(|error| (index, error))?);
        check_socket(&socket, Role::Server).map_err(|error| (index, error))?;
        if !places.insert(socket.place()) {
            let message = format!("another port is shared as `{}`", spec.name);
            return Err((index, SpecError::new(message, "give each its own name")));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_and_checked() {
        let spec = Spec { name: Name::Plain("ids".into()), queues: 4, ring: 64 };
        assert_eq!("ids, ring=64,queues=4".parse(), Ok(spec));
        for text in ["", "queues=2", "a b", "a,queues=0", "a,ring=32", "a,ring=100", "a,ring=32768", "a,id=1"]
        {
            assert!(text.parse::<Spec>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_socket_must_be_usable_and_one_ports_own() {
        let check = |texts: [&str; 2]| {
            let [first, second] = texts.map(|text| text.parse::<Spec>().unwrap());
            check_together(&[(0, &first), (1, &second)]).map_err(|(index, _)| index)
        };
        assert_eq!(check(["./a", "./b"]), Ok(()));
        assert_eq!(check(["./a", "././a"]), Err(1));
        assert_eq!(check(["missing/a", "./b"]), Err(0));
    }
}
