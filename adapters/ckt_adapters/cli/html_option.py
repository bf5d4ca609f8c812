"""The option that writes a command's result as a page."""

import argparse
import importlib
from pathlib import Path


def add_html_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", type=_page_path, metavar="FILE", help="also write one self-contained page"
    )


def _page_path(text: str) -> Path:
    importlib.import_module("ckt_adapters.report")  # A missing extra is named before any work.
    return Path(text)
