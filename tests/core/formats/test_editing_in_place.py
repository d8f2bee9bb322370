import shutil
from pathlib import Path

import pytest

import recorded
import tpuhal
from tpuhal import formats
from tpuhal.formats import undo_journal


def copy_of(name, tmp_path):
    return Path(shutil.copy(recorded.case(name).model, tmp_path))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def first_weights(source):
    return formats.read(source).nets[0].stages[0].weights


def inverted(path):
    """The offset of the last weight, and other bytes for it."""
    weights = first_weights(path)
    offset = weights.parts[-1].offset
    return offset, bytes(255 - byte for byte in weights.read(offset))


@pytest.mark.parametrize(
    "name", ["bm1684x/digits", "bm1688/three_stages_int8", "cv181x/two_programs_bf16", "cv183x/cnn_bf16"]
)
def test_overwritten_weights_are_those_of_a_rewritten_file(name, tmp_path):
    path = copy_of(name, tmp_path)
    before, inode = path.read_bytes(), path.stat().st_ino
    offset, data = inverted(path)
    expected = formats.replace_weight(formats.read(path), offset, data)

    formats.overwrite_weights(path, {offset: data})

    assert (path.stat().st_ino, names_in(tmp_path)) == (inode, [path.name])
    changed = sum(a != b for a, b in zip(before, path.read_bytes(), strict=True))
    assert len(data) <= changed <= len(data) + 3 * 32
    with tpuhal.load(path) as model:
        model.verify()
        for got, wanted in zip(model.file.nets[0].stages, expected.nets[0].stages, strict=True):
            assert (got.weights.data, got.weights.check_code) == (
                wanted.weights.data,
                wanted.weights.check_code,
            )


@pytest.mark.parametrize("name", ["bm1684x/digits", "cv183x/add"])
def test_commands_are_overwritten(name, tmp_path):
    path = copy_of(name, tmp_path)
    old = bytes(formats.read(path).nets[0].stages[0].subnets[0].program.streams[0].data)
    new = old[:40] + bytes([old[40] ^ 1]) + old[41:]
    formats.overwrite_blob(path, old, new)
    file = formats.read(path)
    assert file.nets[0].stages[0].subnets[0].program.streams[0].data == new
    assert not formats.provenance.damage(file)


def test_what_cannot_be_done_in_place_leaves_the_file_alone(tmp_path):
    path = copy_of("cv181x/lz4_commands_bf16", tmp_path)
    before = path.read_bytes()
    commands = bytes(formats.read(path).nets[0].stages[0].subnets[0].program.streams[0].data)
    with pytest.raises(tpuhal.UnsupportedError, match="compressed in the file"):
        formats.overwrite_blob(path, commands, commands[:40] + b"\xff" + commands[41:])
    with pytest.raises(tpuhal.InputError, match="so 1 cannot take its place"):
        formats.overwrite_blob(path, commands, b"1")
    with pytest.raises(tpuhal.InputError, match="bytes, not 1"):
        formats.overwrite_weights(path, {inverted(path)[0]: b"1"})
    assert (path.read_bytes(), names_in(tmp_path)) == (before, [path.name])


def test_a_damaged_file_does_not_get_a_fresh_digest(tmp_path):
    path = copy_of("bm1684x/digits", tmp_path)
    data = bytearray(path.read_bytes())
    data[data.index(first_weights(path).data)] ^= 1
    path.write_bytes(data)
    with pytest.raises(tpuhal.FormatError, match="damaged"):
        formats.overwrite_weights(path, dict([inverted(path)]))


def interrupt(path, monkeypatch, writes, *, cleans_up):
    """Edit the file, and stop after so many of the three rounds of writing."""
    write, count = undo_journal._write, iter(range(9))

    def stopping(stream, edits):
        write(stream, edits)
        if next(count) == writes - 1:
            if not cleans_up:
                patches.setattr(undo_journal, "roll_back", lambda *_: None)
            raise KeyboardInterrupt

    with monkeypatch.context() as patches, pytest.raises(KeyboardInterrupt):
        patches.setattr(undo_journal, "_write", stopping)
        formats.overwrite_weights(path, dict([inverted(path)]))


@pytest.mark.parametrize("name", ["bm1684x/digits", "cv181x/cnn_bf16"])
@pytest.mark.parametrize("writes", [1, 2])
def test_a_crash_leaves_the_old_model_and_the_edit_can_be_repeated(name, writes, tmp_path, monkeypatch):
    path = copy_of(name, tmp_path)
    original, (offset, data) = formats.read(path), inverted(path)
    interrupt(path, monkeypatch, writes, cleans_up=False)

    assert formats.read(path) == original
    with pytest.raises(tpuhal.FormatError, match="interrupted"):
        formats.read(path.read_bytes())
    with pytest.raises(tpuhal.FileError, match=r"journal .* is missing"):
        formats.read(shutil.copy(path, tmp_path / "alone"))

    formats.overwrite_weights(path, {offset: data})
    assert first_weights(path.read_bytes()).read(offset) == data
    assert names_in(tmp_path) == ["alone", path.name]


def test_a_file_that_was_cut_short_after_a_crash_is_refused(tmp_path, monkeypatch):
    path = copy_of("bm1684x/digits", tmp_path)
    interrupt(path, monkeypatch, 2, cleans_up=False)
    path.write_bytes(path.read_bytes()[:1024])
    with pytest.raises(tpuhal.FileError, match="cut short"):
        formats.read(path)


def test_ctrl_c_undoes_the_edit(tmp_path, monkeypatch):
    path = copy_of("bm1684x/digits", tmp_path)
    before = path.read_bytes()
    interrupt(path, monkeypatch, 2, cleans_up=True)
    assert (path.read_bytes(), names_in(tmp_path)) == (before, [path.name])
