//! `penstock report` on a store. What reports say is tested in their own crate.

mod common;

use std::process::Command;

use common::process::{Folder, Process};
use penstock_results::{Cell, Heading, Row, Store};

/// A folder whose `results.db` has a run of 20 Mpps labelled `before`, and then one of 30.
fn folder_with_runs() -> Folder {
    let folder = Folder::new();
    let store = Store::open(&folder.path("results.db")).unwrap();
    for (label, mpps) in [("before", 20.0), ("after", 30.0)] {
        let heading = Heading { suite: "quick".into(), label: Some(label.into()), ..Heading::default() };
        let run = store.begin_run(&heading).unwrap();
        let cell = Cell { workload: "ipv4".into(), device: "penstock".into(), ..Cell::default() };
        let measurement = store.begin_measurement(run, &cell, "mrr", "").unwrap();
        let row = Row { cell, method: "mrr".into(), mpps: Some(mpps), ..Row::default() };
        store.finish_measurements(&[(measurement, &[row])]).unwrap();
        store.finish_run(run).unwrap();
    }
    folder
}

#[track_caller]
fn report(folder: &Folder, arguments: &str, status: i32) -> Process {
    let mut command = Command::new(env!("CARGO_BIN_EXE_penstock"));
    command.arg("report").args(arguments.split_whitespace());
    let mut process = Process::spawn(command.current_dir(folder.root()).env("PENSTOCK_DB", "results.db"));
    assert_eq!(process.wait().code(), Some(status));
    process
}

#[test]
fn the_last_run_goes_to_a_page() {
    let folder = folder_with_runs();
    let process = report(&folder, "", 0);
    assert!(process.stdout().is_empty() && process.log().contains("penstock-report.html"));
    let page = String::from_utf8(folder.read("penstock-report.html")).unwrap();
    assert!(page.starts_with("<!DOCTYPE html>") && page.contains("30.0 Mpps") && !page.contains("20.0 Mpps"));
}

#[test]
fn markdown_goes_to_standard_output_or_a_file_and_the_first_run_is_the_baseline() {
    let folder = folder_with_runs();
    let text = report(&folder, "before 2 --format markdown", 0).stdout();
    assert!(text.contains("| 20.0 | 30.0 | 1.50× |"), "{text}");
    assert_eq!(report(&folder, "1 last --output table.md", 0).stdout(), "");
    assert_eq!(folder.read("table.md"), text.as_bytes());
    report(&folder, "--format html --output page.md", 0);
    assert!(folder.read("page.md").starts_with(b"<!DOCTYPE html>"));
}

#[test]
fn a_mistake_is_named_and_loses_nothing() {
    let folder = folder_with_runs();
    folder.write("penstock-report.html", "earlier");
    for (arguments, status, cause) in [
        ("1 nightly", 2, "no run `nightly`"),
        ("--db missing.db", 2, "missing.db"),
        ("--output ./results.db", 2, "is the result store"),
        ("--output nowhere/page.html", 1, "cannot write nowhere/page.html"),
    ] {
        assert!(report(&folder, arguments, status).log().contains(cause), "{arguments}");
    }
    assert_eq!(folder.read("penstock-report.html"), b"earlier");
    assert!(!folder.path("missing.db").exists());
    report(&folder, "1 2", 0);
}
