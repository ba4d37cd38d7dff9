# shellcheck shell=bash
# Trees made from Debian's packages, and the cache that keeps them between runs.

CACHE=${BOOTSHIFT_CACHE:-/var/cache/bootshift-dev}
DEBIAN_LIBRARY=$(realpath "${BASH_SOURCE[0]}")
export DEBIAN_LIBRARY

# cached RECIPE [WORD...]: prints the directory that `RECIPE DIRECTORY WORD...` filled.
# It is made again when the recipe or this file changes. A second caller waits for the first.
cached() {
    local recipe=$1 key entry
    shift
    key=$(cat "$recipe" "$DEBIAN_LIBRARY" | sha256sum | cut -c1-10)
    entry=$CACHE/$(IFS=- && echo "${recipe##*/}${1:+-}$*-$key")
    mkdir -p "$CACHE"
    (
        flock 9
        [ ! -d "$entry" ] || exit 0
        rm -rf --one-file-system "$entry.new"
        mkdir "$entry.new"
        if ! "$recipe" "$entry.new" "$@" >"$entry.log" 2>&1 </dev/null 9>&-; then
            tail -n 30 "$entry.log" >&2
            echo "$recipe $* failed; its log is $entry.log" >&2
            exit 1
        fi
        mv "$entry.new" "$entry"
    ) 9>"$entry.lock" || return
    echo "$entry"
}

triplet() {
    case $1 in
    amd64) echo x86_64-linux-gnu ;;
    arm64) echo aarch64-linux-gnu ;;
    armhf) echo arm-linux-gnueabihf ;;
    armel) echo arm-linux-gnueabi ;;
    *) echo "unknown architecture '$1': use amd64, arm64, armhf or armel" >&2 && return 1 ;;
    esac
}

# The mirror that this machine's apt uses, or $DEBIAN_MIRROR.
debian_mirror() {
    local mirror
    # shellcheck disable=SC2016 # apt expands it
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror: run apt-get update, or set DEBIAN_MIRROR" >&2 && return 1; }
    echo "$mirror"
}

# bootstrap DIRECTORY SUITE ARCH VARIANT PACKAGES [mmdebstrap options]
bootstrap() {
    local directory=$1 suite=$2 arch=$3 variant=$4 packages=$5 mirror settings
    shift 5
    mirror=$(debian_mirror)
    settings=$(apt-config dump Acquire::http Acquire::https Acquire::Check-Valid-Until Acquire::Check-Date)
    mmdebstrap --variant="$variant" --architectures="$arch" --include="$packages" ${settings:+"--aptopt=$settings"} \
        --aptopt='Acquire::Retries "3"' "$@" "$suite" "$directory" "deb $mirror $suite main"
}

# Lets this machine run ARM programs. qemu-user-static leaves that to systemd, which a container lacks.
enable_arm_programs() {
    local misc=/proc/sys/fs/binfmt_misc name
    [ -e $misc/register ] || mount -t binfmt_misc binfmt_misc $misc || [ -e $misc/register ]
    for name in qemu-aarch64 qemu-arm; do
        [ -e $misc/$name ] || cat /usr/lib/binfmt.d/$name.conf >$misc/register || [ -e $misc/$name ]
    done
}

# private_apt deb|deb-src SUITE ARGUMENT...: apt-get for that suite, with a state of its own.
private_apt() {
    local state options status=0
    state=$(mktemp -d)
    mkdir -p "$state/lists/partial"
    echo "$1 [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) $2 main" >"$state/sources.list"
    options=(-o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=- -o "Dir::State::Lists=$state/lists"
        -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root -o Acquire::Retries=3
        -o Acquire::Languages=none)
    apt-get "${options[@]}" update && apt-get "${options[@]}" "${@:3}" || status=$?
    rm -r "$state"
    return "$status"
}
