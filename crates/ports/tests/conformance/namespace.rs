//! Running a test in namespaces of its own, which needs no privilege and leaves nothing behind.

use std::{env, process::Command, thread};

const INSIDE: &str = "PENSTOCK_TEST_IN_NAMESPACE";

/// Starts the calling test again in new user, network and mount namespaces, where it runs `test`.
/// `ip netns` works there, and new interfaces outside those send nothing unasked.
pub fn within(test: impl FnOnce()) {
    unshared("-Urnm", test);
}

/// Like [`within`], for what only the machine's own root may do.
pub fn within_as_root(test: impl FnOnce()) {
    unshared("-nm", test);
}

/// Like [`within`], as root in an emulated guest, for what needs Debian's kernel. `options` are those
/// of `scripts/guest`.
#[cfg(feature = "dpdk")]
pub fn within_guest(options: &[&str], test: impl FnOnce()) {
    let (folder, program) = (tempfile::tempdir().unwrap(), env::current_exe().unwrap());
    let (script, name) = (folder.path().join("test.sh"), thread::current().name().unwrap().to_owned());
    std::fs::write(
        &script,
        format!("modprobe tun; {INSIDE}=1 '{}' --color never --exact {name}", program.display()),
    )
    .unwrap();
    let mut guest = Command::new("timeout");
    guest.args(["600", concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/guest")]).args(options);
    again(guest.arg("--share").arg(program.parent().unwrap()).arg(script), test);
}

fn unshared(namespaces: &str, test: impl FnOnce()) {
    let mut command = Command::new("unshare");
    command.arg(namespaces).arg(env::current_exe().unwrap());
    again(command.args(["--exact", thread::current().name().unwrap()]), test);
}

/// Runs `test` if this is inside, and else `command`, which must start the same test inside.
fn again(command: &mut Command, test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        shell("mount -t tmpfs tmpfs /run && echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6");
        return test();
    }
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap());
    let output = command.env(INSIDE, "1").env("PATH", path).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && said.contains("1 passed"), "{said}");
}

/// The output of `script`, all of which must succeed.
#[track_caller]
pub fn shell(script: &str) -> String {
    assert!(env::var_os(INSIDE).is_some(), "this would change the machine's own network");
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success(), "{script}\n{said}{}", String::from_utf8_lossy(&output.stderr));
    said
}
