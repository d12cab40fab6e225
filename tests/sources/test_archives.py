import stat
import zipfile

import pytest

from lungops.errors import Rejection
from lungops.sources import archives
from lungops.sources.archives import open_archive, unpack


@pytest.fixture
def archive_of(tmp_path):
    def make(members, compression=zipfile.ZIP_DEFLATED, edit=lambda member: None):
        with zipfile.ZipFile(tmp_path / "in.zip", "w", compression) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
                edit(archive.filelist[-1])
        return tmp_path / "in.zip"

    return make


def test_members_keep_their_folders_whichever_slash_they_use(archive_of, tmp_path):
    files = unpack(archive_of({"a/": "", "a/b.dcm": "1", "c\\d.dcm": "2"}), tmp_path / "out")
    assert {path: path.read_text() for path in files} == {tmp_path / "out/a/b.dcm": "1", tmp_path / "out/c/d.dcm": "2"}


@pytest.mark.parametrize("name", ["../x", "a/../../x", "..\\x", "C:\\x", "{folder}/x", "good/x", "./good"])
def test_nothing_is_written_if_a_member_would_land_outside_or_on_another(archive_of, tmp_path, name):
    with pytest.raises(Rejection, match=r"outside its folder|two members"):
        unpack(archive_of({"good": "1", name.format(folder=tmp_path): "2"}), tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["in.zip"]


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("external_attr", stat.S_IFLNK << 16, "outside its folder"),
        ("file_size", 2**40, "expands to"),
        ("file_size", 10**7, "expands to"),
        ("file_size", 10, "not a whole ZIP"),
        ("flag_bits", 1, "encrypted"),
        ("compress_type", zipfile.ZIP_BZIP2, "otherwise than by deflate"),
    ],
)
def test_links_and_false_or_excessive_sizes_are_refused(archive_of, tmp_path, field, value, message):
    path = archive_of({"a": bytes(100_000)}, edit=lambda member: setattr(member, field, value))
    with pytest.raises(Rejection, match=message):
        unpack(path, tmp_path / "out")
    assert sum(file.stat().st_size for file in tmp_path.glob("out/*")) <= 10


def test_the_limits_are_exact(archive_of, monkeypatch):
    path = archive_of({"a": "12", "b": "34"})
    with open_archive(path, max_bytes=4) as archive:
        assert archive.read("b") == b"34"
    with pytest.raises(Rejection, match="expands to 4 bytes"), open_archive(path, max_bytes=3):
        pass
    monkeypatch.setattr(archives, "MAX_MEMBERS", 1)
    with pytest.raises(Rejection, match="2 members"), open_archive(path):
        pass
