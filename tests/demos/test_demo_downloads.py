"""Downloads, from a server on loopback."""

import dataclasses
import functools
import gzip
import hashlib
import http.server
import sys
import threading

import pytest

from rl_dropout.demos.downloads import CACHE_VARIABLE, Source, fetch
from rl_dropout.errors import UserError


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.txt").write_bytes(b"one")
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"two"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def source(server):
    url, checksum = f"http://127.0.0.1:{server.server_port}/", hashlib.sha256(b"onetwo")
    return Source("set", url, ["a.txt", "b.gz"], checksum.hexdigest(), "Pass it as --data.")


def test_a_download_is_cached(source, tmp_path):
    folder = fetch(source)
    (tmp_path / "a.txt").unlink()
    assert fetch(source) == folder
    assert (folder / "a.txt").read_text() == "one"


def test_a_damaged_cache_is_fetched_again(source):
    (fetch(source) / "b.gz").write_bytes(b"cut short")
    assert gzip.decompress((fetch(source) / "b.gz").read_bytes()) == b"two"


def test_wrong_bytes_never_enter_the_cache(source, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"Please sign in")
    with pytest.raises(UserError, match=r"wrong checksum.*--data"):
        fetch(source)
    assert not any(path.is_file() for path in (tmp_path / "cache").rglob("*"))


def test_a_missing_file_is_named(source):
    with pytest.raises(UserError, match=r"/c\.txt.*--data"):
        fetch(dataclasses.replace(source, files=["a.txt", "c.txt"]))


def test_with_no_network_the_message_says_what_to_get(source, server):
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=r"/a\.txt \(ConnectionError\).*--data"):
        fetch(source)


def test_a_missing_extra_gets_the_install_command(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    with pytest.raises(UserError, match=r"pip install.*\[demos\]"):
        fetch(source)
