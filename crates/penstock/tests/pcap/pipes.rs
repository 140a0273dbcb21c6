use std::{
    fs::File,
    io::{Read, Write},
    thread::{self, JoinHandle},
};

use rustix::{
    fs::{CWD, Mode, mkfifoat},
    process::Signal,
};

use crate::{
    common::{
        capture::{HEADER_LEN, PCAP, PCAPNG, records, timed},
        eventually, frames, mirror,
        process::Folder,
        run::Run,
    },
    copying,
    merging::{dealt, merging},
};

fn with_pipe() -> Folder {
    let folder = Folder::new();
    mkfifoat(CWD, folder.path("pipe"), Mode::RWXU).unwrap();
    folder
}

/// Opening a pipe waits for its other end, so a test that is to fail in time leaves it to a thread.
fn at_far_end<T: Send + 'static>(
    folder: &Folder,
    writes: bool,
    work: impl FnOnce(File) -> T + Send + 'static,
) -> JoinHandle<T> {
    let path = folder.path("pipe");
    thread::spawn(move || work(File::options().read(!writes).write(writes).open(path).unwrap()))
}

#[test]
fn a_slow_pipe_holds_back_the_merge() {
    for format in [PCAP, PCAPNG] {
        let (folder, (all, [first, second])) = (with_pipe(), dealt());
        folder.write("first.pcap", PCAP.file(&first));
        let (piped, pause_at) = (format.file(&second), format.file(&second[..100]).len() + 30);
        let (front, back) = (piped[..pause_at].to_vec(), &piped[pause_at..]);
        let writer = at_far_end(&folder, true, move |mut pipe| pipe.write_all(&front).map(|()| pipe));
        let run = Run::start(&folder, &merging("first.pcap", "pipe"));
        run.wait_for_port("b", "rx_packets", 100);
        writer.join().unwrap().unwrap().write_all(back).unwrap();
        run.ends_with(0);
        assert!(records(&folder.read("out.pcap")) == all);
    }
}

#[test]
fn a_silent_pipe_does_not_keep_a_run_from_stopping() {
    let (folder, sent) = (with_pipe(), timed(&frames([60, 61])));
    let front = [PCAP.file(&sent), vec![0; 5]].concat();
    let _writer = at_far_end(&folder, true, move |mut pipe| pipe.write_all(&front).map(|()| pipe));
    let run = Run::start(&folder, &copying("pipe", "out.pcap"));
    run.wait_for_port("b", "tx_packets", 2);
    run.stop();
    assert_eq!(records(&folder.read("out.pcap")), sent);
}

#[test]
fn an_output_may_be_a_pipe() {
    let (folder, sent) = (with_pipe(), timed(&frames(vec![1000; 1000])));
    folder.write("in.pcap", PCAP.file(&sent));
    let reader = at_far_end(&folder, false, |mut pipe| {
        let mut output = Vec::new();
        pipe.read_to_end(&mut output).map(|_| output)
    });
    Run::spawn(&folder, &copying("in.pcap", "pipe")).ends_with(0);
    assert!(records(&reader.join().unwrap().unwrap()) == sent);
}

#[test]
fn a_reader_that_leaves_fails_the_run() {
    let folder = with_pipe();
    folder.write("in.pcap", PCAP.file(&timed(&frames(vec![1000; 5000]))));
    at_far_end(&folder, false, |mut pipe| pipe.read_exact(&mut [0; HEADER_LEN]));
    Run::spawn(&folder, &copying("in.pcap", "pipe")).ends_with(1).assert_logged(&["pipe: Broken pipe"]);
}

#[test]
fn two_ports_cannot_read_one_pipe() {
    let config = mirror("a", "pcap:rx=pipe") + &mirror("b", "pcap:rx=./pipe");
    Run::spawn(&with_pipe(), &config).ends_with(2).assert_logged(&["another port reads the pipe"]);
}

#[test]
fn frames_from_a_pipe_that_stays_open_reach_the_output() {
    for live_port in [String::new(), mirror("live", "memif:a.sock,role=server")] {
        let (folder, sent) = (with_pipe(), timed(&frames([60, 61, 62])));
        let writer = at_far_end(&folder, true, |mut pipe| pipe.write_all(&PCAP.header()).map(|()| pipe));
        let run = Run::start(&folder, &(copying("pipe", "out.pcap") + &live_port));
        let mut pipe = writer.join().unwrap().unwrap();
        for (index, (time, frame)) in sent.iter().enumerate() {
            pipe.write_all(&PCAP.record(*time, frame, frame.len())).unwrap();
            let len = PCAP.file(&sent[..=index]).len();
            eventually("the frame in the output", || (folder.read("out.pcap").len() == len).then_some(()));
            assert_eq!(records(&folder.read("out.pcap"))[index].1, *frame);
        }
        run.stop().assert_drops(&[]);
    }
}

#[test]
fn one_signal_ends_a_run_that_waits_for_an_input_pipe() {
    for (signal, has_writer) in [(Signal::TERM, false), (Signal::TERM, true), (Signal::INT, true)] {
        let folder = with_pipe();
        let run =
            Run::spawn(&folder, &(mirror("live", "memif:a.sock,role=server") + &copying("pipe", "out.pcap")));
        run.wait_for_control_socket();
        let writer = has_writer.then(|| at_far_end(&folder, true, |pipe| pipe));
        eventually("the pipe to open", || writer.as_ref().is_none_or(JoinHandle::is_finished).then_some(()));
        assert!(!folder.path("a.sock").exists(), "a socket listens before the inputs are open");
        run.abandon_with(signal);
        assert!(!folder.path("a.sock").exists() && !folder.path("out.pcap").exists());
    }
}

#[test]
fn one_signal_ends_a_run_that_waits_for_an_output_pipe() {
    let folder = with_pipe();
    let ports = [("a", "pcap:tx=new.pcap"), ("b", "pcap:tx=pipe"), ("c", "memif:c.sock,role=server")];
    let run = Run::spawn(&folder, &ports.map(|(name, device)| mirror(name, device)).concat());
    let made = || ["c.sock", "new.pcap"].map(|name| folder.path(name).exists());
    eventually("all else to open", || (made() == [true; 2]).then_some(()));
    run.abandon_with(Signal::TERM);
    assert_eq!(made(), [false; 2]);
}

#[test]
fn a_run_that_has_to_be_killed_leaves_no_socket() {
    let folder = with_pipe();
    folder.write("in.pcap", PCAP.file(&timed(&frames([65_000; 100]))));
    let reader =
        at_far_end(&folder, false, |mut pipe| pipe.read_exact(&mut [0; HEADER_LEN + 1]).map(|()| pipe));
    let run =
        Run::start(&folder, &(copying("in.pcap", "pipe") + &mirror("live", "memif:a.sock,role=server")));
    let _pipe = reader.join().unwrap().unwrap();
    // The pipe has no room for a second frame, so its worker can never finish.
    eventually("two frames", || (run.show("ports")["a"]["rx_packets"].as_u64() >= Some(2)).then_some(()));
    run.insist_on_ending();
    assert!(!folder.path("a.sock").exists());
}
