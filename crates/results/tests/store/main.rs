//! The store, through its public interface and through SQL.

mod processes;
mod refusals;

use std::path::PathBuf;

use penstock_results::{Cell, Heading, Ratio, Row, Run, Store, Trial, check_label};
use rusqlite::Connection;
use serde_json::Value;
use tempfile::TempDir;

/// A run with every field in use. Its figures are made up.
const SAMPLE: &str = include_str!("v1.json");

fn sample() -> Run {
    serde_json::from_str(SAMPLE).unwrap()
}

fn place() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("results?#%.db");
    (folder, path)
}

fn write(store: &Store, run: &Run) -> i64 {
    let id = store.begin_run(&run.heading).unwrap();
    for each in &run.measurements {
        let measurement = store.begin_measurement(id, &each.cell, &each.method, &each.configuration).unwrap();
        each.max_load.into_iter().for_each(|pps| store.set_max_load(measurement, pps).unwrap());
        each.trials.iter().for_each(|trial| store.add_trial(measurement, trial).unwrap());
        store.finish_measurements(&[(measurement, &each.results)]).unwrap();
    }
    store.finish_run(id).unwrap();
    id
}

fn begin(store: &Store) -> (i64, i64) {
    let run = store.begin_run(&Heading::default()).unwrap();
    (run, store.begin_measurement(run, &Cell::default(), "mrr", "").unwrap())
}

#[test]
fn a_run_comes_back_as_it_was_written() {
    let (folder, _) = place();
    let (path, wanted) = (folder.path().join("new/folders/results.db"), sample());
    let store = Store::open(&path).unwrap();
    let id = std::thread::spawn(move || write(&store, &sample())).join().unwrap();
    let store = Store::open_existing(&path).unwrap();
    let run = store.run(id).unwrap();
    assert_eq!((&run.heading, &run.measurements), (&wanted.heading, &wanted.measurements));
    assert!(humantime::parse_rfc3339(&run.started).is_ok() && run.finished >= Some(run.started));

    let [summary] = &store.runs().unwrap()[..] else { panic!("not one run") };
    assert_eq!((summary.results, summary.failed, summary.skipped), (9, 1, 1));
    assert_eq!((summary.host.as_deref(), summary.commit.as_deref()), (Some("lab"), Some("0012345")));
    drop(store);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1, "side files are left");
}

#[test]
fn a_run_is_found_by_number_by_label_or_as_the_last() {
    let (_folder, path) = place();
    let store = Store::open(&path).unwrap();
    assert!(store.find("last").unwrap_err().to_string().contains("no runs yet"));
    for label in ["base", "1", "base", "002", "77", "last", "x' OR 1 --"] {
        store.begin_run(&Heading { label: Some(label.into()), ..Heading::default() }).unwrap();
    }
    for (name, id) in [("1", 1), ("base", 3), ("002", 4), ("77", 5), ("last", 7), ("x' OR 1 --", 7)] {
        assert_eq!(store.find(name).unwrap(), id, "{name}");
    }
    for name in ["8", "", "BASE", "bas%", "99999999999999999999"] {
        assert!(store.find(name).unwrap_err().to_string().contains("has no run"), "{name}");
    }
}

#[test]
fn a_label_that_would_name_another_run_is_refused() {
    for (label, reason) in [("last", "latest run"), ("", "empty"), (" ", "empty"), ("77", "run 77")] {
        assert!(check_label(label).unwrap_err().contains(reason), "{label}");
    }
    for label in ["base", "002", "1.10", "Last", "99999999999999999999"] {
        assert_eq!(check_label(label), Ok(()));
    }
}

#[test]
fn figures_out_of_range_leave_the_rest_readable() {
    let (_folder, path) = place();
    let store = Store::open(&path).unwrap();
    let (run, measurement) = begin(&store);
    let trial = Trial { load: Some(f64::INFINITY), duration: f64::NAN, sent: u64::MAX, ..Trial::default() };
    store.add_trial(measurement, &trial).unwrap();
    let kept = Row { gbps: Some(f64::MAX), setup: Some("a\0b".into()), ..Row::default() };
    let ratio = Some(Ratio { value: f64::INFINITY, ..Ratio::default() });
    let row = Row { mpps: Some(f64::NAN), checked: Some(1 << 63), ratio, ..kept.clone() };
    store.finish_measurements(&[(measurement, &[row])]).unwrap();

    let (read, most) = (store.run(run).unwrap().measurements.remove(0), i64::MAX as u64);
    assert_eq!(read.trials, [Trial { sent: most, ..Trial::default() }]);
    assert_eq!(read.results, [Row { checked: Some(most), ..kept }]);
}

#[test]
fn results_are_set_all_or_none() {
    let (_folder, path) = place();
    let store = Store::open(&path).unwrap();
    let (run, measurement) = begin(&store);
    let rows = |methods: &[&str]| -> Vec<Row> {
        methods.iter().map(|&method| Row { method: method.into(), ..Row::default() }).collect()
    };
    store.finish_measurements(&[(measurement, &rows(&["first"]))]).unwrap();
    store.finish_measurements(&[(measurement, &rows(&["second"]))]).unwrap();
    let trap = "CREATE TRIGGER trap BEFORE INSERT ON results WHEN new.method = 'pdr'
                BEGIN SELECT raise(FAIL, 'trapped'); END";
    Connection::open(&path).unwrap().execute_batch(trap).unwrap();
    let other = store.begin_measurement(run, &Cell::default(), "mlr", "").unwrap();
    let (sound, trapped) = (rows(&["third"]), rows(&["ndr", "pdr"]));
    assert!(store.finish_measurements(&[(measurement, &sound), (other, &trapped)]).is_err());
    assert_eq!(Vec::from_iter(store.run(run).unwrap().rows().cloned()), rows(&["second"]));
}

#[test]
fn sql_sees_names_as_text_and_figures_as_numbers() {
    let (_folder, path) = place();
    write(&Store::open(&path).unwrap(), &sample());
    let query = "SELECT label, results.device, mpps, (SELECT sum(received) FROM trials) FROM results
                 JOIN measurements ON measurement = measurements.id JOIN runs ON run = runs.id
                 WHERE results.method = 'ndr'";
    let found = Connection::open(&path).unwrap().query_row(query, [], |record| record.try_into());
    assert_eq!(found, Ok(("1.10".to_owned(), "007".to_owned(), 5.0, 3_750_008)));
}

#[test]
fn a_version_1_store_opens_whole_and_takes_more_runs() {
    let (_folder, path) = place();
    Connection::open(&path).unwrap().execute_batch(include_str!("v1.sql")).unwrap();
    let run = Store::open_existing(&path).unwrap().run(1).unwrap();
    assert_eq!(run, sample());
    assert_holds(&serde_json::json!(run), &SAMPLE.parse().unwrap());
    assert_eq!(write(&Store::open(&path).unwrap(), &run), 2);
}

/// Fields may have been added since, but none renamed or removed, not even in the host crate's types.
fn assert_holds(found: &Value, wanted: &Value) {
    match wanted {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, wanted)| assert_holds(found.get(name).expect(name), wanted));
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, wanted)| assert_holds(&found[at], wanted))
        }
        _ => assert_eq!(found, wanted),
    }
}
