#!/bin/busybox sh
# The first process of a guest of guest.py, which passes NODE, KERNEL and SHARED in /settings.
# The root is the host's, read-only under an overlay in memory.
/bin/busybox mkdir -p /proc /host /over /new /sbin /usr/bin /usr/sbin
/bin/busybox --install -s
export PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root
set -e
. /settings
mount -t proc proc /proc
for module in $(cat /order); do insmod "/modules/$module"; done
nine="-t 9p -o trans=virtio,version=9p2000.L,msize=512000"
mount $nine,ro,cache=loose root /host
mount -t tmpfs over /over
mkdir /over/upper /over/work
mount -t overlay -o lowerdir=/host,upperdir=/over/upper,workdir=/over/work root /new
mount -t proc proc /new/proc
mount -t tmpfs run /new/run
mount -t sysfs sys /new/sys
mount -t devtmpfs dev /new/dev
mkdir -p /new/dev/shm /new/dev/pts /new/run/bin /new/usr/lib/modules
mount -t tmpfs shm /new/dev/shm
mount -t devpts pts /new/dev/pts
ln -s /proc/self/fd /new/dev/fd
mount -o bind "/host$KERNEL/lib/modules" /new/usr/lib/modules
mount $nine shared "/new$SHARED"
rm -f /new/etc/hosts
printf '127.0.0.1 localhost\n192.0.2.1 node1\n192.0.2.2 node2\n' >/new/etc/hosts
hostname "node$NODE"
ip link set lo up
ulimit -l unlimited
ulimit -n 65536

# The second serial port names one script at a time, and is told each exit status.
exec chroot /new /bin/sh -ec '
    modprobe virtio_net
    [ -e /sys/class/net/eth0 ] || ip link add eth0 type dummy
    ip address add "192.0.2.$0/24" dev eth0
    ip link set eth0 mtu 9000 up
    exec 3<>/dev/ttyS1
    stty raw -echo <&3
    set +e
    echo 0 >&3
    while read -r name <&3; do
        sh "$1/$name" <"$1/$name.in" >"$1/$name.out" 2>"$1/$name.err" 3>&-
        echo $? >&3
    done' "$NODE" "$SHARED/.rig"
