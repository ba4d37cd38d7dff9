# shellcheck shell=bash
# For scripts that work on images and loop devices of their own: the tests' helpers, and an empty $WORK
# that is taken down when the script ends.
set -eEu -o pipefail
shopt -s inherit_errexit
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
BUILD=$(cd "$ROOT" && realpath -m "${BUILD:-build}")
BOOTSHIFT=${BOOTSHIFT:-$BUILD/bootshift}
export PATH=$PATH:/usr/sbin:/sbin LC_ALL=C
for library in "$ROOT"/tests/lib/*.sh; do
    # shellcheck source=/dev/null
    . "$library"
done
[ "$(id -u)" = 0 ] || fail "loop devices need root: run this with sudo"
# Mounts of its own, which no bootshift running elsewhere can take a copy of and keep busy.
[ "${WORKBENCH:-}" = "$$" ] || WORKBENCH=$$ exec unshare -m "$(realpath "$0")" "$@"
WORK=$(mktemp -d "${TMPDIR:-/var/tmp}/bootshift-${0##*/}.XXXXXX")
trap 'cd /; run_deferred; rm -rf --one-file-system "$WORK"' EXIT
cd "$WORK"
