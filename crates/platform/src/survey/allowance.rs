//! What a process's cgroups let it use. A limit is the tightest of its cgroup's and those above.

use std::path::PathBuf;

use penstock_host::{CpuList, files::value};
use serde::Serialize;

use crate::{
    Tree,
    cgroup::{Cgroup, Version},
};

/// Version 1 writes "no limit" as a number a little below 2⁶³.
const UNLIMITED: u64 = 1 << 62;

#[derive(Clone, Debug, Serialize)]
pub struct Allowance {
    /// That of the cpuset controller, 1 or 2.
    pub version: Option<u8>,
    pub cpus: Option<CpuList>,
    pub nodes: Option<CpuList>,
    /// In CPUs' worth of time.
    pub cpu_quota: Option<f64>,
    pub memory_limit_kb: Option<u64>,
    /// The file that sets the quota.
    #[serde(skip)]
    pub quota_file: Option<PathBuf>,
}

/// The hugetlb limit that leaves the least room.
pub struct PageLimit {
    pub pages: u64,
    pub unused: u64,
    pub file: PathBuf,
}

impl Allowance {
    pub(super) fn of(tree: &Tree, online: &CpuList) -> Self {
        let cpusets = upwards(tree, "cpuset");
        let quotas = upwards(tree, "cpu").into_iter().filter_map(|group| group.quota());
        let (cpu_quota, quota_file) = quotas.min_by(|a, b| a.0.total_cmp(&b.0)).unzip();
        let memory = upwards(tree, "memory").into_iter().flat_map(|group| {
            ["memory.max", "memory.limit_in_bytes"].map(|name| value::<u64>(group.file(name)))
        });
        let cpus = tree.membership("cpuset").and_then(|member| member.cpus());
        // A hierarchy that is not of version 1 is only taken for version 2.
        let is_shown = |group: &&Cgroup| cpus.is_some() || group.file("cgroup.controllers").exists();
        Self {
            version: cpusets.iter().find(is_shown).map(|it| if it.version == Version::V1 { 1 } else { 2 }),
            cpus: cpus.map(|cpus| cpus.among(online)),
            nodes: cpusets.iter().find_map(Cgroup::nodes),
            cpu_quota,
            memory_limit_kb: memory
                .flatten()
                .min()
                .filter(|&bytes| bytes < UNLIMITED)
                .map(|bytes| bytes >> 10),
            quota_file,
        }
    }
}

fn upwards(tree: &Tree, controller: &str) -> Vec<Cgroup> {
    tree.membership(controller).iter().flat_map(|member| member.upwards()).collect()
}

/// Pages are charged both when they are reserved and when they are touched, each against a limit.
pub fn page_limit(tree: &Tree, size_kb: u64) -> Option<PageLimit> {
    let size = match size_kb {
        ..1024 => format!("{size_kb}KB"),
        1024..1_048_576 => format!("{}MB", size_kb >> 10),
        _ => format!("{}GB", size_kb >> 20),
    };
    let limit = |group: &Cgroup, charge: &str| {
        let names = match group.version {
            Version::V1 => ["limit_in_bytes", "usage_in_bytes"],
            Version::V2 => ["max", "current"],
        };
        let [file, usage] = names.map(|name| group.file(&format!("hugetlb.{size}.{charge}{name}")));
        let bytes = value::<u64>(&file).filter(|&bytes| bytes < UNLIMITED)?;
        let unused = bytes.saturating_sub(value(usage).unwrap_or(0));
        Some(PageLimit { pages: (bytes >> 10).checked_div(size_kb)?, unused: (unused >> 10) / size_kb, file })
    };
    let groups = upwards(tree, "hugetlb");
    let limits = groups.iter().flat_map(|group| [limit(group, ""), limit(group, "rsvd.")]);
    limits.flatten().min_by_key(|limit| limit.unused)
}
