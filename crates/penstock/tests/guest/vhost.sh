# shellcheck shell=sh
# The guest's side of the vhost-user test.

start_hosts
talk

echo restart
eventually test -e restarted
talk

# As in a reboot, the rings stop and start again from nothing.
rmmod virtio_net
start_hosts
talk
