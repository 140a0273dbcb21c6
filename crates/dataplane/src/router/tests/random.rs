use fastrand::Rng;
use penstock_runtime::cpu::Isa;

use super::*;

/// A packet of any kind that the router treats differently, often with a few bytes changed.
fn any_frame(random: &mut Rng) -> Vec<u8> {
    let family = random.usize(..2);
    let places = [FAR, FAR, OWN, OWN, NARROW, HOST, ["40.0.0.1", "2001:dba::1"], ["169.254.0.1", "ff02::1"]];
    let (from, to) = (HOST[family], random.choice(places).unwrap()[family]);
    let likely = [0, 0, 0, 1, 1, 3, 4, 5, 7, 8, 17, 43, 44, 58, 60, 68, 0x20, 0x9e];
    let mut noise = |len: usize| (0..len).map(|_| random.choice(likely).unwrap()).collect::<Vec<u8>>();
    let (choices, tail) = (noise(1), noise(64));
    let mut packet = match random.usize(..4) {
        0 => datagram(from, to, random.u8(..4), random.choice([48, 100, 1400, 5000]).unwrap()),
        1 => ping(from, to, &data(random.usize(..2000))),
        2 if family == 0 => with_options(ping(from, to, b""), &tail[..4 * random.usize(..=10)]),
        _ => packet(from, to, 64, choices[0], &tail[..random.usize(..=64)]),
    };
    for _ in 0..random.usize(..3) {
        let at = random.usize(..packet.len().min(64));
        packet[at] = if random.bool() { random.u8(..) } else { packet[at] ^ 1 << random.u8(..8) };
    }
    if family == 0 && usize::from(packet[0] & 0xf) * 4 <= packet.len() && random.usize(..10) > 0 {
        packet = edited(packet, |_| ());
    }
    inbound(&packet)
}

/// The rig also checks that nothing leaks or goes uncounted.
#[test]
fn batches_and_single_packets_meet_the_same_fate_and_only_sound_ones_leave() {
    let (mut together, mut alone) = (router(), Rig::with_isa(&settings(), Isa::Baseline));
    let (mut random, mtus, mut sent) = (Rng::with_seed(1), [1500, 9000, 1280], 0);
    for _ in 0..400 {
        let frames: Vec<_> = (0..random.usize(1..=256)).map(|_| any_frame(&mut random)).collect();
        let mut output = together.receive_all(0, &frames);
        let mut one_by_one: Output = frames.iter().flat_map(|frame| alone.receive(0, frame)).collect();
        // Order is kept within a family, but not between the two, and either may ask for a neighbour.
        for output in [&mut output, &mut one_by_one] {
            output
                .sort_by_key(|(port, frame)| (*port, (frame[0] & 1 == 1).then(|| frame.clone()), frame[12]));
        }
        assert!(output == one_by_one);
        assert_eq!(together.drops(), alone.drops());
        for (port, frame) in &output {
            let len = match be16(frame, 12) {
                0x0800 => ipv4::View::new(&frame[14..]).unwrap().total_len(),
                0x0806 => 28,
                _ => ipv6::View::new(&frame[14..]).unwrap().total_len(),
            };
            assert!(len == frame.len() - 14 && len <= mtus[*port]);
        }
        sent += output.len();
        let pause = std::time::Duration::from_millis(random.u64(..2000));
        assert_eq!(together.wait(pause), alone.wait(pause));
    }
    assert!(sent > 10_000, "only {sent} frames left");
}
