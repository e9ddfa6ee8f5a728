"""The viewer as one HTML file that needs nothing else."""

from __future__ import annotations

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from html import escape
from pathlib import Path
from typing import Any

from graphlab._support.files import write_file
from graphlab._support.progress import working
from graphlab.draw.viewer import VIEWER, asset, script
from graphlab.draw.viewer.page import Page
from graphlab.draw.viewer.pages import open_book
from graphlab.draw.viewer.programs import OVERVIEW
from graphlab.errors import GraphlabError
from graphlab.ir.adjacency import collector_slowed

MAX_OPENED = 4000
_PAGES_IN_A_CHUNK = 32  # alike pages pack well together, and the browser unpacks a chunk at a time
_LARGE = 100_000  # characters of SVG

_TEMPLATE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; \
style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>html, body, #graphlab {{ height: 100%; margin: 0; color-scheme: light dark; }}</style>
</head>
<body>
<noscript><h1>{title}</h1><p>{first}. The other pages need JavaScript.</p>{picture}</noscript>
<div id="graphlab"></div>
<script id="graphlab-data" type="application/json">{data}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def write_html(
    subject: object, path: Path, *, unfold: int | None = MAX_OPENED, **options: Any
) -> None:
    """Write the viewer with every page of a trace, or with the picture of any other subject.

    `unfold` is about the most ops to keep ready inside collapsed boxes; None keeps them all.
    """
    if unfold is not None and not isinstance(unfold, int):
        raise GraphlabError(f"unfold is a number of ops or None, not {unfold!r}")
    homes: dict[str, int] = {}
    chunks: list[str] = []
    first: Page = {}
    with working(lambda: f"writing {path}: {len(homes):,} pages"), collector_slowed():
        book = open_book(subject, **options)
        for chunk in _in_chunks(book.pages(unfold)):
            first = chunk.get(book.index["first"], first)
            homes |= dict.fromkeys(chunk, len(chunks))
            chunks.append(_packed(chunk))
    data = {"index": book.index, "css": asset("viewer.css"), "homes": homes, "chunks": chunks}
    code = script(*VIEWER, "report")
    text = _TEMPLATE.format(
        title=escape(f"{book.index['title']} · graphlab"),
        first=escape(first["title"]),
        picture=first.get("svg", ""),
        digest=b64encode(sha256(code.encode()).digest()).decode(),
        data=json.dumps(data).replace("<", "\\u003c"),  # so that no name can end the element
        script=code,
    )
    write_file(path, text)


def _packed(chunk: dict[str, Page]) -> str:
    """The pages as JSON, and then each one's SVG after a NUL. Together, pictures pack better."""
    bare = {key: page | {"svg": ""} if "svg" in page else page for key, page in chunk.items()}
    texts = [json.dumps(bare, separators=(",", ":"), check_circular=False)]
    texts += (page["svg"] for page in chunk.values() if "svg" in page)
    plain = b"\0".join(map(str.encode, texts))
    return b64encode(gzip.compress(plain, compresslevel=3, mtime=0)).decode()


def _in_chunks(pages: Iterator[tuple[str, Page]]) -> Iterator[dict[str, Page]]:
    """Small pages share a chunk. A big one has its own, so that it cannot slow their opening."""
    chunk: dict[str, Page] = {}
    for key, page in pages:
        if "svg" not in page or len(page["svg"]) > _LARGE or key == OVERVIEW:
            yield {key: page}
            continue
        chunk[key] = page
        if len(chunk) == _PAGES_IN_A_CHUNK:
            yield chunk
            chunk = {}
    if chunk:
        yield chunk
