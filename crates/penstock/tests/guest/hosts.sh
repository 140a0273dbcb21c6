# shellcheck shell=sh
# Two hosts in the guest, each a network namespace with one virtio NIC: 1 has slot 11, and 2 slot 12.

# eventually COMMAND...
eventually() {
    tries=600
    until "$@"; do
        tries=$((tries - 1))
        [ "$tries" -gt 0 ] || { echo "gave up waiting for $*" && exit 1; }
        sleep 0.2
    done
}

start_hosts() {
    modprobe virtio_net
    for host in 1 2; do
        nic=$(ls "/sys/bus/pci/devices/0000:00:1$host.0"/virtio*/net)
        [ -e "/run/netns/$host" ] || ip netns add $host
        ip link set "$nic" netns $host
        printf 'link set %s mtu 9000 up\naddress add 10.0.0.%s/24 dev %s\n' "$nic" $host "$nic" | ip -n $host -batch -
    done
}

on() {
    host=$1
    shift
    nsenter "--net=/run/netns/$host" "$@"
}

# Pings with small and jumbo frames, and copies a megabyte each way over TCP.
talk() {
    eventually on 1 ping -q -c1 -W1 10.0.0.2
    on 1 ping -q -c2 -i0.2 -w60 -s8972 -Mdo 10.0.0.2
    head -c 1000000 /dev/urandom >/tmp/sent
    for to in 1 2; do
        on $to timeout 120 busybox nc -l -p 500$to -e dd of=/tmp/received bs=64k &
        eventually on $((3 - to)) timeout 120 busybox nc 10.0.0.$to 500$to </tmp/sent
        wait $!
        cmp /tmp/sent /tmp/received
    done
}

