#!/bin/sh
# Makes a generator's machine and two devices' out of network namespaces, cables them in a ring, starts
# a node on each, and runs its arguments on a fourth that reaches them only over TLS.
# It must be started in new user, network, mount and process namespaces.
set -eu
PATH=$PATH:/usr/sbin:/sbin
mount -t tmpfs none /run
ip link set lo up
ip link add control type bridge
ip address add 192.0.2.254/24 dev control
ip link set control up

echo a-token-that-is-long-enough-for-a-node >token
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=penstock -keyout key.pem \
    -out cert.pem -addext subjectAltName=IP:192.0.2.1,IP:192.0.2.2,IP:192.0.2.3 \
    -addext basicConstraints=CA:FALSE 2>/dev/null

for n in 1 2 3; do
    ip netns add "m$n"
    # Linux must send nothing of its own on the links.
    ip netns exec "m$n" sh -c '! cd /proc/sys/net/ipv6/conf || echo 1 >default/disable_ipv6'
    ip link add "to$n" type veth peer name control netns "m$n"
    ip link set "to$n" master control up
    ip -n "m$n" address add "192.0.2.$n/24" dev control
    ip -n "m$n" link set control up
done

cable() {
    ip link add "$2" netns "$1" mtu 2000 type veth peer name "$4" netns "$3" mtu 2000
    ip -n "$1" link set "$2" up
    ip -n "$3" link set "$4" up
}
cable m1 near m2 near
cable m2 far m3 far
cable m3 near m1 far

for n in 1 2 3; do
    ip netns exec "m$n" "$PENSTOCK" node --listen "192.0.2.$n:9400" --allow packet:near --allow packet:far \
        --token-file token --tls-cert cert.pem --tls-key key.pem 2>"node$n.log" &
    until grep -qs listening "node$n.log"; do
        kill -0 $!
        sleep 0.05
    done
done
SSL_CERT_FILE=cert.pem "$@"
ip netns exec m2 cat /sys/class/net/far/statistics/tx_packets >between
