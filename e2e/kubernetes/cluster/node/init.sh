#!/bin/bash
# Process 1 of the node, in new mount, PID, cgroup, UTS and IPC namespaces. It builds a root in which
# the kubelet cannot change the machine, and then collects orphans. The node ends with it.
set -euo pipefail
[ $$ = 1 ]

mount --make-rprivate /
mount -t proc proc /proc

# All that the node writes is in memory, so it goes with the namespace.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -p /run/{programs,stand-ins,etc/upper,etc/work}
mkdir -m 1777 /run/tmp
mount --bind -o ro "$PROGRAMS" /run/programs
for folder in /var/lib /var/log /opt /dev/shm; do
	mount -t tmpfs -o mode=755 tmpfs $folder
done
mount -t overlay -o lowerdir=/etc,upperdir=/run/etc/upper,workdir=/run/etc/work overlay /etc
rm -rf /etc/{resolv.conf,hosts,machine-id,cni}
echo "nameserver $RESOLVER" >/etc/resolv.conf
printf '127.0.0.1 localhost\n%s node\n' "$NODE" >/etc/hosts
tr -d - </proc/sys/kernel/random/uuid >/etc/machine-id
hostname node

# A pod with hostUsers: false may mount proc and sysfs only if there is one with nothing mounted on it.
mkdir -m 700 /run/uncovered
for kind in proc sysfs; do
	mkdir /run/uncovered/$kind
	mount -t $kind $kind /run/uncovered/$kind
done

# The kernel's settings are read-only, except the network's, which belong to the namespace.
# The kubelet insists on writing six that are the whole machine's, so plain files stand in for those.
mount --bind -o ro /proc/sys /proc/sys
mount --bind /run/uncovered/proc/sys/net /proc/sys/net
for setting in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_maxkeys,keys/root_maxbytes}; do
	standIn=/run/stand-ins/${setting##*/}
	cat /proc/sys/$setting >"$standIn"
	mount --bind "$standIn" /proc/sys/$setting
done
mkfifo /run/stand-ins/kmsg
mount --bind /run/stand-ins/kmsg /dev/kmsg
exec 9<>/dev/kmsg

# /sys is read-only, and the roots of its cgroups are the cluster's own groups.
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
mount -o remount,bind,ro /sys
mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
while IFS=: read -r _ controllers _; do
	case $controllers in
	'') mount --mkdir -t cgroup2 cgroup2 /sys/fs/cgroup/unified ;;
	name=*) mount --mkdir -t cgroup -o "none,$controllers" cgroup "/sys/fs/cgroup/${controllers#name=}" ;;
	*) mount --mkdir -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers" ;;
	esac
done </proc/self/cgroup

mount -o remount,bind,ro /
# These peer groups are new, so no mount reaches the machine.
mount --make-rshared /

mkdir -p /etc/cni/net.d /opt/cni/bin
cp "$STATE/10-pods.conflist" /etc/cni/net.d/
cp /run/programs/lib/cni/{bridge,host-local,loopback,portmap} /opt/cni/bin/
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv6/conf/all/forwarding

echo "the node is isolated"
sleep infinity &
wait
