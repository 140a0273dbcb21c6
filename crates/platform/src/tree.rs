//! The files that describe a machine: its own, or a copy of them.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::Read,
    path::{Component, Path, PathBuf},
    str::FromStr,
};

use penstock_host::{
    CpuList, Topology,
    files::{entries, field},
};

use crate::cgroup::Membership;

/// No file that is read is longer, even unpacked.
pub const LONGEST_FILE: u64 = 16 << 20;
/// Linux cannot be built for more.
const MOST_CPUS: usize = 8192;
const SYSFS_MAGIC: i128 = 0x6265_6572;

/// A machine's `sys` and `proc`, and the few files of its `etc`, `usr` and `boot` that name its software.
///
/// A copy may hold anything. Its `sys` is vetted once, and can then be read by plain paths. Other
/// files are read through [`Self::text`], since links out of `proc` and `etc` are normal.
#[derive(Clone, Debug)]
pub struct Tree {
    root: PathBuf,
}

/// Why a folder cannot stand for a machine.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum BadTree {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, std::io::Error),
    #[error("{} shows no CPU; it should hold a copy of a machine's sys and proc", .0.display())]
    NoCpus(PathBuf),
    #[error("{} is a link out of the copy, and would mix this machine's facts with it", .0.display())]
    LeadsOut(PathBuf),
    #[error("{} is a pipe, socket or device, which no copy of sys or proc holds", .0.display())]
    Special(PathBuf),
}

impl Tree {
    /// This machine.
    pub fn live() -> Self {
        Self { root: "/".into() }
    }

    /// The machine whose files lie under `folder`, copied or mounted.
    pub fn under(folder: &Path) -> Result<Self, BadTree> {
        let root = fs::read_dir(folder).and_then(|_| folder.canonicalize());
        let tree = Self { root: root.map_err(|error| BadTree::Unreadable(folder.into(), error))? };
        for part in ["sys", "proc/self/cgroup", "proc/self/mountinfo"] {
            tree.vet(&tree.path(part))?;
        }
        if tree.online().is_empty() { Err(BadTree::NoCpus(folder.into())) } else { Ok(tree) }
    }

    /// Refuses what would reach the live machine, or block a reader for ever.
    fn vet(&self, start: &Path) -> Result<(), BadTree> {
        if !start.canonicalize().is_ok_and(|real| real.starts_with(&self.root)) {
            return if start.exists() { Err(BadTree::LeadsOut(start.into())) } else { Ok(()) };
        } else if rustix::fs::statfs(start).is_ok_and(|mounted| i128::from(mounted.f_type) == SYSFS_MAGIC) {
            return Ok(());
        }
        let (mut left, mut seen) = (vec![start.to_owned()], HashSet::new());
        while let Some(path) = left.pop() {
            // Only the names of these links are read.
            let is_name = path.is_symlink() && (path.ends_with("driver") || path.ends_with("iommu_group"));
            let Some(real) = path.canonicalize().ok().filter(|_| !is_name) else { continue };
            if !real.starts_with(&self.root) {
                return Err(BadTree::LeadsOut(path));
            } else if !real.is_dir() && !real.is_file() {
                return Err(BadTree::Special(path));
            } else if real.is_dir() && seen.insert(real.clone()) {
                left.extend(entries(&real).into_iter().map(|(_, path)| path));
            }
        }
        Ok(())
    }

    /// The folder that its `sys` and `proc` are in.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root.join(name)
    }

    /// A plain file of the tree. A link to an absolute path is followed from the tree's root.
    pub(crate) fn open(&self, name: &str) -> Option<impl Read + use<>> {
        let inside = |path: &Path| path.canonicalize().ok().filter(|real| real.starts_with(&self.root));
        let path = self.path(name);
        let rooted = || inside(&self.path(fs::read_link(&path).ok()?.strip_prefix("/").ok()?));
        let real = inside(&path).or_else(rooted).filter(|real| real.is_file())?;
        Some(File::open(real).ok()?.take(LONGEST_FILE))
    }

    /// A file's trimmed text, which may be empty.
    pub(crate) fn text(&self, name: &str) -> Option<String> {
        let mut bytes = Vec::new();
        self.open(name)?.read_to_end(&mut bytes).ok()?;
        Some(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    pub(crate) fn word(&self, name: &str) -> Option<String> {
        self.text(name).filter(|text| !text.is_empty())
    }

    pub(crate) fn value<T: FromStr>(&self, name: &str) -> Option<T> {
        self.text(name)?.parse().ok()
    }

    pub(crate) fn mask(&self, name: &str) -> Option<CpuList> {
        CpuList::from_mask(&self.word(name).filter(|mask| mask.len() < MOST_CPUS)?)
    }

    /// The choice in force in a list such as `always [madvise] never`.
    pub(crate) fn choice(&self, name: &str) -> Option<String> {
        self.text(name)?.split(['[', ']']).nth(1).map(String::from)
    }

    pub(crate) fn online(&self) -> CpuList {
        let listed = Topology::under(&self.root).online();
        let described = || {
            let info = self.text("proc/cpuinfo").unwrap_or_default();
            info.lines().filter_map(|line| field(line, "processor")?.parse().ok()).collect()
        };
        let cpus: CpuList = if listed.is_empty() { described() } else { listed };
        cpus.iter().filter(|&cpu| cpu < MOST_CPUS).collect()
    }

    /// The cgroup of this process, or of the one that made the copy.
    pub(crate) fn membership(&self, controller: &str) -> Option<Membership> {
        let found = Membership::of(&self.root, controller)?;
        let climbs = found.own.path.components().any(|part| part == Component::ParentDir);
        let is_vetted = self.root == Path::new("/") || found.top.path.starts_with(self.path("sys"));
        (!climbs && (is_vetted || self.vet(&found.top.path).is_ok())).then_some(found)
    }
}

#[cfg(test)]
impl Tree {
    /// One that may show no CPU.
    pub(crate) fn unvetted(folder: &Path) -> Self {
        Self { root: folder.canonicalize().unwrap() }
    }
}
