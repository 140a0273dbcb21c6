//! A network function in a virtual machine: Linux's router, booted from memory.

use std::{
    env,
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
    sync::OnceLock,
    time::Duration,
};

use super::{Order, Prepared, installed::need, prepared::Launch, veth::shell};
use crate::{job::Routing, site::Site};

const VARIABLE: &str = "PENSTOCK_GUEST";
const READY: &str = "all configured";
/// Emulated guests that share a CPU boot slowly.
const BOOT_TIME: Duration = Duration::from_secs(300);
/// With no root to mount, the kernel panics once it has booted, and that ends QEMU.
const PROBE: &str = "qemu-system-x86_64 -accel kvm -cpu host -M q35 -m 256 -nodefaults -display none -no-reboot \
    -kernel \"$1/boot/vmlinuz-$2\" -append 'panic=-1 cryptomgr.notests'";
const KVM_SECONDS: u32 = 8;
pub(crate) const GUEST_MIB: usize = 256;

/// What a guest is made of.
pub(crate) struct Image {
    root: PathBuf,
    /// The kernel's.
    release: String,
}

impl Image {
    /// An error says what is missing.
    pub fn find() -> Result<Self, String> {
        if !cfg!(target_arch = "x86_64") {
            return Err("the lab makes virtual machines only on x86-64".into());
        }
        need("qemu-system-x86_64", "qemu-system-x86")?;
        need("modprobe", "kmod")?;
        let root = env::var_os(VARIABLE).filter(|it| !it.is_empty()).unwrap_or("/".into());
        let root = std::path::absolute(root).map_err(|error| format!("{VARIABLE} is no folder: {error}"))?;
        let releases = fs::read_dir(root.join("lib/modules")).into_iter().flatten().flatten();
        let releases = releases.filter_map(|entry| entry.file_name().into_string().ok());
        let release = releases.filter(|it| File::open(root.join(format!("boot/vmlinuz-{it}"))).is_ok()).max();
        let release = release.filter(|_| root.join("bin/busybox").exists()).ok_or_else(|| {
            format!(
                "{} lacks a kernel, its modules or busybox; Debian has them in linux-image-amd64 and \
                 busybox-static, or unpack those in a folder and name it in {VARIABLE}",
                root.display()
            )
        })?;
        Ok(Self { root, release })
    }

    /// Whether it boots under KVM. Inside another hypervisor, the device may be there and yet get nowhere.
    fn has_kvm(&self) -> bool {
        static FOUND: OnceLock<bool> = OnceLock::new();
        let boot = || {
            let mut probe = shell(&format!("exec timeout {KVM_SECONDS} {PROBE}"));
            probe.arg("guest").arg(&self.root).arg(&self.release).stdin(Stdio::null());
            probe.output().is_ok_and(|ended| ended.status.success())
        };
        *FOUND.get_or_init(boot)
    }
}

/// The guest's only program. Without ARP and IPv6 it sends nothing of its own.
fn init(Routing { links, routes, .. }: &Routing, mtu: usize) -> String {
    let mut script = "#!/bin/busybox sh\nset -e\n/bin/busybox --install -s /bin\nmount -t proc proc /proc\n\
        for module in /modules/*; do insmod $module; done\necho 1 >/proc/sys/net/ipv4/ip_forward\n"
        .to_owned();
    for (port, link) in links.iter().enumerate() {
        script +=
            &format!("ip link set eth{port} mtu {mtu} up\nip address add {} dev eth{port}\n", link.address);
        script.extend(link.neighbors.iter().map(|(ip, mac)| format!("arp -i eth{port} -s {ip} {mac}\n")));
    }
    for route in routes {
        let (gateway, _) = links[usize::from(route.port)].neighbors[usize::from(route.neighbor)];
        script += &format!("ip route add {} via {gateway}\n", route.prefix);
    }
    script + &format!("echo {READY}\nwhile :; do sleep 86400; done\n")
}

/// Packs the file `init` with what it needs from the image in `$1`, of release `$2`.
const PACK: &str = r#"mkdir -p root/bin root/modules root/proc
cp "$1/bin/busybox" root/bin && install -m 755 init root
modprobe -C /dev/null -d "$1" -S "$2" --show-depends -a virtio_pci virtio_net |
  awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | {
  n=10; while read -r module; do cp "$module" "root/modules/$((n += 1))-${module##*/}"; done; }
(cd root && find . | bin/busybox cpio -o -H newc >../initramfs)
"#;

/// A router for `order`, whose plugs are the paths of vhost-user sockets.
pub(super) fn prepare(order: &Order) -> Result<Prepared, String> {
    let (image, site) = (Image::find()?, Site::new()?);
    let (routing, wiring) = order.routing().zip(order.wiring).ok_or("a guest can only be a router")?;
    let init = init(routing, order.mtu());
    site.write("init", [&init])?;
    let has_kvm = image.has_kvm();
    // Emulating, QEMU 7.2 crashes on a vhost-user device that has MSI-X.
    let (engine, vectors) = if has_kvm { ("kvm -cpu host", "") } else { ("tcg", ",vectors=0") };
    let device = |(port, socket): (usize, &String)| {
        format!(
            " -chardev socket,id=c{port},path={socket} -netdev vhost-user,id=n{port},chardev=c{port} \
             -device virtio-net-pci,netdev=n{port},mac={},rx_queue_size=1024,tx_queue_size=1024,romfile={vectors}",
            routing.links[port].mac
        )
    };
    let mut command = shell(&format!(
        "{PACK}exec qemu-system-x86_64 -accel {engine} -M q35,memory-backend=ram -m {GUEST_MIB} \
         -object memory-backend-memfd,id=ram,size={GUEST_MIB}M,share=on -nodefaults -display none \
         -serial stdio -no-reboot -kernel \"$1/boot/vmlinuz-$2\" -initrd initramfs \
         -append 'console=ttyS0 quiet panic=-1 ipv6.disable=1 cryptomgr.notests no_timer_check'{}",
        String::from_iter(wiring.plugs.iter().enumerate().map(device))
    ));
    command.arg("guest").arg(&image.root).arg(&image.release);
    let mut launch = Launch::new(order, site, command, READY, format!("Linux {}", image.release));
    (launch.cpus, launch.delay) = (order.worker_list(), BOOT_TIME);
    launch
        .handicaps
        .extend((!has_kvm).then(|| "The virtual machines were emulated, as KVM did not boot them.".into()));
    launch.prepared(order, &init)
}
