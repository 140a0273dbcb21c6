//! Network namespaces, veth pairs and a patch between ports.

use std::{
    fs::File,
    os::fd::{AsFd, AsRawFd, OwnedFd},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use penstock_packet::offload::Large;
use penstock_runtime::{BATCH, Batch, Context, Offload, Packet, Pool, PoolPart, wait_readable};
use rustix::{
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use crate::{
    Device, DeviceSpec, PortError, Sleep, open_all,
    xdp::{Flags, Staging, attach, open_queues},
};

/// Moves this thread, and what it starts from now on, to a new network namespace.
pub fn isolate() -> File {
    // SAFETY: nothing in this process relies on the thread's network namespace.
    assert_eq!(unsafe { libc::unshare(libc::CLONE_NEWNET) }, 0, "this test needs root");
    File::open("/proc/thread-self/ns/net").unwrap()
}

pub fn sh(script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{script}\n{text}");
    text
}

pub fn until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_done() {
        assert!(Instant::now() < deadline, "never {what}");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A pair on which the kernel itself sends nothing.
pub fn quiet_veth(ours: &str, peer: &str, options: &str) {
    sh(&format!(
        "ip link add {ours} {options} type veth peer name {peer} {options}
        for end in {ours} {peer}; do ip link set $end addrgenmode none; ip link set $end up; done"
    ));
    until("up", || sh("ip link").matches("state UP").count() == sh("ip link").matches(",UP").count());
}

/// A namespace whose `eth` is the peer of `ours`, with addresses that end in `number`.
pub struct Host(File);

impl Host {
    pub fn behind(ours: &str, number: u8, mtu: usize) -> Self {
        let host = Self(thread::spawn(isolate).join().unwrap());
        let path = format!("/proc/{}/fd/{}", std::process::id(), host.0.as_raw_fd());
        sh(&format!("ip link add {ours} mtu {mtu} up type veth peer name eth mtu {mtu} netns {path}"));
        host.sh(&format!(
            "ip link set eth up; ip addr add 10.0.0.{number}/24 dev eth; ip addr add fd00::{number}/64 dev eth nodad"
        ));
        host
    }

    pub fn sh(&self, script: &str) -> String {
        let inside = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network)).map(|()| sh(script))
        };
        thread::scope(|scope| scope.spawn(inside).join()).unwrap().unwrap()
    }
}

/// A packet socket on an interface.
pub struct Wire(OwnedFd);

impl Wire {
    pub fn on(name: &str) -> Self {
        let socket =
            net::socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None).unwrap();
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Recv, Some(Duration::from_secs(60))).unwrap();
        // SAFETY: all zeroes are an address, and the call reads only that.
        unsafe {
            let mut address: libc::sockaddr_ll = std::mem::zeroed();
            (address.sll_family, address.sll_protocol) =
                (libc::AF_PACKET as u16, (libc::ETH_P_ALL as u16).to_be());
            address.sll_ifindex = net::netdevice::name_to_index(&socket, name).unwrap() as i32;
            assert_eq!(
                libc::bind(socket.as_raw_fd(), (&raw const address).cast(), size_of_val(&address) as u32),
                0
            );
        }
        Self(socket)
    }

    pub fn send(&self, frame: &[u8]) {
        net::send(&self.0, frame, SendFlags::empty()).unwrap();
    }

    pub fn receive(&self) -> Vec<u8> {
        let mut frame = vec![0; 1 << 16];
        let (len, _) =
            rustix::io::retry_on_intr(|| net::recv(&self.0, &mut frame[..], RecvFlags::empty())).unwrap();
        frame[..len].into()
    }
}

/// Open devices, and the thread that polls them.
pub struct Rig {
    pub devices: Vec<Device>,
    pub context: Context,
}

impl Rig {
    pub fn new() -> Self {
        let pool = Pool::new(&[PoolPart { node: None, buffers: 14_000 }]).unwrap();
        Self { devices: Vec::new(), context: Context::new(pool.buffers(0)) }
    }

    pub fn open(&mut self, device: &str) -> Result<(), PortError> {
        let spec: DeviceSpec = device.parse().unwrap();
        self.devices.extend(open_all(&[("port", &spec)], self.context.buffers.pool())?);
        Ok(())
    }

