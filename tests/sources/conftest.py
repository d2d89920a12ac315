import pytest

from tests.sources.archives import create_pgm


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def write_table(tmp_path):
    (tmp_path / "Images").mkdir()
    for name in ("a.pgm", "b.pgm", "mdb001.pgm", "Images/Übel.pgm"):
        (tmp_path / name).write_bytes(create_pgm(90, 200))

    def write(*lines):
        (tmp_path / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
        return tmp_path / "cases.csv"

    return write
