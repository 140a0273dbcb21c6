//! Mends DPDK 22.11's zero-copy memif from outside, before any frame moves.
//!
//! Each port closes the descriptor of DPDK's memory once it has connected, though all share it. The
//! next port then fails, or sends and closes whichever file has got that number. A preloaded
//! library gives each port a descriptor of its own.

use std::{fs, path::PathBuf, sync::LazyLock};

use super::{
    cache::cached,
    installed::{ask, need},
};

const SOURCE: &str = r#"
#define _GNU_SOURCE
#include <dlfcn.h>
#include <unistd.h>

int rte_memseg_get_fd(const void *segment) {
    int (*original)(const void *) = dlsym(RTLD_NEXT, "rte_memseg_get_fd");
    int shared = original(segment);
    return shared < 0 ? shared : dup(shared);
}
"#;

/// The library, or why there is none.
pub(super) static SHIM: LazyLock<Result<PathBuf, String>> = LazyLock::new(build);

fn build() -> Result<PathBuf, String> {
    let library = cached("memif-shim", (SOURCE, std::env::consts::ARCH))?;
    if !library.exists() {
        let cannot = |error| format!("cannot write {}: {error}", library.display());
        let folder = tempfile::tempdir_in(library.with_file_name("")).map_err(cannot)?;
        let (source, built) = (folder.path().join("shim.c"), folder.path().join("shim.so"));
        fs::write(&source, SOURCE).map_err(cannot)?;
        let arguments =
            ["-shared", "-fPIC", &source.to_string_lossy(), "-o", &built.to_string_lossy(), "-ldl"];
        if let (false, answer) = ask(need("cc", "gcc")?, &arguments) {
            return Err(format!("cc failed: {}", answer.lines().next().unwrap_or_default()));
        }
        fs::rename(built, &library).map_err(cannot)?;
    }
    Ok(library)
}
