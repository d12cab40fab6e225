"""The Postgres programs of the private server, installed from conda-forge into the user's cache."""

import asyncio
import os
import sys
from pathlib import Path

from filelock import FileLock

from lungops.errors import Outage

MAJOR_VERSION = 17
"""Users' data directories depend on it."""


def postgres_program(name: str) -> Path:
    """Return the path of `initdb`, `pg_ctl`, `pg_dump` and the like, installing them on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lungops"
    prefix = cache / f"postgresql-{MAJOR_VERSION}"
    # Conda packages hold their own path, so the folder cannot be renamed into place.
    complete = prefix / ".complete"
    if not complete.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "install.lock"):
            if not complete.exists():
                _install(prefix)
                complete.touch()
    return prefix / "bin" / name


def _install(prefix: Path) -> None:
    import rattler

    async def install() -> None:
        packages = await rattler.solve(
            ["conda-forge"], [f"postgresql {MAJOR_VERSION}.*"], virtual_packages=rattler.VirtualPackage.detect()
        )
        await rattler.install(packages, prefix, cache_dir=prefix.parent / "packages", show_progress=False)

    print(f"Installing PostgreSQL {MAJOR_VERSION} from conda-forge into {prefix} (once, about 40 MB).", file=sys.stderr)
    try:
        asyncio.run(install())
    except Exception as error:  # rattler's exceptions share no narrower base.
        raise Outage(
            f"PostgreSQL could not be installed from conda-forge: {error}\n"
            "Check the network, or set LUNGOPS_DATABASE_URL to a server of your own."
        ) from error
