import hashlib
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pandas as pd
import pytest

from fairlab.core import catalog
from fairlab.core.bundle import BUNDLE
from fairlab.core.errors import InputError
from fairlab.data.readers.locate import locate_data

CONTENT = b"x,y\n1,2\n"


@pytest.fixture
def set_catalog_port(here, monkeypatch):
    """Return a function that replaces the catalogue with one entry at a loopback port."""
    monkeypatch.setenv("FAIRLAB_CACHE", str(here / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def set_port(port):
        digest = hashlib.sha256(CONTENT).hexdigest()
        entry = catalog.CatalogEntry("set", "a.csv", f"http://127.0.0.1:{port}/a.csv", digest)
        monkeypatch.setattr(catalog, "CATALOG", (entry,))

    return set_port


@pytest.fixture
def served_file(here, set_catalog_port):
    (here / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=here / "site")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        set_catalog_port(server.server_port)
        yield here / "site/a.csv"
        server.shutdown()


def test_download_is_cached(here, served_file):
    served_file.write_bytes(CONTENT)
    assert locate_data("a.csv", "set", here).path.read_bytes() == CONTENT
    served_file.unlink()
    assert locate_data("a.csv", None, here).path == here / "cache/set/a.csv"


def test_download_with_wrong_checksum_is_discarded(here, served_file):
    served_file.write_bytes(b"x,y\n1,3\n")
    with pytest.raises(InputError, match="checksum was wrong"):
        locate_data("a.csv", "set", here)
    assert not list(here.glob("cache/set/*"))


def test_download_failure_names_cache_path(here, set_catalog_port):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        set_catalog_port(closed_socket.getsockname()[1])
        with pytest.raises(InputError, match="download failed") as error:
            locate_data("a.csv", "set", here)
    cache_path = here / "cache/set/a.csv"
    assert f"put it at {cache_path}" in str(error.value)
    cache_path.write_bytes(CONTENT)
    assert locate_data("a.csv", "set", here).path == cache_path


def test_locate_searches_roots_in_priority_order(here, monkeypatch):
    monkeypatch.setenv("FAIRLAB_DATA", str(here / "store"))
    assert locate_data("adult.csv", "adult-dataset", here / "options").path.is_relative_to(BUNDLE)
    roots = ("store", "datasets", "options/datasets")
    for directory in (*(here / root / "adult-dataset" for root in roots), here / "options"):
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "adult.csv").touch()
        assert locate_data("adult.csv", "adult-dataset", here / "options").path.parent == directory


@pytest.mark.parametrize("entry", [e for e in catalog.CATALOG if e.url], ids=lambda e: e.file)
def test_checksums_match_published_files(public_data, entry):
    content = public_data(f"{entry.data_set}/{entry.file}").read_bytes()
    assert hashlib.sha256(content).hexdigest() == entry.sha256


def test_bundled_compas_file_has_no_personal_data():
    table = pd.read_csv(BUNDLE / "datasets/compas-dataset/compas-scores-two-years.csv")
    assert len(table) == 7214
    assert table.select_dtypes(exclude="number").nunique().max() < 10
    assert (
        not table.filter(regex="name|id$|dob|date|case|desc")
        .columns.difference(["is_recid", "is_violent_recid", "two_year_recid"])
        .size
    )
