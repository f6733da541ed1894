"""`seekqa fetch`."""

import argparse
from collections.abc import Iterator

from ..data.official import download, fetchable_files

SUMMARY = "Download and verify the official data now, as for a machine that will be offline."
EXAMPLE = "seekqa fetch"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = list(fetchable_files())
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="only these files")


def output(arguments: argparse.Namespace) -> Iterator[str]:
    files = fetchable_files()
    for name in arguments.only:
        yield f"{files[name].download_name}: {download(files[name])}"