    /// With the memory that zero-copy mode uses, which no virtual interface would be given.
    pub fn open_staged(&mut self, interface: &str) {
        let spec = interface.parse().unwrap();
        let (shared, link, _) = attach(&spec).unwrap();
        let (pool, flags) = (self.context.buffers.pool(), Flags::XDP_COPY | Flags::XDP_USE_SG);
        let seats = crate::seat::Seat::row(1);
        seats[0].replace(open_queues::<Staging>(&spec, &shared, pool, flags).unwrap().pop());
        let queues = crate::xdp::keeper::queues(&seats);
        self.devices.push(Device { queues, keeper: Box::new(link), flow_offload: None });
    }

    /// What has come on any queue.
    pub fn receive(&mut self) -> Vec<Vec<u8>> {
        let mut batch = Batch::new();
        for queue in self.devices.iter_mut().flat_map(|device| &mut device.queues) {
            queue.receive(&mut self.context, &mut batch, BATCH);
        }
        let pool = self.context.buffers.pool();
        let frames = batch.iter().map(|packet| pool.contiguous(packet, &mut Vec::new()).to_vec()).collect();
        self.context.buffers.free_all(batch);
        frames
    }

    pub fn next_frame(&mut self) -> Vec<u8> {
        let mut frames = Vec::new();
        until("received", || {
            frames = self.receive();
            !frames.is_empty()
        });
        assert_eq!(frames.len(), 1);
        frames.remove(0)
    }

    /// Says whether the first port took it.
    pub fn send(&mut self, frame: &[u8]) -> bool {
        let mut batch = vec![self.context.buffers.packet_from(&[frame]).unwrap()];
        self.devices[0].queues[0].send(&mut self.context, &mut batch);
        batch.pop().map(|packet| self.context.buffers.free(packet)).is_none()
    }

    pub fn dropped(&self, reason: &str) -> u64 {
        self.context.drops.counts().iter().find(|(name, _)| *name == reason).map_or(0, |(_, count)| count)
    }

    /// Forwards between the first two devices during `work`, sleeping when there is nothing to do.
    /// Gives the offloads of the large segments that it cut up.
    pub fn patch(&mut self, work: impl FnOnce() + Send) -> Vec<Offload> {
        let (is_done, mut batch, mut offloads) = (AtomicBool::new(false), Batch::new(), Vec::new());
        thread::scope(|scope| {
            scope.spawn(|| {
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
                is_done.store(true, Relaxed);
                outcome.unwrap();
            });
            while !is_done.load(Relaxed) {
                for from in [0, 1] {
                    self.devices[from].queues[0].receive(&mut self.context, &mut batch, BATCH);
                    for packet in std::mem::take(&mut batch) {
                        offloads.extend(self.cut(packet, &mut batch));
                    }
                    self.devices[1 - from].queues[0].send(&mut self.context, &mut batch);
                    self.context.buffers.free_all(batch.drain(..));
                }
                let sleeps = self.devices.iter_mut().map(|device| match device.queues[0].sleep() {
                    Sleep::Until(descriptor) => descriptor,
                    other => panic!("{other:?}"),
                });
                wait_readable(&sleeps.collect::<Vec<_>>(), Some(Duration::from_millis(100)));
            }
        });
        offloads
    }

    fn cut(&mut self, packet: Packet, batch: &mut Batch) -> Option<Offload> {
        let buffers = &mut self.context.buffers;
        let Some(offload) = buffers.pool().offload(&packet) else {
            batch.push(packet);
            return None;
        };
        let frame = buffers.pool().contiguous(&packet, &mut Vec::new()).to_vec();
        buffers.free(packet);
        let (large, size) =
            (Large::read(&frame, offload.checksum_start.into(), true)?, offload.segment?.size);
        large.cut(&frame, size.into(), |headers, data| batch.extend(buffers.packet_from(&[headers, data])));
        Some(offload)
    }

    /// Closes everything, and checks that every buffer is back.
    pub fn finish(mut self) {
        for queue in self.devices.iter_mut().flat_map(|device| &mut device.queues) {
            queue.close(&mut self.context);
        }
        let pool = Arc::clone(self.context.buffers.pool());
        drop(self.context);
        assert_eq!(pool.outstanding(), 0);
    }
}
