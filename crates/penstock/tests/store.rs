//! `runs` and `export`, and where the result store is.

mod common;

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::Path,
    process::Command,
};

use common::process::Folder;
use penstock_results::{Heading, Run, Store};
use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_penstock");
const SAMPLE: &str = include_str!("../../results/tests/store/v1.json");

/// A folder whose `results.db` has the sample run once for each label.
fn stored(labels: &[&str]) -> Folder {
    let (folder, sample) = (Folder::new(), serde_json::from_str::<Run>(SAMPLE).unwrap());
    let store = Store::open(&folder.path("results.db")).unwrap();
    for &label in labels {
        let run = store.begin_run(&Heading { label: Some(label.into()), ..sample.heading.clone() }).unwrap();
        for each in &sample.measurements {
            let id = store.begin_measurement(run, &each.cell, &each.method, &each.configuration).unwrap();
            each.max_load.into_iter().for_each(|pps| store.set_max_load(id, pps).unwrap());
            each.trials.iter().for_each(|trial| store.add_trial(id, trial).unwrap());
            store.finish_measurements(&[(id, &each.results)]).unwrap();
        }
    }
    folder
}

fn penstock(folder: &Folder, arguments: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(arguments.split(' ')).current_dir(folder.root()).env("PENSTOCK_DB", "results.db");
    command
}

#[track_caller]
fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn document(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&printed(&mut penstock(folder, arguments))).unwrap()
}

fn sheet(folder: &Folder, arguments: &str) -> Vec<HashMap<String, String>> {
    let text = printed(&mut penstock(folder, arguments));
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

/// Runs as `nobody` if this is root, whom no permission binds, and with none of the store's variables.
fn printed_unprivileged(arguments: &[&str], variables: &[(&str, &Path)]) -> String {
    // That user may not be let into the program's folder.
    let program = File::open(PROGRAM).unwrap();
    let mut command = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    if rustix::process::geteuid().is_root() {
        command.uid(65534).gid(65534);
    }
    for name in ["PENSTOCK_DB", "XDG_DATA_HOME"] {
        command.env_remove(name);
    }
    printed(command.args(arguments).envs(variables.iter().copied()))
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
fn json_has_the_whole_of_the_runs_named() {
    let folder = stored(&["a", "b", "c"]);
    let first = document(&folder, "export 1");
    assert_eq!(first["version"], 1);
    assert_eq!(first["runs"][0]["measurements"], SAMPLE.parse::<Value>().unwrap()["measurements"]);
    for (arguments, ids) in [
        ("export", &[3][..]),
        ("export b 1 2", &[2, 1]),
        ("export --all", &[1, 2, 3]),
        ("runs --json", &[1, 2, 3]),
    ] {
        let found = document(&folder, arguments);
        let found: Value = found["runs"].as_array().unwrap().iter().map(|run| run["id"].clone()).collect();
        assert_eq!(found, json!(ids), "{arguments}");
    }
}

#[test]
fn csv_has_a_line_for_each_result_or_trial() {
    let folder = stored(&["1.10"]);
    let (rows, trials) = (sheet(&folder, "export --format csv"), sheet(&folder, "export --trials"));
    assert_eq!((rows.len(), trials.len()), (9, 4));
    for (line, wanted) in [
        (&rows[0], "run=1 label=1.10 commit=0012345 mpps=10.123456789012344 ratio=0.9 ratio_pairs=21"),
        (&rows[2], "device=007 size=64:7,1518:1 line_rate_bps=100000000000 method=pdr loss_ratio=0.005"),
        (&rows[3], "percent=50.0 to_port=1 p99_ns=5 mpps="),
        (&rows[4], "offered_mpps=12.0 lost_ratio=0.125 limited_by=device"),
        (&trials[0], "method=mrr trial=1 ended=1767323046.25 load= received=2500000 mpps=10.0"),
    ] {
        for (column, value) in wanted.split(' ').filter_map(|pair| pair.split_once('=')) {
            assert_eq!(line[column], value, "{column}");
        }
    }
    assert_eq!([&rows[0]["worker_cpus"], &rows[0]["generator_cpu"]], ["1 3", "2"]);
    assert_eq!(rows[0]["caveats"], "A core is shared. | It has no huge pages.");
    // A misspelled column would always be empty.
    for lines in [&rows, &trials] {
        let unused = lines[0].keys().filter(|&column| lines.iter().all(|line| line[column].is_empty()));
        assert_eq!(Vec::from_iter(unused), [""; 0]);
    }
    assert!(printed(&mut penstock(&folder, "export --format csv")).contains(",\"1.10\","));
}

#[test]
fn labels_stay_text_and_cannot_steer_a_terminal() {
    let labels = [
        ("a \"b\",\nc", "a \"b\",\nc"),
        ("=1+1", "'=1+1"),
        ("+x", "'+x"),
        (" -x", "' -x"),
        ("@x", "'@x"),
        ("\x1b[2J\r\u{9b}\x7f\u{202e}é", "\\u{1b}[2J\\r\\u{9b}\\u{7f}\\u{202e}é"),
    ];
    let folder = stored(&labels.map(|(label, _)| label));
    let (lines, whole) = (sheet(&folder, "export --all --trials"), document(&folder, "export --all"));
    for (index, (label, in_csv)) in labels.into_iter().enumerate() {
        assert_eq!(lines[index * 4]["label"], in_csv);
        assert_eq!(whole["runs"][index]["label"], label);
    }
    for arguments in ["runs", "runs --json", "export", "export --format csv"] {
        let text = printed(&mut penstock(&folder, arguments));
        assert!(!text.contains(['\x1b', '\r', '\u{9b}', '\x7f', '\u{202e}']), "{arguments}");
    }
    assert_eq!(printed(&mut penstock(&folder, "runs")).lines().count(), 1 + labels.len());
}

#[test]
fn bad_input_exits_with_2_and_prints_no_result() {
    let folder = stored(&["a"]);
    folder.write("notes", "not a database");
    for (arguments, reason) in [
        ("export 1 9", "no run `9`"),
        ("export 1 --all", "cannot be used with"),
        ("runs --db notes", "not a database"),
        ("runs --db .", "a folder"),
        ("export --db absent.db", "no such file"),
    ] {
        let output = penstock(&folder, arguments).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(reason), "{arguments}");
    }
    assert!(!folder.path("absent.db").exists());
}

#[test]
fn a_read_only_store_is_read_and_gets_no_side_files() {
    let folder = stored(&["kept"]);
    let path = folder.path("odd ?#%.db");
    fs::rename(folder.path("results.db"), &path).unwrap();
    set_mode(&path, 0o444);
    for folder_mode in [0o555, 0o777] {
        set_mode(folder.root(), folder_mode);
        assert!(printed_unprivileged(&["export", "kept"], &[("PENSTOCK_DB", &path)]).contains("huge pages"));
        assert_eq!(folder.root().read_dir().unwrap().count(), 1);
    }
}

#[test]
fn the_default_store_is_in_the_first_place_that_can_be_written() {
    let folder = Folder::new();
    set_mode(folder.root(), 0o777);
    let (open, shut) = (folder.root(), Path::new("/proc/absent"));
    for (data, home, start) in [
        (open, open, "penstock/results.db"),
        (Path::new("relative"), open, ".local/share/penstock/results.db"),
        (shut, shut, "penstock-"),
    ] {
        let text =
            printed_unprivileged(&["runs"], &[("XDG_DATA_HOME", data), ("HOME", home), ("TMPDIR", open)]);
        assert!(text.starts_with(&format!("No runs in {}", folder.path(start).display())), "{text}");
    }
}
