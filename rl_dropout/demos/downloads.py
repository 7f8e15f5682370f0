"""Fetching pinned files into the cache, or saying how to supply them by hand."""

import gzip
import hashlib
import os
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rl_dropout.demos.output import progress
from rl_dropout.errors import UserError, import_extra

CACHE_VARIABLE = "RL_DROPOUT_CACHE"
TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Source:
    """Files under one address. One checksum covers them all, since a UCI set has 48."""

    name: str
    url: str
    files: Sequence[str]
    sha256: str
    advice: str


def checksum(folder: Path, files: Sequence[str]) -> str:
    """The SHA-256 of the files in order. Mirrors recompress, so a .gz counts by its content."""
    digest = hashlib.sha256()
    for name in files:
        content = (folder / name).read_bytes()
        digest.update(gzip.decompress(content) if name.endswith(".gz") else content)
    return digest.hexdigest()


def fetch(source: Source) -> Path:
    """The cached folder that holds the source's files. Only verified files ever enter it."""
    pooch = import_extra("pooch", "demos")
    cache = Path(os.environ.get(CACHE_VARIABLE) or pooch.os_cache("rl-dropout")).expanduser()
    folder = cache / source.name
    if _intact(folder, source):
        return folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=cache)
    except OSError as error:
        raise UserError(
            f"Cannot write to the cache {cache} ({error.strerror}). "
            f"Set {CACHE_VARIABLE} to another folder."
        ) from error
    download = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
    with scratch, progress(f"Downloading {source.name}", len(source.files)) as advance:
        for name in source.files:
            try:
                download(source.url + name, Path(scratch.name, name), None)
            except OSError as error:  # Which every error of `requests` is.
                raise UserError(
                    f"Cannot download {source.url}{name} ({type(error).__name__}). {source.advice}"
                ) from error
            advance(1)
        if not _intact(Path(scratch.name), source):
            raise UserError(f"The files from {source.url} have the wrong checksum. {source.advice}")
        for name in source.files:
            Path(scratch.name, name).replace(folder / name)
    return folder


def _intact(folder: Path, source: Source) -> bool:
    try:
        return checksum(folder, source.files) == source.sha256
    except (OSError, EOFError, zlib.error):
        return False
