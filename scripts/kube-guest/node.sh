#!/bin/sh
# Makes the guest a node, and then runs what `on_node` asks for.
if ! grep -q '^share[0-9]* /outcome 9p ' /proc/mounts; then
    echo 'error: this starts a kubelet, so it runs only in the guest of scripts/kube-guest/run' >&2
    exit 2
fi

mount --make-rshared /
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /dev/pts /dev/shm /opt/bin /opt/cni/bin /etc/cni/net.d /var/lib/kubelet /var/log
mount -t devpts devpts /dev/pts
modprobe -a virtio_net overlay veth
echo 256 >/proc/sys/vm/nr_hugepages
hostname guest
ip link set lo up
ip link set eth0 up
ip address add 10.96.0.15/24 dev eth0
ip route add default via 10.96.0.1
ln -s ../usr/lib/os-release /etc/os-release
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
echo '127.0.0.1 localhost guest' >/etc/hosts
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
: >/etc/resolv.conf

# Programs start far sooner from memory than from the shared folder.
cp bin/containerd* bin/ctr bin/runc bin/kubelet /opt/bin
cp cni/* /opt/cni/bin
# Idle Go threads spin, which costs an emulator dear.
export PATH="/opt/bin:$PATH" GOMAXPROCS=2 GOGC=400

cat >/etc/cni/net.d/10-pods.conflist <<'END'
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.244.0.0/24"}}]}
END
cat >/etc/containerd.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/sandbox:1"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/opt/cni/bin"
END
cat >/etc/kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cpuManagerPolicy: static
reservedSystemCPUs: "0"
makeIPTablesUtilChains: false
localStorageCapacityIsolation: false
evictionHard: {memory.available: 50Mi}
runtimeRequestTimeout: 10m
END
cat >/opt/bin/start-kubelet <<END
#!/bin/sh
kubelet --config=/etc/kubelet.yaml --kubeconfig="$PWD/kubeconfig" --node-ip=10.96.0.15 --housekeeping-interval=60s \
    >>"$PWD/kubelet.log" 2>&1 &
echo \$! >/run/kubelet.pid
END
chmod +x /opt/bin/start-kubelet

containerd --config /etc/containerd.toml >containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do sleep 1; done
ctr --timeout 0 --namespace k8s.io images import images.tar
start-kubelet

while sleep 1; do
    [ -e request ] || continue
    mv request request.taken
    sh request.taken >answer.new 2>&1 || true
    mv answer.new answer
done
