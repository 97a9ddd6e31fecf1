"""`make data`, against a server on this machine."""

import gzip
from functools import partial
from hashlib import sha256
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import pytest

from scripts.fetch_data import main

FILES = {"a/plain.dat": b"1 2 3\n", "b/packed.fits.gz": b"SIMPLE" * 100}


@pytest.fixture
def public(tmp_path):
    """The folder that is served."""
    folder = tmp_path / "public/owner/name/c0ffee"
    folder.mkdir(parents=True)
    lines = ["file,repository,commit,path,sha256,gzipped_here"]
    for number, (name, content) in enumerate(FILES.items()):
        (folder / str(number)).write_bytes(content)
        packed = "yes" if name.endswith(".gz") else "no"
        lines.append(f"{name},owner/name,c0ffee,{number},{sha256(content).hexdigest()},{packed}")
    (tmp_path / "sources.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture
def fetch(public, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "public")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        words = [f"--sources={tmp_path}/sources.csv", f"--folder={tmp_path}/real"]
        yield lambda: main([*words, f"--server=http://127.0.0.1:{server.server_port}"])
        server.shutdown()


def fetched(folder):
    return {
        path.relative_to(folder).as_posix(): (
            gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        )
        for path in folder.glob("*/*")
    }


def test_files_are_fetched_once_and_again_if_they_change(fetch, public, tmp_path):
    fetch()
    assert fetched(tmp_path / "real") == FILES
    for name in FILES:
        (tmp_path / "real" / name).write_bytes(gzip.compress(b"changed"))
    fetch()
    for path in public.iterdir():
        path.unlink()
    fetch()
    assert fetched(tmp_path / "real") == FILES


def test_a_file_with_another_digest_is_not_kept(fetch, public, tmp_path):
    (public / "1").write_bytes(b"something else")
    with pytest.raises(SystemExit, match=r"b/packed\.fits\.gz: not fetched: SHA256"):
        fetch()
    assert list(fetched(tmp_path / "real")) == ["a/plain.dat"]
