"""The public data sets that the examples use, and their download."""

import os
from dataclasses import dataclass
from pathlib import Path

from fairlab.core.errors import InputError

_GITHUB = "https://raw.githubusercontent.com"
_FAIRNESS = (
    f"{_GITHUB}/jjgold012/lab-project-fairness/84bb4956bd0ea48c9548cc5227b37f3c57f140e7"
    "/fairness_project/datasets"
)


@dataclass(frozen=True)
class CatalogEntry:
    """One data set. Without a `url` it is bundled."""

    data_set: str
    file: str
    url: str | None = None
    sha256: str | None = None


CATALOG = (
    CatalogEntry("compas-dataset", "compas-scores-two-years.csv"),
    CatalogEntry("adult-dataset", "adult.csv"),
    CatalogEntry(
        "default-dataset",
        "default_of_credit_card_clients.csv",
        f"{_FAIRNESS}/default-dataset/default_of_credit_card_clients.csv",
        "4edce6da569b2c30788a85fd98a9bafb1a983e8ca1a7aac875dd7ff853cbd0bb",
    ),
    CatalogEntry(
        "ucla-law-school-dataset",
        "lsac.csv",
        f"{_FAIRNESS}/ucla-law-school-dataset/lsac.csv",
        "aa02772e678cfde1a50c5ab64e049f6c840b96f5919ab894d3222a9009eeb55b",
    ),
    CatalogEntry(
        "communities-dataset",
        "communities-clean.csv",
        f"{_GITHUB}/samuel-yeom/linreg-proxy/3a98b66c7b0659e7b53a6c9a87d591036fb253a4"
        "/data/communities-clean.csv",
        "0404d5d80e84b4fb0e5d7569f036e6fae8ec164741ba2e6c765b93cdce751510",
    ),
    CatalogEntry(
        "insurance-dataset",
        "insurance.csv",
        f"{_GITHUB}/Chinemelu4/Expense_predict/c732c8ca8fffa50082e0599a9c4f35c15bf6324b"
        "/insurance.csv",
        "3357ec832204e8112bdeff844cde0fa63c6fc1d61dc924ea143f52eafee4109c",
    ),
)


def download_data_set(entry: CatalogEntry) -> Path:
    """Return the cached file of `entry`, downloading it if it is absent or fails its checksum."""
    import pooch

    cache_root = Path(os.environ.get("FAIRLAB_CACHE") or pooch.os_cache("fairlab"))
    directory = cache_root / entry.data_set
    try:
        return Path(pooch.retrieve(entry.url, f"sha256:{entry.sha256}", entry.file, directory))
    except (OSError, ValueError) as error:
        cause = "the download failed" if isinstance(error, OSError) else "its checksum was wrong"
        raise InputError(
            f"{entry.file} is not on this machine, and {cause}. Fetch {entry.url} yourself and "
            f"put it at {directory / entry.file}, or in a directory {entry.data_set} under the one "
            "that FAIRLAB_DATA names."
        ) from None
