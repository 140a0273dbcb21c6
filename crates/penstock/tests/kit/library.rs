//! Packets, ports and encryption, in this process.

use penstock::{
    Packet, Port, Runtime,
    esp::{Decryptor, Encryptor, Refusal},
    ipv4,
};

use crate::{
    checksum,
    common::{assert_same_frames, eventually, frame, frames, process::Folder},
    mend_checksum, read_frames, udp, write_frames,
};

fn runtime() -> Runtime {
    Runtime::builder().spare_buffers(0).start().unwrap().0
}

fn all_packets(runtime: &Runtime) -> Vec<Packet> {
    std::iter::from_fn(|| runtime.packet(b"any")).collect()
}

#[test]
fn an_empty_pool_is_a_value_and_a_packet_dropped_on_any_thread_comes_back() {
    let runtime = runtime();
    let mut packets = all_packets(&runtime);
    let capacity = packets.len();
    assert!(capacity > 1000 && packets[0].try_clone().is_none());
    assert!(packets[0].splice(0..0, &[0; 3000]).is_err());
    std::thread::spawn(move || drop(packets)).join().unwrap();
    drop(runtime.packet(&[0; 9000]).unwrap());
    assert_eq!(all_packets(&runtime).len(), capacity);
}

#[test]
fn a_packet_can_outlive_its_runtime_whose_memory_then_goes_with_it() {
    let long = frame(2, 9000);
    let mut packet = runtime().packet(&long).unwrap();
    packet.splice(0..0, b"more").unwrap();
    assert!(packet.to_vec() == [b"more", &long[..]].concat());

    // Another test's pool could come to have the same addresses, but not the same file.
    let maps = || std::fs::read_to_string("/proc/self/maps").unwrap();
    let has_packet = |line: &&str| {
        let ends = line.split([' ', '-']).take(2).map(|end| usize::from_str_radix(end, 16).unwrap());
        ends.map(|end| end > packet.bytes().as_ptr().addr()).eq([false, true])
    };
    let mapping = maps().lines().find(has_packet).unwrap().to_owned();
    drop(packet);
    assert!(mapping.contains("penstock-buffers") && !maps().contains(&mapping));
}

#[test]
fn files_are_ports_and_another_runtimes_packets_are_copied() {
    let (folder, frames) = (Folder::new(), frames([60, 1514, 2049, 9000, 61]));
    write_frames(&folder, "in.pcap", &frames);
    let open = |way: &str, name: &str| {
        Runtime::builder()
            .device(format!("pcap:{way}={}", folder.path(name).display()))
            .start()
            .unwrap()
            .1
            .remove(0)
    };
    let (mut input, mut output, mut packets) = (open("rx", "in.pcap"), open("tx", "out.pcap"), Vec::new());
    while !input.has_ended().unwrap() {
        input.receive(&mut packets);
    }
    assert_eq!((output.send(&mut packets), packets.len()), (5, 0));
    output.flush().unwrap();
    assert_same_frames(&read_frames(&folder, "out.pcap"), &frames);
}

#[test]
fn a_frame_without_a_whole_header_is_counted_and_not_received() {
    let (folder, frames) = (Folder::new(), [1, 14, 13, 60].map(|len| vec![2; len]));
    write_frames(&folder, "in.pcap", &frames);
    let device = format!("pcap:rx={}", folder.path("in.pcap").display());
    let (mut input, mut packets) = (Runtime::builder().device(device).start().unwrap().1.remove(0), vec![]);
    while !input.has_ended().unwrap() {
        input.receive(&mut packets);
    }
    assert_eq!(Vec::from_iter(packets.iter().map(Packet::len)), [14, 60]);
    assert_eq!(input.drops(), [("runt-frame", 2)]);
}

#[test]
fn a_builder_shows_no_secret() {
    let shown = format!("{:?}", Runtime::builder().device("memif:a.sock,secret=sesame"));
    assert!(shown.contains("memif:a.sock") && !shown.contains("sesame"), "{shown}");
}

#[test]
fn what_a_port_has_no_link_or_room_for_stays_with_the_caller() {
    let folder = Folder::new();
    let device = |role: &str| format!("memif:{},role={role},ring=64", folder.path("link.sock").display());
    let (runtime, mut ports) = Runtime::builder().device(device("server")).start().unwrap();
    let mut packets = Vec::from_iter(frames([60; 100]).iter().map(|frame| runtime.packet(frame).unwrap()));
    assert_eq!((ports[0].is_up(), ports[0].send(&mut packets), packets.len()), (false, 0, 100));

    ports.extend(Runtime::builder().device(device("client")).start().unwrap().1);
    eventually("a link", || ports.iter_mut().all(Port::is_up).then_some(()));
    eventually("a full ring", || (ports[0].send(&mut packets) > 0).then_some(()));
    assert!(packets.len() >= 36 && packets[0].to_vec() == frame(100 - packets.len(), 60));
}

#[test]
fn mistakes_are_errors_that_name_their_cause() {
    let refusal = |builder: penstock::Builder| builder.start().unwrap_err().to_string();
    for (builder, wanted) in [
        (Runtime::builder().cores(0), "1 to 1024 cores, not 0"),
        (Runtime::builder().cpus("1023"), "cannot run on CPUs `1023`"),
        (Runtime::builder().cpus("one"), "`one` is not a CPU number"),
        (Runtime::builder().device("memfi:/a,secret=hush"), "memfi:/a: unknown kind of device `memfi`"),
        (Runtime::builder().device("pcap:rx=/no/such.pcap"), "/no/such.pcap"),
        (Runtime::builder().spare_buffers(usize::MAX), "more than 4 GiB"),
    ] {
        let text = refusal(builder);
        assert!(text.contains(wanted) && !text.contains("hush"), "{text}");
    }
    assert_eq!(runtime().spawn(1, |_| ()).unwrap_err().to_string(), "there is no core 1: the runtime has 1");
    assert!(Encryptor::new(1, &[0; 16]).unwrap_err().to_string().contains("not 16 in all"));
}

