#!/bin/bash
# guest_kernel.sh SUITE FOLDER: unpacks the kernel of a Debian suite into an empty folder, for guest.py.
# It comes from the mirror that apt already uses. Nothing is installed, or loaded into this machine's kernel.
set -euo pipefail
suite=$1
cd "$2"

# The first list mounts the guest's root. The kernel loads those of the second when it needs them.
boot_modules=(virtio_pci 9pnet_virtio 9p overlay)
later_modules=(virtio_net dummy veth crc32_generic rdma_rxe rdma_ucm ib_uverbs nfsd nfsv3 nfsv4 fuse loop ext4
    crc32c_generic dm_mod cifs nls_utf8 cmac gcm ccm ctr ecb ghash_generic sha512_generic)

# A package list of its own leaves the machine's as it is.
mkdir -p apt/partial initramfs/{bin,modules}
mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
[ -n "$mirror" ] || { echo "apt knows no mirror of Debian; run apt-get update" >&2; exit 1; }
echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >apt/list
own=("-oDir::Etc::SourceList=$PWD/apt/list" -oDir::Etc::SourceParts=- "-oDir::State::Lists=$PWD/apt/lists"
    -oDir::State::Status=/dev/null "-oDir::Cache=$PWD/apt" -oAcquire::Languages=none -oAPT::Sandbox::User=root)
mkdir -p apt/lists/partial
apt-get -qq "${own[@]}" update
image=$(apt-cache "${own[@]}" depends linux-image-amd64 | awk '/Depends: linux-image/ && !seen++ {print $2}')
apt-get -qq "${own[@]}" download "$image" busybox-static
dpkg-deb -x "$image"_*.deb whole
dpkg-deb -x busybox-static_*.deb busybox

[ -d whole/lib/modules ] || ln -s usr/lib whole/lib
version=$(ls whole/lib/modules)
mv "whole/boot/vmlinuz-$version" vmlinuz
rm -rf "whole/lib/modules/$version"/kernel/{sound,drivers/{gpu,media,net/wireless,net/ethernet,scsi,usb,iio,staging}}
depmod -b whole "$version"

# unpack FOLDER MODULE...: copies them and what they depend on, and prints the files in the order of loading.
# A module that this kernel has built in, or lacks, is left out.
unpack() {
    local folder=$1 name file
    mkdir -p "$folder"
    for name in "${@:2}"; do
        modprobe -d whole -S "$version" -C /dev/null --show-depends "$name" 2>/dev/null || true
    done | awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r file; do
        name=$(basename "$file" .xz)
        xz -dcf "$file" >"$folder/$name"
        echo "$name"
    done
}
unpack initramfs/modules "${boot_modules[@]}" >initramfs/order
unpack "lib/modules/$version" "${later_modules[@]}" >/dev/null
cp "whole/lib/modules/$version"/modules.{builtin*,order} "lib/modules/$version"
depmod -b . "$version"

cp "$(find busybox -name busybox -type f -path '*bin/*')" initramfs/bin/
rm -rf whole apt busybox ./*.deb
