import errno
import os
import subprocess
import sys

import pytest

import tpuhal
from tpuhal import files

KILLED_WHILE_WRITING = """
import os, sys
from tpuhal import files
with files.replacing(sys.argv[1]) as file:
    file.write(b"new")
    file.flush()
    os._exit(9)
"""


@pytest.fixture
def old(tmp_path):
    (tmp_path / "out").write_bytes(b"old")
    return tmp_path / "out"


def test_a_full_disk_leaves_the_old_file(old, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(tpuhal.FileError, match="No space left"):
        files.write_bytes(old, b"new")
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old"]


def test_a_kill_leaves_the_old_file(old):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, old]).returncode == 9
    assert old.read_bytes() == b"old"


def test_a_replaced_file_keeps_its_permissions_and_links(old):
    old.chmod(0o600)
    link = old.with_name("link")
    link.symlink_to(old)
    files.write_bytes(link, b"new")
    assert (old.read_bytes(), old.stat().st_mode & 0o777, link.is_symlink()) == (b"new", 0o600, True)


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_only_regular_files_are_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(tpuhal.FileError, match="not a regular file"):
        files.write_bytes(tmp_path / "pipe", b"new")
    assert (tmp_path / "pipe").is_fifo()


@pytest.mark.parametrize("use", [files.read_text, lambda path: files.write_bytes(path, b"")])
def test_a_null_character_in_a_path_is_refused(use):
    with pytest.raises(tpuhal.InputError, match="null character"):
        use("a\0b")
