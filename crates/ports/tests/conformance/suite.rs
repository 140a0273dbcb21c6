//! The tests that hold for any kind. Each ends with a check that no buffer leaked.

use std::thread;

use penstock_ports::{DeviceSpec, Sleep, memif, open_all};
use penstock_runtime::{Context, wait_readable};

use crate::rig::{End, Frames, PATIENCE, Rig, eventually, frame};

pub fn frames_of_every_size_pass_in_order(rig: &mut Rig) {
    let longest = rig.peer.longest_frame();
    let lengths = (18..=2100).chain([4095, 4096, 4097, 8996]).filter(|&len| len < longest).chain([longest]);
    // A short frame behind each long one would overtake it, if they went different ways.
    let frames: Frames = lengths.flat_map(|len| [frame(len, len), frame(len << 16, 60)]).collect();
    frames.chunks(32).for_each(|frames| rig.exchange(frames));
    assert_eq!((rig.port.receive(), rig.port.context.drops.total()), (vec![], 0));
}

pub fn a_receive_keeps_to_its_limit(rig: &mut Rig) {
    let (frames, mut arrived): (Frames, _) =
        ((0..20).map(|number| frame(number, 60)).collect(), Frames::new());
    assert_eq!(rig.peer.send(&frames), 20);
    eventually("the frames", || {
        let more = rig.port.receive_on(0, 3);
        assert!(more.len() <= 3);
        arrived.extend(more);
        arrived.len() >= 20
    });
    assert_eq!(arrived, frames);
}

/// With no reader, each frame is either refused, kept in order, or counted by whoever lost it.
pub fn a_full_ring_loses_nothing_uncounted(rig: &mut Rig) {
    let frames: Frames = (0..20_000).map(|number| frame(number, 60)).collect();
    let (mut out, mut back) = (0, 0);
    for _ in 0..frames.len() / 200 {
        out += rig.port.send(&frames[out..out + 200]);
        back += rig.peer.send(&frames[back..back + 200]);
    }
    let mut arrived = [Frames::new(), Frames::new()];
    eventually("every frame to be accounted for", || {
        arrived[0].extend(rig.peer.receive());
        arrived[1].extend(rig.port.receive());
        let lost = [rig.peer.lost(), rig.port.context.drops.total()];
        [0, 1].map(|way| arrived[way].len() + lost[way] as usize) == [out, back]
    });
    for arrived in arrived {
        assert!((1..frames.len()).contains(&arrived.len()), "no ring was full");
        assert!(arrived == frames[..arrived.len()]);
    }
    rig.exchange(&frames[..10]);
}

pub fn a_frame_wakes_a_sleeper(rig: &mut Rig) {
    for number in 0..3 {
        let frames = [frame(number, 60)];
        eventually("a sleep that nothing ends", || {
            let queue = &mut rig.port.device.queues[0];
            let has_slept = match queue.sleep() {
                Sleep::Until(bell) if wait_readable(&[bell], Some(Default::default())).is_none() => {
                    assert_eq!(rig.peer.send(&frames), 1);
                    assert_eq!(wait_readable(&[bell], Some(PATIENCE)), Some(0));
                    true
                }
                _ => false,
            };
            queue.wake();
            has_slept
        });
        assert_eq!(rig.port.receive(), frames);
    }
}

pub fn the_link_goes_down_and_comes_back(rig: &mut Rig) {
    for number in 0..2 {
        rig.exchange(&[frame(number, 100)]);
        rig.peer.leave();
        eventually("the link to go down", || !rig.port.is_up());
        assert_eq!(rig.port.send(&[frame(9, 60)]), 0);
        rig.connect();
    }
    rig.exchange(&[frame(2, 100)]);
    assert_eq!(rig.port.context.drops.total(), 0);
}

/// The old queues are still open meanwhile, as they are while a worker has them.
pub fn a_dropped_keeper_hangs_up_and_frees_the_device(rig: &mut Rig) {
    rig.exchange(&[frame(0, 100)]);
    rig.port.hang_up();
    assert_eq!((rig.port.is_up(), rig.port.send(&[frame(1, 60)])), (false, 0));
    let again = End::open(&rig.port.spec.to_string()).unwrap();
    let mut old = std::mem::replace(&mut rig.port, again);
    rig.peer.leave();
    rig.connect();
    rig.exchange(&[frame(2, 100)]);
    assert_eq!(old.receive(), Frames::new());
    drop(old);
    rig.exchange(&[frame(3, 100)]);
}

pub fn a_failed_opening_disturbs_nothing(rig: &mut Rig) {
    let frames = [frame(0, 100)];
    assert_eq!(rig.peer.send(&frames), 1);
    let folder = tempfile::tempdir().unwrap();
    let taken = format!("vhost:{}/taken,role=server", folder.path().display());
    let (_rival, pool) = (End::open(&taken).unwrap(), rig.port.context.buffers.pool());
    let mut specs: Vec<DeviceSpec> = vec![taken.parse().unwrap()];
    // Its neighbour on the socket opens, and has to be undone.
    if let DeviceSpec::Memif(spec) = &rig.port.spec {
        specs.push(DeviceSpec::Memif(memif::Spec { id: 9, ..spec.clone() }));
    }
    assert!(open_all(&specs.iter().map(|spec| ("new", spec)).collect::<Vec<_>>(), pool).is_err());
    eventually("the frame from before", || rig.port.receive() == frames);
    rig.exchange(&frames);
}

pub fn a_queue_moves_between_threads(rig: &mut Rig) {
    for number in 0..3 {
        let (frames, port) = ([frame(number, 3000)], &mut rig.port);
        assert_eq!(rig.peer.send(&frames), 1);
        port.context = Context::new(port.context.buffers.pool().buffers(0));
        thread::scope(|scope| {
            scope.spawn(|| {
                eventually("the frame", || port.receive() == frames);
                assert_eq!(port.send(&frames), 1);
            });
        });
        eventually("the answer", || rig.peer.receive() == frames);
    }
    let (queue, pool) = (rig.port.device.queues.remove(0), rig.port.context.buffers.pool().clone());
    thread::spawn(move || { queue }.close(&mut Context::new(pool.buffers(0)))).join().unwrap();
}
