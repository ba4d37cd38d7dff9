"""An owner of four disks and an image, who does one random thing after another."""
import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from random import Random

from chores import PHOTOS, Chores
from disk import MIB, Disk, digest, run
from judge import FAT, HOME, INIT, Judge

DONE, FAILED, REFUSED, FOUND, KILLED = 0, 1, 3, 4, -9
SHARE = Path("share")


class Owner:
    def __init__(self, card, filesystem, seed, counts):
        self.random, self.filesystem, self.counts = Random(seed), filesystem, counts
        self.diary, self.faults = [], 0
        self.disks = [Disk(Path(name + ".img")) for name in ("card", "drive", "spare", "small")]
        run("cp", "--sparse=always", card, self.disks[0].path)
        for disk, more in zip(self.disks[1:], (24, 0, -8)):
            run("truncate", "-s", card.stat().st_size + more * MIB, disk.path)
        self.disks.append(Disk(SHARE / "image.img", is_image=True))
        self.judge = Judge(self.disks, self.fault)
        self.parent = {}  # the disk that each was cloned from, while both are still those two
        self.follows = {}  # the disk that each was last copied from, while it has nothing of its own
        self.pulled = set()  # the disks whose journal may be waiting for a replay

    def fault(self, kind, detail):
        self.faults += 1
        self.counts["FAULT: " + kind] += 1
        self.diary.append(f"    FAULT: {kind}: {detail}")

    def live(self, steps):
        for step in range(1, steps + 1):
            self.diary.append(f"{step}.")
            weights = {self.do_chore: 9, self.clone: 1, self.update: 8, self.diff: 1, self.wipe: 0.3}
            if len(self.working()) < 3:
                weights[self.clone] = 12
            self.random.choices(list(weights), weights.values())[0]()
            self.judge.check_nothing_is_lost()

    def working(self):
        return [disk for disk in self.disks if self.judge.boots(disk)]

    def do_chore(self):
        working = self.working()
        disk = self.random.choices(working, [1 + 3 * (disk in self.parent.values()) for disk in working])[0]
        done = Chores(self.random, self.filesystem, disk, self.judge.seen[disk].files, self.pulled).do_one()
        self.diary[-1] += f" on {disk.name}: {done}"
        self.counts["chores"] += 1
        self.judge.note_owners_work(disk)
        if HOME in done or FAT in done:
            self.follows.pop(disk, None)

    def command(self, *words, target=None, wrapper=()):
        """Returns its status, and the guard that it named. Only the target may change, and not if it is refused."""
        disks = [word for word in words if isinstance(word, Disk)]
        before = {disk: disk.path.exists() and digest(disk.path) for disk in disks}
        with contextlib.ExitStack() as stack:
            names = {disk: stack.enter_context(disk.plugged_in()) for disk in disks}
            done = subprocess.run([*wrapper, os.environ["BOOTSHIFT"], "--state-dir", Path("state").absolute(), "-qy",
                                   *(names.get(word, word) for word in words)],
                                  stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
        status, said = done.returncode, done.stderr.strip()
        for disk, name in names.items():
            said = re.sub(re.escape(name) + r"(?!\d)", disk.name, said)
        first = said.partition("\n")[0].removeprefix("bootshift: ")
        guard = "".join(re.findall(r"--allow ([a-z-]+)", said)[:1]) if status == REFUSED else ""
        self.diary[-1] += f" {' '.join(getattr(word, 'name', word) for word in words)}: {status} {first}"
        cause = guard or re.sub(r"/\S+|[\d.]+( ?[KMG]iB)?|\b(card|drive|spare|small|image)\b", "_", first)
        self.counts[f"{words[0]}{' --update' * ('--update' in words)}: {status} {cause * (status > 0)}"] += 1
        if status not in (DONE, FAILED, REFUSED, FOUND) and not (wrapper and status == KILLED):
            self.fault("an unknown status", said)
        for disk in disks:
            if (disk is not target or status == REFUSED) and before[disk] != (disk.path.exists() and digest(disk.path)):
                self.fault("a refusal changed a disk" if disk is target else "a disk was to be read only", disk.name)
                self.judge.look_at(disk)
        return status, guard

    def note_erasure(self, disk):
        self.parent = {child: parent for child, parent in self.parent.items() if disk not in (child, parent)}
        self.follows = {child: parent for child, parent in self.follows.items() if disk not in (child, parent)}

    def note_restore(self, source, target):
        """The target's own copies may now hold the last of files that it had."""
        if self.follows.get(target) is not source:
            self.follows = {child: parent for child, parent in self.follows.items()
                            if parent is not target or child is source}

    def note_copy(self, source, target, left_out):
        self.judge.check_copy(source, target, left_out)
        self.note_restore(source, target)
        self.follows.pop(target, None)
        if self.judge.seen[target].files.items() <= self.judge.seen[source].files.items():
            self.follows[target] = source

    def choose_exclusion(self):
        return (PHOTOS, ["--exclude", PHOTOS]) if self.random.random() < 0.2 else (None, [])

    def clone(self):
        working = self.working()
        source = self.random.choice(working)
        others = [disk for disk in self.disks if disk is not source]
        target = self.random.choices(others, [1 if disk in working else 6 for disk in others])[0]
        left_out, options = self.choose_exclusion()
        if target.is_image and self.random.random() < 0.5:
            options.append("--shrink")
        # To erase a disk is the owner's choice. To clone again over a spare is not a choice to lose work done on it.
        erased = {version for version in self.judge.only_on(target)
                  if self.parent.get(target) is not source or self.judge.owed[version][0] is not target}
        status, _ = self.command("clone", *options, source, target, target=target)
        if status == REFUSED:
            if not (target in working or source in self.pulled or self.judge.seen[source].is_full):
                self.fault("an ordinary clone was refused", target.name)
            return
        self.judge.give_up(erased & self.judge.look_at(target))
        self.note_erasure(target)
        if status == DONE:
            self.parent[target] = source
            self.note_copy(source, target, left_out)
        elif not self.judge.seen[source].is_full:
            self.fault("an ordinary clone failed", target.name)

    def choose_pair(self):
        working = self.working()
        pairs = [(source, target) for source in working for target in working if source is not target]
        weights = [12 if self.follows.get(target) is source else 6 if self.parent.get(target) is source
                   else 4 if self.parent.get(source) is target else 1 for source, target in pairs]
        return self.random.choices(pairs, weights)[0] if pairs else None

    @contextlib.contextmanager
    def no_mishap(self, source):
        yield ()

    @contextlib.contextmanager
    def killed(self, source):
        """At a numbered system call, and not at a time, so that a seed can be replayed."""
        call, most = self.random.choice([("fsync", 8), ("fdatasync", 8), ("wait4", 12)])
        number = self.random.randint(1, most)
        self.diary[-1] += f" killed at {call} {number}:"
        # LeakSanitizer does not work under ptrace.
        yield ("strace", "-o", "/dev/null", "-E", "LSAN_OPTIONS=detect_leaks=0", "-e", f"trace={call}",
               "-e", f"inject={call}:signal=KILL:when={number}")

    @contextlib.contextmanager
    def share_is_full(self, source):
        room, left = shutil.disk_usage(SHARE), self.random.choice([64, 512, 2048])
        self.diary[-1] += f" with {left} KiB left on the share:"
        run("mount", "-o", f"remount,size={room.used + left * 1024}", SHARE)
        yield ()
        run("mount", "-o", f"remount,size={room.total}", SHARE)

    @contextlib.contextmanager
    def init_is_lost(self, source):
        self.diary[-1] += f" while {source.name} has no init:"
        with source.mounted() as top:
            (top / INIT).rename(top / "var/log/init")
        yield ()
        with source.mounted() as top:
            (top / "var/log/init").rename(top / INIT)
        self.follows.pop(source, None)

    def update(self):
        pair = self.choose_pair()
        if not pair:
            return self.clone()
        source, target = pair
        left_out, options = self.choose_exclusion()
        is_full = any(self.judge.seen[disk].is_full for disk in pair)
        weights = {self.no_mishap: 12, self.killed: 5, self.init_is_lost: not is_full,
                   self.share_is_full: 4 * target.is_image}
        mishap = self.random.choices(list(weights), weights.values())[0]
        is_calm = mishap in (self.no_mishap, self.killed) and not is_full
        with mishap(source) as wrapper:
            status, guard = self.command("clone", "--update", *options, *pair, target=target, wrapper=wrapper)
        if status == REFUSED and not guard and source in self.pulled:
            self.diary.append(f"    then, once {source.name} has been mounted,")
            with source.mounted():
                self.pulled.remove(source)
            status, guard = self.command("clone", "--update", *options, *pair, target=target)
        if is_calm and status == FAILED:
            self.fault("an update failed for no reason", target.name)
        if is_calm and status == REFUSED and self.follows.get(target) is source:
            self.fault("an ordinary update was refused", target.name)
        if guard == "newer-target" and self.judge.seen[target].files.items() <= self.judge.seen[source].files.items():
            self.fault("a disk with nothing of its own was guarded", target.name)
        overrides = guard in ("newer-target", "in-place") and self.random.random() < 0.4
        if overrides:
            self.diary.append("    then")
            status, _ = self.command("clone", "--update", "--allow", guard, *options, *pair, target=target)
        if status != REFUSED:
            self.after_update(source, target, status, left_out, guard if overrides else None)

    def after_update(self, source, target, status, left_out, overridden):
        earlier, held = self.judge.seen[target].files, self.judge.versions(target)
        self.judge.look_at(target)
        if status != DONE and not self.judge.boots(target):
            self.diary.append("    then")
            self.command("clone", "--update", target, target=target)
            self.judge.look_at(target)
        if overridden == "newer-target" or (overridden and status != DONE):
            self.judge.give_up(held - self.judge.versions(target))
        if not self.judge.boots(target):
            self.note_erasure(target)
            if overridden != "in-place" or status == DONE:
                self.fault("a disk that booted no longer does", target.name)
        elif status == DONE or self.judge.seen[target].files != earlier:
            self.note_copy(source, target, left_out)
        elif self.follows.get(target) is not source:
            self.note_restore(source, target)
            self.follows.pop(target, None)  # the files do not show whether the update took place

    def diff(self):
        pair = self.choose_pair()
        if not pair:
            return self.clone()
        status, _ = self.command("diff", "--from", *pair)
        if status == DONE and self.judge.only_on(pair[1]):
            self.fault("diff missed the only copy of a file", pair[1].name)

    def wipe(self):
        working = self.working()
        if len(working) < 3:
            return self.clone()
        disk = self.random.choice(working)
        erased = self.judge.only_on(disk)
        if self.command("wipe", disk, target=disk)[0] != REFUSED:
            self.judge.give_up(erased & self.judge.look_at(disk))
            self.note_erasure(disk)
