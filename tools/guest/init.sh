#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. Runs each of /commands and prints its result on the console, in
# lines that machine.py reads. The kernel's command line sets command_timeout.

/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
ip link set lo up
cd /tmp || exit

send() {
    echo "@@$1 $(gzip -1 | base64 -w 0)"
}

echo
uname -r | send release
for command in /commands/*; do
    timeout -s KILL "${command_timeout:?}" sh "$command" </dev/null >/stdout 2>/stderr
    echo $? | send status
    send stdout </stdout
    send stderr </stderr
    rm /stdout /stderr
done
dmesg | send log
stty -echo # returns once the console has sent everything
reboot -f
