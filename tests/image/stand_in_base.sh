#!/usr/bin/env bash
# Lays out in $1 a root file system like python:3.13-slim-trixie, for where no image can be pulled.
set -euo pipefail
root=$1

# As in the official image: no manuals, package lists, downloads or bytecode, and dpkg does not sync.
mmdebstrap --quiet --variant=minbase --include=python3,python3-venv,ca-certificates \
    --dpkgopt=force-unsafe-io --dpkgopt='path-exclude /usr/share/'{doc,locale,man}'/*' \
    --aptopt='Acquire::Languages "none"' trixie "$root"
chroot "$root" python3 -m venv /usr/local
printf '%s\n' 'Dir::Cache::pkgcache "";' 'Dir::Cache::srcpkgcache "";' \
    'DPkg::Post-Invoke { "rm -f /var/cache/apt/archives/*.deb"; };' >"$root/etc/apt/apt.conf.d/slim"
find "$root/usr" -name __pycache__ -prune -exec rm -rf {} +
