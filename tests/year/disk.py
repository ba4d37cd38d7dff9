"""A disk as a sparse file, and the ways into it."""
import contextlib
import errno
import glob
import hashlib
import os
import struct
import subprocess
import time
from pathlib import Path

MIB = 1 << 20
BOOT, ROOT = 1, 2


def run(*words, accept=(0,)):
    words = [str(word) for word in words]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode not in accept:
        raise subprocess.SubprocessError(f"{' '.join(words)}: {done.stdout}{done.stderr}")
    return done.stdout.strip()


def digest(path):
    """Of a file's bytes. Holes are not read, and count as zeros."""
    size, step = path.stat().st_size, 1 << 16
    total, zeros, offset = hashlib.sha1(b"%d" % size), bytes(step), 0
    with open(path, "rb", buffering=0) as file:
        while offset < size:
            try:
                offset = os.lseek(file.fileno(), offset, os.SEEK_DATA) // step * step
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                break
            piece = os.pread(file.fileno(), step, offset)
            if not zeros.startswith(piece):
                total.update(b"%d " % offset + piece)
            offset += step
    return total.hexdigest()


class Disk:
    def __init__(self, path, is_image=False):
        self.path, self.name, self.is_image = path.absolute(), path.stem, is_image

    def table(self):
        """The MBR's ID, and each partition's start and size by its number."""
        sector = b""
        if self.path.exists():
            with open(self.path, "rb") as file:
                sector = file.read(512)
        if sector[510:] != b"\x55\xaa":
            return None, {}
        entries = enumerate(struct.iter_unpack("<4xB3xII", sector[446:510]), 1)
        return sector[443:439:-1].hex(), {n: (start * 512, size * 512) for n, (kind, start, size) in entries if kind}

    def mtools(self, program, *words):
        return run(program, "-i", f"{self.path}@@{self.table()[1][BOOT][0]}", *words)

    def is_attached(self):
        for name in glob.glob("/sys/block/loop*/loop/backing_file"):
            with contextlib.suppress(OSError):
                if Path(name).read_text().rstrip("\n") == str(self.path):
                    return True
        return False

    def wait_until_detached(self):
        """The kernel detaches a loop device at its last close, which may be that of a killed program's helper."""
        deadline = time.monotonic() + 120
        while self.is_attached():
            if time.monotonic() > deadline:
                raise TimeoutError(f"{self.name} stays attached")
            time.sleep(0.005)

    @contextlib.contextmanager
    def attached(self, *options):
        device = run("losetup", "-f", "--show", *options, self.path)
        try:
            yield device
        finally:
            run("losetup", "-d", device)
            self.wait_until_detached()

    def partition(self, number):
        start, size = self.table()[1][number]
        return self.attached("-o", start, "--sizelimit", size)

    @contextlib.contextmanager
    def plugged_in(self):
        """The name to give on a command line."""
        if self.is_image:
            yield str(self.path)
            self.wait_until_detached()
        else:
            with self.attached("-P") as device:
                yield device

    @contextlib.contextmanager
    def mounted(self):
        top = Path("top")
        top.mkdir(exist_ok=True)
        with self.partition(ROOT) as device:
            run("mount", device, top)
            try:
                yield top
            finally:
                run("umount", top)
