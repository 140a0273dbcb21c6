# shellcheck shell=bash
# Sourced by the scripts that install Debian packages.

# provide PROGRAM PACKAGE
# Succeeds if PROGRAM is there, or is after installing PACKAGE as root or with passwordless sudo.
provide() {
    local program=$1 package=$2
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    command -v "$program" >/dev/null && return
    command -v apt-get >/dev/null || return
    if ((EUID != 0)); then
        sudo -n true 2>/dev/null || return
        apt=(sudo -n "${apt[@]}")
    fi
    echo "installing $package for $program" >&2
    # One unreachable source fails the update, and the package may still be had from another.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "$package" >/dev/null && command -v "$program" >/dev/null
}
