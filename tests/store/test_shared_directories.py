"""Permissions of a library that several accounts share."""

import errno
import os
import stat

import pytest

from tests.store.libraries import add_cases, list_intact_cases, run_python
from tests.store.test_full_resolution import create_mammogram, write_tiled_library

pytestmark = pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
root_only = pytest.mark.skipif(os.name != "posix" or os.getuid() != 0, reason="needs to take other accounts")
GROUP_ID = 60000


def run_as_account(user_id, directory, code):
    """Run `code` on the library in `directory` as `user_id` in `GROUP_ID`, and return its output."""
    preamble = f"""
import h5py, imagecodecs, tempfile
with tempfile.TemporaryDirectory() as directory:  # Trigger the lazy imports before chroot.
    add_cases(Path(directory), [1]), list_intact_cases(Path(directory))
os.chroot(path)
os.setgroups([{GROUP_ID}]), os.setgid({user_id}), os.setuid({user_id}), os.umask(0o077)
path = Path("/")
"""
    with run_python(preamble + code, directory) as process:
        output = process.communicate()[0]
    assert process.returncode == 0
    return output.strip()


@pytest.mark.parametrize("mode", [0o700, 0o750, 0o2770, 0o777])
def test_new_files_inherit_directory_mode_regardless_of_umask(tmp_path, mode):
    tmp_path.chmod(mode)
    previous_umask = os.umask(0o077 if mode & 0o070 else 0)
    try:
        write_tiled_library(tmp_path, create_mammogram())
    finally:
        os.umask(previous_umask)
    modes = {(path.is_dir(), stat.S_IMODE(path.stat().st_mode)) for path in (tmp_path, *tmp_path.rglob("*"))}
    assert modes == {(True, mode), (False, mode & 0o666)}


@pytest.mark.parametrize(
    ("parent", "mode"), [(0o755, 0o700), (0o775, 0o700), (0o1777, 0o700), (0o2770, 0o2770)]
)
def test_new_directory_is_private_unless_parent_is_group_shared(tmp_path, parent, mode):
    tmp_path.chmod(parent)
    add_cases(tmp_path / "new", [1])
    assert stat.S_IMODE((tmp_path / "new").stat().st_mode) == mode


@pytest.mark.slow
@root_only
def test_group_members_share_library_and_skip_unreadable_caches(tmp_path):
    os.chown(tmp_path, 0, GROUP_ID)
    tmp_path.chmod(0o770)
    run_as_account(60001, tmp_path, "add_cases(path, [1, 2])")
    cache_script = """
store = LibrarySnapshot.open(path)
rows = {compute_digest(1): create_rows(1)}
print(store.write_fitted("head", {"x": np.ones(1)}), store.write_table_rows("t", "r", rows))
for file in (*path.glob("fitted-*"), max(path.glob("table-*")), path / "catalogue.h5"):
    file.chmod(0o600)  # As release 0.1.0 left them.
"""
    assert run_as_account(60002, tmp_path, "add_cases(path, [3])" + cache_script) == "True True"
    removal_script = """
store = LibrarySnapshot.open(path)
print(store.read_fitted("head"), store.read_table("t", "r")[1], store.verify_checksums())
print(store.write_table_rows("t", "r", {compute_digest(2): create_rows(2)}), store.read_table("t", "r")[0])
with LibraryWriter.open(path) as writer:
    writer.remove_cases([compute_digest(1)])
"""
    assert run_as_account(60001, tmp_path, removal_script).splitlines() == ["None {} ()", "True [1 1]"]
    assert list_intact_cases(tmp_path) == [2, 3]
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o660}


def test_tolerates_file_system_without_directory_fsync_or_chmod(tmp_path, monkeypatch):
    real_fsync = os.fsync

    def raise_einval(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(
        os, "fsync", lambda file: raise_einval() if stat.S_ISDIR(os.fstat(file).st_mode) else real_fsync(file)
    )
    monkeypatch.setattr(os, "chmod", raise_einval)
    add_cases(tmp_path, [1])
    assert list_intact_cases(tmp_path) == [1]
