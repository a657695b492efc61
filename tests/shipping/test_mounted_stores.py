"""Saving where a file system can do less than a local disk."""

import errno
import io
import os
import stat
from pathlib import Path

import pytest

import meanfold as mf


class Sequential(io.FileIO):
    """As on a mounted object store, it offers to seek, and fails once asked to go back."""

    def seek(self, offset, whence=os.SEEK_SET):
        if (offset, whence) != (self.tell(), os.SEEK_SET):
            raise OSError(errno.EOPNOTSUPP, "Operation not supported")
        return offset


@pytest.fixture
def encoder():
    return mf.TargetEncoder(smooth=0).fit([["a"], ["b"]], [4.5, 7.5])


def test_save_never_seeks(encoder, tmp_path, monkeypatch):
    encoder.save(tmp_path / "local")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", lambda path, mode: Sequential(path, mode))
        encoder.save(tmp_path / "mounted")
    assert (tmp_path / "mounted").read_bytes() == (tmp_path / "local").read_bytes()


def test_save_succeeds_where_a_folder_cannot_be_synced(encoder, tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", fsync)
    encoder.save(tmp_path / "saved")
    assert mf.load(tmp_path / "saved").transform([["b"]]).item() == 7.5