#[test]
fn a_workers_panic_stops_the_others() {
    let runtime = Runtime::builder().cores(2).start().unwrap().0;
    let patient =
        runtime.spawn(0, |runtime| eventually("the stop", || (!runtime.is_running()).then_some(7))).unwrap();
    let error = runtime.spawn(1, |_| panic!("out of ideas")).unwrap().join().unwrap_err();
    assert!(error.to_string().ends_with("panicked: out of ideas"), "{error}");
    assert_eq!(patient.join().unwrap(), 7);
}

#[test]
fn a_hop_leaves_every_checksum_right() {
    let runtime = runtime();
    for id in 0..=u16::MAX {
        let mut frame = udp(1, [20, 0, 0, 1], 64);
        frame[18..20].copy_from_slice(&id.to_be_bytes());
        mend_checksum(&mut frame);
        let mut packet = runtime.packet(&frame).unwrap();
        assert!(ipv4::count_hop(packet.bytes_mut()));
        assert_eq!((packet.bytes()[22], checksum(&packet.bytes()[14..34])), (63, 0));
        assert_eq!(ipv4::destination(packet.bytes(), packet.len()), Some([20, 0, 0, 1].into()));
        packet.bytes_mut()[14 + usize::from(id % 20)] ^= 1 << (id % 8);
        assert_eq!(ipv4::destination(packet.bytes(), packet.len()), None);
        packet.truncate(usize::from(id % 34));
        assert_eq!(
            (ipv4::destination(packet.bytes(), packet.len()), ipv4::count_hop(packet.bytes_mut())),
            (None, false)
        );
    }
}

#[test]
fn only_ipv4_headers_are_changed() {
    let (other, mut changed) = (frame(1, 100), frame(1, 100));
    assert!(!ipv4::count_hop(&mut changed) && !ipv4::set_checksum(&mut changed) && changed == other);
}

#[test]
fn mended_checksums_are_those_that_tshark_expects_needs_tshark() {
    let mut frames = Vec::new();
    for (is_ipv6, protocol) in [(false, 1), (false, 6), (false, 17), (true, 6), (true, 17), (true, 58)] {
        for (len, tag) in [(40u8, &[][..]), (41, &[0x81, 0, 0, 7])] {
            let mut payload = frame(frames.len(), 100)[50..][..len.into()].to_vec();
            (payload[0], payload[4], payload[5], payload[12], payload[13]) =
                (if is_ipv6 { 128 } else { 8 }, 0, len, 0x50, 0x10);
            let header = match is_ipv6 {
                true => [&[0x86, 0xdd, 0x60, 0, 0, 0, 0, len, protocol, 9][..], &[0x20; 32]].concat(),
                false => {
                    [&[8, 0, 0x45, 0, 0, 20 + len, 0, 0, 0, 0, 9, protocol, 0, 0][..], &[10; 8]].concat()
                }
            };
            let mut whole = [&[2; 12], tag, &header, &payload].concat();
            assert!((0..whole.len()).all(|cut| !penstock::mend_checksums(&mut whole[..cut])));
            assert!(penstock::mend_checksums(&mut whole));
            frames.push(whole);
        }
    }
    let folder = Folder::new();
    write_frames(&folder, "mended.pcap", &frames);
    let good = |layer: &str| format!("{layer}.checksum.status == 1");
    let filter =
        format!("(ipv6 || {}) && ({})", good("ip"), ["tcp", "udp", "icmp", "icmpv6"].map(good).join(" || "));
    let checks = ["ip", "tcp", "udp"].map(|layer| format!("-o{layer}.check_checksum:TRUE"));
    let mut tshark = std::process::Command::new("tshark");
    let listed =
        tshark.args(checks).args(["-nY", &filter, "-r"]).arg(folder.path("mended.pcap")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&listed.stdout).lines().count(), frames.len());
}

#[test]
fn frames_of_any_length_are_encrypted_and_only_authentic_ones_come_back() {
    let (runtime, key) = (runtime(), [9; 36]);
    let frames = frames((34..200).chain(1990..2060).chain([9000]));
    let mut packets = Vec::from_iter(frames.iter().map(|frame| runtime.packet(frame).unwrap()));
    packets.extend(runtime.packet(&[0; 33]));
    assert_eq!(
        Encryptor::new(7, &key).unwrap().encrypt(&mut packets, 34, 4),
        [(frames.len(), Refusal::Malformed)]
    );
    for ((packet, frame), sequence) in packets.iter().zip(&frames).zip(1u64..) {
        assert_eq!(packet.bytes()[..42], [&frame[..34], &(7 << 32 | sequence).to_be_bytes()].concat());
        assert_eq!(packet.len(), 34 + 16 + (frame.len() - 34 + 2).next_multiple_of(4) + 16);
    }

    let mut forged = packets[100].try_clone().unwrap();
    forged.bytes_mut()[60] ^= 1;
    packets.insert(0, forged);
    packets.extend([packets[5].try_clone(), runtime.packet(&[0; 40])].into_iter().flatten());
    let refused =
        Decryptor::new(7, &key).unwrap().decrypt(&mut packets, 34, |_, protocol| assert_eq!(protocol, 4));
    assert_eq!(
        refused,
        [(0, Refusal::Forged), (frames.len() + 1, Refusal::Replayed), (frames.len() + 2, Refusal::Malformed)]
    );
    assert_same_frames(&Vec::from_iter(packets.iter().map(Packet::to_vec)), &frames);
}
