#!/bin/bash
# Verify a .deb in a minimal Debian that has no Python, as an ordinary user with no network.
#
#   sudo packaging/prove_deb.sh PACKAGE.deb RESULTS [MIAS_ARCHIVE [DICOM_DIRECTORY]]
#
# Needs debootstrap, xvfb, xdotool and imagemagick. Look at RESULTS/*.png afterwards.
# BASE may name a directory that caches the base system between runs; WAIT is the delay before a screenshot, in seconds.
# PREVIOUS may name the last release's package, to verify an upgrade from it.
set -euo pipefail

run_as_user() {
    chroot --userspec=reader:reader "$root" /usr/bin/env -i -C /home/reader \
        HOME=/home/reader PATH=/usr/bin:/bin LANG=C.UTF-8 DISPLAY=:0 "$@"
}

run_as_root() {
    chroot "$root" /usr/bin/env DEBIAN_FRONTEND=noninteractive LC_ALL=C "$@"
}

log_step() {
    printf '\n== %s\n' "$*"
}

show_window() {
    local screenshot=$1 viewer
    shift
    run_as_user timeout 900 mammoview "$@" &
    viewer=$!
    timeout 60 xdotool search --sync --onlyvisible --name mammoview >/dev/null
    sleep "${WAIT:-40}"
    import -window root "$results/$screenshot"
    kill -0 "$viewer"
    kill "$(xdotool search --onlyvisible --name mammoview getwindowpid)"
    wait "$viewer" || true
}

hash_user_files() {
    (cd "$root/home/reader" && find . -type f -exec sha256sum {} + | sort)
}

# Runs in private mount, PID and (empty) network namespaces.
run_offline_checks() {
    mount -t proc proc "$root/proc"
    mount -t tmpfs tmpfs "$root/dev/shm"
    mkdir -p /tmp/.X11-unix
    install -d -m 1777 "$root/tmp/.X11-unix"
    mount --bind "$root/tmp/.X11-unix" /tmp/.X11-unix
    Xvfb :0 -screen 0 1600x1000x24 -ac -nolock -noreset 2>"$results/xvfb.log" &
    export DISPLAY=:0

    if [ -f "$root/data/previous.deb" ]; then
        log_step "A library and settings of the previous release survive the upgrade"
        run_as_root dpkg --install /data/previous.deb
        show_window previous.png --demo
        run_as_user sh -c 'cp -r "$(dirname "$(find . -name mammoview-library.json)")" clinic'
        show_window previous-library.png --library clinic
        cases=$(run_as_user mammoview library info clinic --cases | grep -c synthetic-)
        before=$(hash_user_files) tables=$(ls "$root/home/reader/clinic")
        run_as_root dpkg --install /data/mammoview.deb
        test "$before" = "$(hash_user_files)"
        test "$cases" = "$(run_as_user mammoview library info clinic --cases | grep -c synthetic-)"
        # Only the old settings name this library, and opening it recomputes its features for the new model.
        show_window upgraded.png
        test "$tables" != "$(ls "$root/home/reader/clinic")"
        test "$cases" = "$(run_as_user mammoview library info clinic --cases | grep -c synthetic-)"
    fi

    log_step "The PACS client loads, and names an unreachable server"
    run_as_user mammoview pacs echo --server dicom://NOBODY@127.0.0.1:11112 2>&1 | tee "$results/pacs.log" || true
    grep -q 127.0.0.1 "$results/pacs.log"
    log_step "Self-test: decoders, model and a demo lookup"
    run_as_user mammoview --self-test
    log_step "The window on the demo"
    show_window demo.png --demo
    if [ -f "$root/data/all-mias.tar.gz" ]; then
        log_step "A library from mini-MIAS"
        run_as_user mammoview library build /data/all-mias.tar.gz -o mias
        run_as_user tar -xzf /data/all-mias.tar.gz --wildcards --transform 's,.*/,,' '*mdb010.pgm'
        run_as_user mammoview query mdb010.pgm --library mias
        show_window mias.png mdb010.pgm --library mias
    fi
    if [ -d "$root/data/dicom" ]; then
        log_step "DICOM files"
        for file in "$root"/data/dicom/*; do
            run_as_user mammoview render "${file#"$root"}" -o rendered.png
            cp "$root/home/reader/rendered.png" "$results/${file##*/}.png"
        done
    fi

    log_step "Upgrading and uninstalling leave the user's files alone"
    before=$(hash_user_files)
    run_as_root dpkg --install /data/mammoview.deb
    run_as_user mammoview --help >/dev/null
    run_as_root dpkg --purge mammoview
    test ! -e "$root/opt/mammoview"
    test "$before" = "$(hash_user_files)"
    log_step "Passed"
}

if [ "$1" = --offline ]; then
    root=$2 results=$3
    run_offline_checks
    exit
fi

mkdir -p "$2"
results=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
root=$scratch/root
base=${BASE:-$scratch/base}

log_step "Installing in a minimal system"
[ -x "$base/usr/bin/apt-get" ] || debootstrap --variant=minbase bookworm "$base" >"$results/debootstrap.log"
cp -a "$base" "$root"
install -D -m 644 "$1" "$root/data/mammoview.deb"
[ -z "${PREVIOUS:-}" ] || install -m 644 "$PREVIOUS" "$root/data/previous.deb"
[ -z "${3:-}" ] || install -m 644 "$3" "$root/data/all-mias.tar.gz"
[ -z "${4:-}" ] || cp -r --no-preserve=mode "$4" "$root/data/dicom"
run_as_root apt-get update -qq
run_as_root apt-get install -y --no-install-recommends /data/mammoview.deb >"$results/install.log" 2>&1
run_as_root useradd --create-home reader
if run_as_root sh -c 'command -v python3 || command -v python'; then
    echo "The base system includes Python, so it cannot verify the bundled runtime." >&2
    exit 1
fi
unshare --mount --net --pid --fork --mount-proc "$0" --offline "$root" "$results"
