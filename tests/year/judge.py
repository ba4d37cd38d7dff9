"""What must hold, by the judge's own reading of the disks. It knows nothing of the program."""
import hashlib
import os
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from disk import BOOT, ROOT, Disk, digest, run

HOME, FAT = "/home/pi", "/boot/firmware"
INIT, LOG = "usr/lib/systemd/systemd", "var/log/grown"


@dataclass
class Reading:
    files: dict = field(default_factory=dict)  # the version of each of the owner's files, by its path
    system: tuple = ()  # the kernel and init, if the disk leads to them
    is_full: bool = False


def version_of(path):
    attributes = [(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path)) if name.startswith("user.")]
    return hashlib.sha1(repr((digest(path), attributes)).encode()).hexdigest()


def files_in(directory, shown):
    return {f"{shown}/{path.relative_to(directory)}": version_of(path)
            for path in directory.rglob("*") if path.is_file()}


def follow_boot(disk_id, boot, root):
    try:
        roots = re.findall(r"\broot=(\S+)", (boot / "cmdline.txt").read_text())
        lines = [line.split() for line in (root / "etc/fstab").read_text().splitlines()]
        mounts = {words[1]: words[0] for words in lines if words and not words[0].startswith("#")}
        own = {number: f"PARTUUID={disk_id}-{number:02}" for number in (BOOT, ROOT)}
        if (roots, mounts.get("/"), mounts.get(FAT)) != ([own[ROOT]], own[ROOT], own[BOOT]):
            return ()
        return tuple(digest(path) for path in (boot / "start4.elf", boot / "kernel8.img", root / "sbin/init"))
    except FileNotFoundError:
        return ()


def read(disk):
    """On a copy, since mounting replays the journal."""
    disk_id, partitions = disk.table()
    if set(partitions) != {BOOT, ROOT}:
        return Reading()
    copy, boot = Disk(Path("judged.img")), Path("judged-boot")
    run("cp", "--sparse=always", disk.path, copy.path)
    boot.mkdir()
    try:
        copy.mtools("mcopy", "-s", "::*", boot)
        with copy.mounted() as root:
            files = files_in(root / HOME[1:], HOME) | files_in(boot / "notes", FAT + "/notes")
            return Reading(files, follow_boot(disk_id, boot, root), (root / LOG).exists())
    except subprocess.SubprocessError:
        return Reading()
    finally:
        copy.path.unlink()
        shutil.rmtree(boot)


class Judge:
    def __init__(self, disks, report):
        self.report = report
        self.seen = {disk: read(disk) for disk in disks}
        self.system = self.seen[disks[0]].system
        self.owed = {}  # each version that the owner wrote and still wants: on which disk, and under which path
        if not self.system:
            raise ValueError("the first disk does not boot")

    def boots(self, disk):
        return self.seen[disk].system == self.system

    def versions(self, *disks):
        return {version for disk in disks for version in self.seen[disk].files.values()}

    def only_on(self, disk):
        return self.owed.keys() - self.versions(*(other for other in self.seen if other is not disk))

    def give_up(self, versions):
        for version in versions:
            self.owed.pop(version, None)

    def look_at(self, disk):
        """Returns the versions that have left it."""
        before = self.versions(disk)
        self.seen[disk] = read(disk)
        return before - self.versions(disk)

    def note_owners_work(self, disk):
        before = self.versions(disk)
        self.give_up(self.look_at(disk))
        self.owed.update({version: (disk, path) for path, version in self.seen[disk].files.items()
                          if version not in before})
        if not self.boots(disk):
            self.report("the owner's work left a disk that does not boot", disk.name)

    def check_nothing_is_lost(self):
        lost = self.owed.keys() - self.versions(*self.seen)
        if lost:
            self.report("the only copy of a file is gone",
                        ", ".join(sorted(f"{self.owed[v][1]} of {self.owed[v][0].name}" for v in lost)))
        self.give_up(lost)

    def check_copy(self, source, target, left_out):
        wanted, found = ({item for item in self.seen[disk].files.items()
                          if not (left_out and item[0].startswith(left_out + "/"))} for disk in (source, target))
        if wanted != found:
            self.report("a copy differs from its source", ", ".join(sorted({path for path, _ in wanted ^ found})))
        if self.boots(source) and not self.boots(target):
            self.report("a copy does not boot", target.name)
