//! Tells the program which commit and compiler it was built from, for its results to record.

use std::{env, ffi::OsStr, path::Path, process::Command};

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let compiler = env::var_os("RUSTC").and_then(|rustc| output(rustc, &["--version"]));
    println!("cargo::rustc-env=PENSTOCK_COMPILER={}", compiler.unwrap_or_default());
    println!("cargo::rustc-env=PENSTOCK_COMMIT={}", commit().unwrap_or_default());
}

fn commit() -> Option<String> {
    // A copy of the sources may lie inside some other project's repository.
    if output("git", &["rev-parse", "--show-prefix"])? != "crates/penstock/" {
        return None;
    }
    let path = |name: &str| output("git", &["rev-parse", "--git-path", name]);
    // Cargo reruns every time for a path that is missing. A packed branch has no file until it
    // moves, so then its folder is watched.
    let branch = output("git", &["symbolic-ref", "--quiet", "HEAD"]).and_then(|name| path(&name));
    let branch = branch.as_deref().and_then(|file| Path::new(file).ancestors().find(|path| path.exists()));
    let (head, table) = (path("HEAD")?, path("reftable")?);
    for watched in [Path::new(&head), Path::new(&table)].into_iter().chain(branch) {
        if watched.exists() {
            println!("cargo::rerun-if-changed={}", watched.display());
        }
    }
    output("git", &["rev-parse", "HEAD"])
}

fn output(program: impl AsRef<OsStr>, arguments: &[&str]) -> Option<String> {
    // Git's hooks set these, and they would hide the repository that the sources are in.
    let mut command = Command::new(program);
    let output = command.args(arguments).env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
