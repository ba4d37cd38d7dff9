"""What an owner does to a disk without the program. Each chore returns a text that names the files that it touched."""
import contextlib
import errno
import fcntl
import os
import struct
from pathlib import Path

from disk import BOOT, MIB, ROOT, run
from judge import FAT, HOME, LOG

PHOTOS = HOME + "/photos"
DIRECTORIES = [HOME, PHOTOS, PHOTOS, HOME + "/mail", HOME + "/mail/old box"]
FUTURE, PAST = 2114380800, 978307200
FS_IOC_SHUTDOWN, WITHOUT_LOG_FLUSH = 0x8004587D, 2


def pull_out(top):
    """What was synced stays in the journal. An older btrfs cannot do that, and is unmounted cleanly."""
    directory = os.open(top, os.O_RDONLY)
    try:
        fcntl.ioctl(directory, FS_IOC_SHUTDOWN, struct.pack("I", WITHOUT_LOG_FLUSH))
    except OSError as error:
        if error.errno != errno.ENOTTY:
            raise
    finally:
        os.close(directory)


class Chores:
    def __init__(self, random, filesystem, disk, files, pulled):
        self.random, self.filesystem, self.disk, self.pulled = random, filesystem, disk, pulled
        self.in_root = sorted(path for path in files if path.startswith(HOME))
        self.in_fat = sorted(path[len(FAT):] for path in files if path.startswith(FAT))

    def do_one(self):
        weights = {self.write: 5, self.write_and_pull: 2, self.write_at_wrong_time: 2, self.write_on_fat: 2,
                   self.check: 2, self.fill: 1, self.lock_etc: 1}
        if self.in_root:
            weights |= {self.patch: 3, self.rename: 2, self.delete: 2, self.lock: 1}
        if self.in_fat:
            weights |= {self.rename_on_fat: 1, self.delete_on_fat: 1}
        if self.filesystem == "ext4":
            weights |= {self.use_inline_data: 1, self.use_ea_inode: 1}
        return self.random.choices(list(weights), weights.values())[0]()

    @contextlib.contextmanager
    def root(self):
        """With room to write."""
        with self.disk.mounted() as top:
            self.pulled.discard(self.disk)
            if (top / LOG).exists():
                (top / LOG).unlink()
                run("sync", "-f", top)
            yield top

    def new_name(self):
        return f"{self.random.choice(DIRECTORIES)}/file{self.random.randrange(8)}"

    def vacate(self, top, name):
        path = top / name[1:]
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists():
            run("chattr", "-i", path)
        return path

    def put(self, top, size=None):
        name = self.new_name()
        hole = 0 if size else self.random.choice([0, 0, 0, 3 * MIB])
        size = size or self.random.choice([20, 20, 3000, 70000, 1200000])
        with open(self.vacate(top, name), "wb") as file:
            file.seek(hole)
            file.write(self.random.randbytes(size))
            file.truncate(size + 2 * hole)
            os.fsync(file)
        return name

    def write(self):
        with self.root() as top:
            return "write " + ", ".join(self.put(top) for _ in range(self.random.randint(1, 3)))

    def write_and_pull(self):
        with self.root() as top:
            name = self.put(top)
            pull_out(top)
        self.pulled.add(self.disk)
        return f"write {name}, and pull the disk"

    def write_at_wrong_time(self):
        time = self.random.choice([FUTURE, PAST]) + self.random.randrange(10 ** 6)
        with self.root() as top:
            name = self.put(top)
            os.utime(top / name[1:], (time, time))
            inode = (top / name[1:]).stat().st_ino
        with self.disk.partition(ROOT) as device:
            if self.filesystem == "ext4":
                run("debugfs", "-wR", f"set_inode_field <{inode}> ctime @{time}", device)
        return f"write {name} with the clock at {time}"

    def patch(self):
        name = self.random.choice(self.in_root)
        with self.root() as top:
            path = self.vacate(top, name)
            before = path.stat()
            with open(path, "r+b") as file:
                file.seek(self.random.randrange(before.st_size - 15))
                file.write(self.random.randbytes(16))
            keeps_time = self.random.random() < 0.3
            if keeps_time:
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return f"patch {name}" + ", keeping its time" * keeps_time

    def rename(self):
        old, new = self.random.choice(self.in_root), self.new_name()
        with self.root() as top:
            if os.path.dirname(old) != HOME and self.random.random() < 0.4:
                old, new = os.path.dirname(old), f"{HOME}/moved{self.random.randrange(10 ** 6)}"
            self.vacate(top, old).rename(self.vacate(top, new))
        return f"rename {old} to {new}"

    def delete(self):
        name = self.random.choice(self.in_root)
        with self.root() as top:
            self.vacate(top, name).unlink()
        return f"delete {name}"

    def lock(self):
        name = self.random.choice(self.in_root)
        with self.root() as top:
            run("chattr", "+i", top / name[1:])
        return f"chattr +i {name}"

    def lock_etc(self):
        with self.root() as top:
            run("chattr", "+i", top / "etc")
        return "chattr +i /etc"

    def fill(self):
        left = self.random.choice([MIB // 4, MIB, 4 * MIB])
        with self.root() as top, open(top / LOG, "wb") as log:
            log.write(self.random.randbytes(2 * MIB))
            os.fsync(log)
            room = os.statvfs(top)
            with contextlib.suppress(OSError):
                os.posix_fallocate(log.fileno(), 2 * MIB, room.f_bavail * room.f_frsize - left)
        return f"a log grows until {left >> 10} KiB are left"

    def turn_on(self, feature):
        with self.root():
            pass
        with self.disk.partition(ROOT) as device:
            run("debugfs", "-wR", f"feature {feature}", device)

    def use_inline_data(self):
        self.turn_on("inline_data")
        with self.root() as top:
            return f"turn on inline_data, and write {self.put(top, 20)}"

    def use_ea_inode(self):
        self.turn_on("ea_inode")
        with self.root() as top:
            name = self.put(top, 3000)
            os.setxattr(top / name[1:], "user.large", self.random.randbytes(9000))
        return f"turn on ea_inode, and write {name} with a large attribute"

    def check(self):
        with self.disk.mounted():
            self.pulled.discard(self.disk)
        with self.disk.partition(ROOT) as device:
            checkers = {"ext4": ["e2fsck", "-fyD"], "xfs": ["xfs_repair"], "btrfs": ["btrfs", "check"]}
            run(*checkers[self.filesystem], device, accept=(0, 1) if self.filesystem == "ext4" else (0,))
        with self.disk.partition(BOOT) as device:
            run("fsck.fat", "-a", device, accept=(0, 1))
        return "mount, and fsck"

    def write_on_fat(self):
        name, note = f"/notes/note{self.random.randrange(4)}.txt", Path("note")
        note.write_bytes(self.random.randbytes(self.random.choice([20, 9000])))
        # FAT's times go by two seconds, so the real clock would make a run depend on its speed.
        time = self.random.choice([FUTURE, PAST]) + self.random.randrange(10 ** 8)
        os.utime(note, (time, time))
        self.disk.mtools("mcopy", "-om", note, "::" + name)
        return f"write {FAT}{name} with the clock at {time}"

    def rename_on_fat(self):
        old = self.random.choice(self.in_fat)
        new = "/notes/" + os.path.basename(old).swapcase()
        self.disk.mtools("mren", "::" + old, "::/notes/renamed")
        self.disk.mtools("mren", "::/notes/renamed", "::" + new)
        return f"rename {FAT}{old} to {FAT}{new}"

    def delete_on_fat(self):
        name = self.random.choice(self.in_fat)
        self.disk.mtools("mdel", "::" + name)
        return f"delete {FAT}{name}"
