#!/bin/sh
# install.sh WHAT 'APT_PACKAGE...' DNF_PACKAGE BREW_CASK
# Installs a program if that needs no password, and otherwise prints the command to type.
set -eu

if command -v apt-get >/dev/null; then
    if [ "$(id -u)" = 0 ]; then as_root="env"; else as_root="sudo -n"; fi
    $as_root apt-get update -qq 2>/dev/null || true
    # The first that this release of the system has.
    for package in $2; do
        apt-cache show "$package" >/dev/null 2>&1 && break
    done
    $as_root apt-get install -y -qq "$package" >/dev/null 2>&1 && exit 0
    remedy="sudo apt-get install $package"
elif [ "$(uname)" = Darwin ]; then
    remedy="brew install --cask $4"
else
    remedy="sudo dnf install $3"
fi
echo "$1 is needed. Install it: $remedy" >&2
exit 1
