#!/usr/bin/env bash
# Usage: sudo tests/systemd/boot.sh PACKAGE.deb
#
# Boots Debian with a real systemd in qemu, installs the package there, and runs guest.sh. The
# guest has no network and no GPU. Its root is made once, in build/systemd. For x86-64 hosts.
set -euo pipefail
# shellcheck source=packaging/prepare.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../packaging/prepare.sh"

work=$root/build/systemd
guest=$work/root

make_root() {
    local kernel
    rm -rf --one-file-system "$guest"
    mkdir -p "$work"
    debootstrap --variant=minbase --include=systemd-sysv,kmod,procps,libuv1,libcjson1 \
        bookworm "$guest" >"$work/debootstrap.log" || die "see $work/debootstrap.log"
    # This kernel has NVMe and ext4 built in, so it needs no modules and no initrd.
    kernel=$(chroot "$guest" apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ {print $2}')
    chroot "$guest" apt-get download -qq "$kernel"
    dpkg-deb --fsys-tarfile "$guest/$kernel"_*.deb | tar -xO --wildcards './boot/vmlinuz-*' >"$work/new"
    rm "$guest/$kernel"_*.deb "$guest"/var/cache/apt/archives/*.deb
    mv "$work/new" "$work/vmlinuz"
}

((EUID == 0)) || die "making the guest's root needs root"
need_program debootstrap debootstrap
need_program qemu-system-x86_64 qemu-system-x86
need_program mke2fs e2fsprogs
install_missing
[[ -f $work/vmlinuz ]] || make_root
[[ -f ${1:-} ]] || die "name the package, which cpack makes"

cp "$1" "$guest/root/cubatch.deb"
install "$root/tests/systemd/guest.sh" "$guest/root/"
rm -f "$work/disk"
mke2fs -q -t ext4 -d "$guest" "$work/disk" 1G
timeout 900 qemu-system-x86_64 -machine accel=kvm:tcg -m 1G -display none -no-reboot -nic none \
    -serial "file:$work/console.log" -kernel "$work/vmlinuz" \
    -drive "file=$work/disk,format=raw,if=none,id=disk" -device nvme,drive=disk,serial=disk \
    -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=1 systemd.run=/root/guest.sh
             systemd.run_success_action=reboot-force systemd.run_failure_action=reboot-force'
grep -ao 'guest: .*' "$work/console.log" || true
grep -aq 'guest: passed' "$work/console.log" || die "failed; see $work/console.log"
