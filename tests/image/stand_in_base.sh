#!/usr/bin/env bash
# Lays out in $1 a root file system like python:3.11-slim-bookworm, for where no image can be pulled.
set -euo pipefail
root=$1

debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$root"
chroot "$root" python3 -m venv /usr/local

# As in the official image: no manuals, package lists, downloads or bytecode, and dpkg does not sync.
printf '%s\n' force-unsafe-io 'path-exclude /usr/share/'{doc,locale,man}'/*' >"$root/etc/dpkg/dpkg.cfg.d/slim"
printf '%s\n' 'Acquire::Languages "none";' 'Dir::Cache::pkgcache "";' 'Dir::Cache::srcpkgcache "";' \
    'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };' >"$root/etc/apt/apt.conf.d/slim"
rm -rf "$root"/usr/share/{doc,locale,man}/* "$root"/var/lib/apt/lists/* "$root"/var/cache/apt/{archives/*.deb,*.bin}
find "$root/usr" -name __pycache__ -prune -exec rm -rf {} +
