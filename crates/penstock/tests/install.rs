//! The Debian package, made from the program under test and unpacked beside it.

mod common;

use std::{
    fs,
    os::unix::net::UnixDatagram,
    path::{Path, PathBuf},
    process::Command,
};

use common::{
    PATIENCE,
    process::{Folder, Process},
};
use rustix::process::Signal;
use serde_json::Value;

const PENSTOCK: &str = env!("CARGO_BIN_EXE_penstock");

fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

#[track_caller]
fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A command that has nothing from the checkout or from this user.
fn elsewhere(program: impl AsRef<Path>, folder: &Folder) -> Command {
    let mut command = Command::new(program.as_ref());
    command.current_dir(folder.root()).env_clear().env("PATH", "/usr/bin:/bin").env("LC_ALL", "C.UTF-8");
    command.env("HOME", folder.root()).env("TMPDIR", folder.root());
    command
}

/// One test, since making the package takes longer than any of its parts.
#[test]
fn the_package_works_away_from_the_checkout_needs_deb() {
    let folder = Folder::new();
    let mut package = Command::new(project().join("scripts/package"));
    package.args(["deb", "--binary", PENSTOCK, "--output"]).arg(folder.root());
    let deb = stdout(package.env("DPKG_DEB_COMPRESSOR_TYPE", "none"));
    stdout(elsewhere("dpkg-deb", &folder).args(["--raw-extract", deb.trim(), "root"]));

    has_its_dependencies_and_notices(&folder);
    has_a_page_for_each_command(&folder);
    completes_in_bash(&folder);
    serves_as_its_unit_says(&folder);
    benches(&folder);
}

fn text(folder: &Folder, name: &str) -> String {
    String::from_utf8(folder.read(name)).unwrap()
}

fn has_its_dependencies_and_notices(folder: &Folder) {
    let control = text(folder, "root/DEBIAN/control");
    assert!(control.contains("libc6 (>= ") && control.contains(env!("CARGO_PKG_VERSION")), "{control}");
    for of_dpdk in ["librte-eal", "librte-meta-net"] {
        assert_eq!(control.contains(of_dpdk), cfg!(feature = "dpdk"), "{control}");
    }
    assert_eq!(text(folder, "root/DEBIAN/conffiles"), "/etc/penstock/penstock.toml\n");
    let notices = stdout(elsewhere("zcat", folder).arg("root/usr/share/doc/penstock/third-party.gz"));
    assert!(notices.contains("\nclap v") && notices.contains("Permission is hereby granted"));
}

