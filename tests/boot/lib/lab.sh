# shellcheck shell=bash
# Everything that a boot test needs. See docs/developers/boot-tests.md.

LAB=$ROOT/tests/boot/lib
. "$ROOT/scripts/lib/debian.sh"
. "$ROOT/tests/boot/lib/cards.sh"
. "$ROOT/tests/boot/lib/boards.sh"
. "$ROOT/tests/boot/lib/guest.sh"
. "$ROOT/tests/boot/lib/checks.sh"
