"""Opening ZIP archives that someone else made."""

import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

from lungops.errors import Rejection

MAX_MEMBERS = 200_000
MAX_EXPANDED_BYTES = 8 * 2**30
MAX_RATIO = 2_000
"""Deflate cannot pass about 1,030, which a sparse mask approaches. More takes overlapping members."""


@contextmanager
def open_archive(path: Path, max_bytes: int = MAX_EXPANDED_BYTES) -> Iterator[zipfile.ZipFile]:
    """Open the archive after checking its directory against the limits. Raises Rejection, also for damage met later.

    `zipfile` never yields more of a member than its declared size, so the declared sizes are binding.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            _check_limits(archive.infolist(), path, max_bytes)
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise Rejection(f"{path.name} is not a whole ZIP archive: {error}.") from None


def unpack(path: Path, folder: Path) -> list[Path]:
    """Write the archive's files under `folder` and return them. Nothing is written if a member would leave it."""
    with open_archive(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        targets = [folder / _inner_path(member, path) for member in members]
        if len(set(targets)) < len(targets) or set(targets) & {up for target in targets for up in target.parents}:
            raise Rejection(f"{path.name} has two members of one name.")
        for member, target in zip(members, targets, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
    return targets


def _check_limits(members: list[zipfile.ZipInfo], path: Path, max_bytes: int) -> None:
    if len(members) > MAX_MEMBERS:
        raise Rejection(f"{path.name} has {len(members):,} members; the limit is {MAX_MEMBERS:,}.")
    expanded, limit = sum(member.file_size for member in members), min(max_bytes, MAX_RATIO * path.stat().st_size)
    if expanded > limit:
        raise Rejection(f"{path.name} expands to {expanded:,} bytes; the limit for it is {limit:,}.")
    for member in members:
        if member.flag_bits & 1 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Rejection(f"{path.name} is encrypted, or compressed otherwise than by deflate.")


def _inner_path(member: zipfile.ZipInfo, archive: Path) -> PurePosixPath:
    name = PureWindowsPath(member.filename)  # Splits at both kinds of slash.
    if name.anchor or not name.parts or ".." in name.parts or stat.S_ISLNK(member.external_attr >> 16):
        raise Rejection(f"{archive.name} has a member that points outside its folder: {member.filename!r}.")
    return PurePosixPath(*name.parts)
