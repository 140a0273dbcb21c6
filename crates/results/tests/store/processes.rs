//! Writers in other processes, each of which is this test program run again.

use std::{
    env,
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

use penstock_results::{Cell, Heading, Row, Store, StoreError, Trial};

use crate::place;

const VARIABLE: &str = "PENSTOCK_TEST_WRITER";

struct Writer {
    child: Child,
    output: BufReader<ChildStdout>,
    /// Its run, and how many trials it has said are stored.
    done: (i64, u64),
}

impl Writer {
    /// Runs the calling test again, for [`Self::act_if_one`] to take over.
    fn start(path: &Path) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).env(VARIABLE, path);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(child.stdout.take().unwrap()), child, done: (0, 0) }
    }

    /// Writes until it is killed, or nobody listens.
    fn act_if_one() {
        let Some(path) = env::var_os(VARIABLE) else { return };
        let store = Store::open(path.as_ref()).unwrap();
        let run = store.begin_run(&Heading::default()).unwrap();
        for sent in 1.. {
            let measurement = store.begin_measurement(run, &Cell::default(), "mlr", "").unwrap();
            store.add_trial(measurement, &Trial { sent, ..Trial::default() }).unwrap();
            println!("stored {run} {sent}");
            store.finish_measurements(&[(measurement, &vec![Row::default(); 3])]).unwrap();
            // SQLite's lock is not fair, so a writer that never rests would starve the others.
            thread::sleep(Duration::from_micros(200));
        }
    }

    fn hear_of(&mut self, trials: u64) -> bool {
        let mut lines = (&mut self.output).lines().map(Result::unwrap);
        while self.done.1 < trials {
            let Some(line) = lines.next() else { return false };
            if let Some((run, sent)) = line.split_once("stored ").and_then(|(_, rest)| rest.split_once(' ')) {
                self.done = (run.parse().unwrap(), sent.parse().unwrap());
            }
        }
        true
    }

    fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.hear_of(u64::MAX);
    }

    fn assert_kept(&self, store: &Store) {
        let (run, trials) = self.done;
        let measurements = store.run(run).unwrap().measurements;
        let sent: Vec<u64> =
            measurements.iter().flat_map(|each| &each.trials).map(|trial| trial.sent).collect();
        assert!(sent.starts_with(&Vec::from_iter(1..=trials)), "{trials} were stored, but found {sent:?}");
        let (last, earlier) = measurements.split_last().unwrap();
        assert!(earlier.iter().all(|each| each.results.len() == 3) && matches!(last.results.len(), 0 | 3));
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.kill();
    }
}

#[test]
fn a_killed_writer_loses_nothing_and_its_claim_lapses() {
    Writer::act_if_one();
    let (_folder, path) = place();
    for round in 0..10 {
        let mut writer = Writer::start(&path);
        assert!(writer.hear_of(1 + round * 20));
        let (run, _) = writer.done;
        let refusal = Store::open_existing(&path).unwrap().claim_run(run);
        assert!(matches!(&refusal, Err(StoreError::Failed(why)) if why.contains("another process")));
        writer.kill();
        let store = Store::open(&path).unwrap();
        writer.assert_kept(&store);
        store.claim_run(run).unwrap();
        store.claim_run(run).unwrap();
    }
}

#[test]
fn a_store_whose_maker_was_killed_can_be_used() {
    Writer::act_if_one();
    for round in 0..30 {
        let (_folder, path) = place();
        let mut writer = Writer::start(&path);
        while !path.exists() && writer.child.try_wait().unwrap().is_none() {
            thread::sleep(Duration::from_micros(100));
        }
        thread::sleep(Duration::from_micros(round * round * 20));
        writer.kill();
        let store = Store::open(&path).unwrap();
        assert_eq!(store.begin_run(&Heading::default()).unwrap(), store.runs().unwrap().len() as i64);
    }
}

#[test]
fn several_processes_make_write_and_read_one_store() {
    Writer::act_if_one();
    let (_folder, path) = place();
    let mut writers: Vec<_> = (0..4).map(|_| Writer::start(&path)).collect();
    for trials in [1, 20, 40] {
        for writer in &mut writers {
            assert!(writer.hear_of(trials));
            writer.assert_kept(&Store::open_existing(&path).unwrap());
        }
    }
    let runs = Store::open(&path).unwrap().runs().unwrap();
    assert_eq!(runs.len(), 4);
}
