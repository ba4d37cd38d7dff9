"""Usage: python3 tests/year CARD FILESYSTEM STEPS SEED...

Plays a year for each seed, from a copy of CARD, and prints the counts. Needs root and a mount namespace of its own.
"""
import collections
import os
import sys
import traceback
from pathlib import Path

from disk import run
from owner import SHARE, Owner


def play(card, filesystem, steps, seed, counts):
    """Returns whether all went well. The disks are in memory, where a flush costs nothing."""
    home = Path(f"year-{seed}").absolute()
    for directory in home, home / SHARE:
        directory.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=4G,mode=700", "year", directory)
    os.chdir(home)
    try:
        owner = Owner(card, filesystem, seed, counts)
        try:
            owner.live(steps)
        except Exception:  # whatever it is, the steps that led to it are wanted
            owner.fault("the owner could not go on", traceback.format_exc())
    finally:
        os.chdir(home.parent)
        run("umount", "-l", home)
    if owner.faults or os.environ.get("VERBOSE"):
        print(*owner.diary, f"To replay: scripts/year {filesystem} {seed} {steps}\n", sep="\n", flush=True)
    return not owner.faults


def main(card, filesystem, steps, *seeds):
    counts = collections.Counter()
    failed = [seed for seed in seeds if not play(Path(card).absolute(), filesystem, int(steps), int(seed), counts)]
    for what, count in sorted(counts.items()):
        print(f"{count:6} {what}")
    return f"failed on {filesystem} with the seeds {' '.join(failed)}" if failed else 0


sys.exit(main(*sys.argv[1:]))
