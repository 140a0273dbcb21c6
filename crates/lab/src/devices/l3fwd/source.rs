//! l3fwd comes only as source. This edits it, and says where its build is kept.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{
    devices::{
        cache::cached,
        installed::{ask, need},
    },
    site::Site,
};

const EXAMPLE: &str = "/usr/share/dpdk/examples/l3fwd";

/// A file, some text that it has once, and what replaces that. None touches the forwarding loop.
const EDITS: &[(&str, &str, &str)] = &[
    // memif has no offloads.
    ("main.c", ".mq_mode = RTE_ETH_MQ_RX_RSS,", ".mq_mode = RTE_ETH_MQ_RX_NONE,"),
    ("main.c", ".offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM,", ".offloads = 0,"),
    // Buffers and tables are sized by the job.
    ("main.c", "RTE_MBUF_DEFAULT_BUF_SIZE", "atoi(getenv(\"L3FWD_BUFFER\"))"),
    ("l3fwd_fib.c", "ipv4.max_routes = (1 << 16);", "ipv4.max_routes = route_num_v4 + 1024;"),
    ("l3fwd_fib.c", "config.max_routes = (1 << 16) - 1;", "config.max_routes = route_num_v6 + 1024;"),
    ("l3fwd_fib.c", "dir24_8.num_tbl8 = (1 << 15);", "dir24_8.num_tbl8 = atoi(getenv(\"L3FWD_GROUPS4\"));"),
    ("l3fwd_fib.c", "trie.num_tbl8 = (1 << 15);", "trie.num_tbl8 = atoi(getenv(\"L3FWD_GROUPS6\"));"),
    // The IPv6 trie books 13 groups for each /128, shared or not, in the word after their total.
    // Clearing that saves gigabytes, and it still fails if it really runs out.
    (
        "l3fwd_fib.c",
        "ret = rte_fib6_add(",
        "uint32_t *trie = rte_fib6_get_dp(ipv6_l3fwd_fib_lookup_struct[socketid]);
        if (trie[0] == config.trie.num_tbl8) trie[1] = 0;
        ret = rte_fib6_add(",
    ),
    // It would print every route.
    ("l3fwd_fib.c", "#define FIB_DEFAULT_HOP", "#define printf(...) ((void)0)\n#define FIB_DEFAULT_HOP"),
];

/// Runs its arguments, after building the first of them if no other lab has.
pub const BUILD_AND_RUN: &str = r#"
[ -x "$1" ] || (
    flock 9
    [ -x "$1" ] && exit
    TMPDIR=$PWD cc -O3 -DALLOW_EXPERIMENTAL_API -I/usr/share/dpdk/examples/common \
        $(pkg-config --cflags libdpdk) -march=native main.c l3fwd_*.c -o "$1.new" \
        $(pkg-config --libs libdpdk) && sync "$1.new" && mv "$1.new" "$1"
) 9>"$1.lock" && exec stdbuf -oL "$@"
"#;

/// DPDK's version, if all that the build needs is there.
pub fn version() -> Result<String, String> {
    need("cc", "gcc")?;
    match ask(need("pkg-config", "pkgconf")?, &["--modversion", "libdpdk"]) {
        (false, _) => Err("DPDK's headers are not installed; Debian has them in libdpdk-dev".into()),
        _ if !Path::new(EXAMPLE).is_dir() => Err(format!("{EXAMPLE} is missing; Debian has it in dpdk-doc")),
        (true, version) => Ok(format!("DPDK {version}")),
    }
}

/// Where the build for this DPDK, processor and set of edits belongs.
pub fn program() -> Result<PathBuf, String> {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let cpu = ["model name", "flags"].map(|key| cpus.lines().find(|line| line.starts_with(key)));
    cached("l3fwd", (version()?, cpu, EDITS, BUILD_AND_RUN))
}

/// Puts the edited source in `site`.
pub fn copy_to(site: &Site) -> Result<(), String> {
    let unreadable = |error| format!("cannot read {EXAMPLE}: {error}");
    for entry in fs::read_dir(EXAMPLE).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".c") || name.ends_with(".h") {
            site.write(&name, [edited(&name, fs::read_to_string(entry.path()).map_err(unreadable)?)?])?;
        }
    }
    Ok(())
}

fn edited(name: &str, text: String) -> Result<String, String> {
    EDITS.iter().filter(|(file, ..)| *file == name).try_fold(text, |text, (_, old, new)| {
        match text.matches(old).count() {
            1 => Ok(text.replace(old, new)),
            count => Err(format!(
                "cannot adapt this version of l3fwd: {EXAMPLE}/{name} has `{old}` {count} times, not once"
            )),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_that_no_longer_applies_is_named() {
        let error = edited("main.c", EDITS[0].1.into()).unwrap_err();
        assert!(error.contains("main.c has `.offloads = RTE_ETH_RX_OFFLOAD_CHECKSUM,` 0 times"), "{error}");
        assert!(edited("main.c", EDITS[0].1.repeat(2)).unwrap_err().contains("2 times"));
    }
}