fn has_a_page_for_each_command(folder: &Folder) {
    let page = |name: &str| {
        let mut man = elsewhere("man", folder);
        stdout(man.env("MANWIDTH", "200").args(["--manpath", "root/usr/share/man", name]))
    };
    let help = stdout(Command::new(PENSTOCK).arg("--help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"run"), "{help}");
    let has_page =
        |name: &str| folder.path(&format!("root/usr/share/man/man1/penstock-{name}.1.gz")).exists();
    for name in names {
        assert_eq!(has_page(name), name != "help", "{name}");
    }
    assert!(!has_page("keep-lease"));

    assert!(page("penstock").contains("penstock-bench(1)"));
    assert!(page("penstock-route-add").contains("--vrf"));
    assert!(page("penstock-bench").lines().any(|line| line.trim() == "ip4-bgp"));
    assert!(page("penstock.toml").lines().any(|line| line.trim() == "spare_buffers"));
}

fn completes_in_bash(folder: &Folder) {
    let script = r#"source root/usr/share/bash-completion/completions/penstock
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _penstock penstock "${@: -1}" "${@: -2:1}"
        echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [
        ("penstock be", "bench"),
        ("penstock show dr", "drops"),
        ("penstock gen --dur", "--duration"),
        ("penstock capture --direction o", "out"),
    ] {
        let said = stdout(elsewhere("bash", folder).args(["-c", script, "bash"]).args(typed.split(' ')));
        assert_eq!(said.trim(), offered, "{typed}");
    }
}

/// Does what systemd would, with the unit's paths moved into the unpacked package.
fn serves_as_its_unit_says(folder: &Folder) {
    let unit = text(folder, "root/lib/systemd/system/penstock.service");
    let root = format!("{}/", folder.path("root").display());
    let values = |key: &str| -> Vec<String> {
        let found = unit.lines().filter_map(|line| line.strip_prefix(key));
        found.map(|it| it.replace(" /", &format!(" {root}")).replace("=/", &format!("={root}"))).collect()
    };
    let command = |key: &str| {
        let line = values(key).remove(0);
        let mut words = line.split(' ');
        let mut command = elsewhere(format!("{root}{}", words.next().unwrap()), folder);
        command.args(words).envs(values("Environment=").iter().map(|pair| pair.split_once('=').unwrap()));
        command
    };
    fs::create_dir_all(format!("{root}run/{}", values("RuntimeDirectory=")[0])).unwrap();
    let notices = UnixDatagram::bind(folder.path("notify")).unwrap();
    notices.set_read_timeout(Some(PATIENCE)).unwrap();

    let mut service = Process::spawn(command("ExecStart=").env("NOTIFY_SOCKET", folder.path("notify")));
    let mut notice = [0; 7];
    notices.recv(&mut notice).unwrap();
    assert_eq!(&notice, b"READY=1");

    let config = "root/etc/penstock/penstock.toml";
    folder.write(config, text(folder, config) + &common::mirror("a", "memif:a.sock,role=server"));
    assert!(stdout(&mut command("ExecReload=")).contains("ports: 1 added"));
    folder.write(config, "nonsense");
    assert!(!command("ExecReload=").output().unwrap().status.success());
    service.signal(Signal::TERM);
    assert!(service.wait().success());

    let refused = command("ExecStart=").output().unwrap().status.code().unwrap();
    assert_eq!(values("RestartPreventExitStatus="), [refused.to_string()]);
}

fn benches(folder: &Folder) {
    let penstock = || elsewhere(folder.path("root/usr/bin/penstock"), folder);
    stdout(penstock().args("bench ip4 --scale 1000 --method mrr --trials 1 --duration 100ms".split(' ')));
    let listing: Value = serde_json::from_str(&stdout(penstock().args(["runs", "--json"]))).unwrap();
    let run = &listing["runs"][0];
    assert_eq!([&run["results"], &run["failed"], &run["skipped"]], [1, 0, 0], "{listing}");
    stdout(penstock().arg("report"));
    assert!(text(folder, "penstock-report.html").contains("<svg"));
}

#[test]
fn zsh_and_fish_complete_commands_needs_shells() {
    let folder = Folder::new();
    for (shell, name) in [("zsh", "_penstock"), ("fish", "penstock.fish")] {
        folder.write(name, stdout(Command::new(PENSTOCK).args(["completions", shell])));
    }
    // zsh completes only at a terminal.
    stdout(elsewhere("zsh", &folder).args(["-n", "_penstock"]));
    let script = "source penstock.fish; complete --do-complete 'penstock show dr'";
    let offered = stdout(elsewhere("fish", &folder).args(["--no-config", "--command", script]));
    assert!(offered.starts_with("drops\tDropped packets"), "{offered}");
}

#[test]
fn the_files_for_newcomers_are_valid() {
    let page = fs::read_to_string(project().join("docs/coming-from.md")).unwrap();
    let files: Vec<_> = page.split("```").filter_map(|block| block.strip_prefix("toml\n")).collect();
    assert!(!files.is_empty());
    for file in files {
        let folder = Folder::new();
        // This machine may lack the CPU.
        folder.write("a.toml", file.replace("workers = \"2\"\n", ""));
        stdout(elsewhere(PENSTOCK, &folder).args(["check", "a.toml"]));
    }
}
