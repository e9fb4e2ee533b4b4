"""XML files to tables of text, many files at a time and on several cores.

xml2arrow fills the tables that a file in `xml_layouts` describes. A table has a row for each child of its element
that a field mentions, and `<level>` columns that number the rows. An element that has a table cannot give fields
to its parent's row, so a format may need several layouts.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple
from xml.parsers import expat

import polars as pl
from xml2arrow import XmlToArrowParser
from xml2arrow.exceptions import Xml2ArrowError

from boxscore.errors import InputError
from boxscore.formats.text import read_bytes, trimmed, typed

Tables = dict[str, pl.DataFrame]

_BANG = ord("!")
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")
_UP_TO_ROOT = re.compile(rb"(?:\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^>[]*(?:\[.*?\]\s*)?>)*+<([^\s/>!?]+)", re.DOTALL)


class Document(NamedTuple):
    path: str
    root: bytes
    text: bytes  # UTF-8, from the root element on.


Batch = tuple[Sequence[str], Sequence[Document]]  # The names of layouts, and the documents to fill them from.


def read_document(path: str) -> Document:
    text = _as_utf8(path)
    root, start = (found[1], found.start(1) - 1) if (found := _UP_TO_ROOT.match(text)) else (b"", 0)
    # xml2arrow would pass over whatever follows the root, and the zeros that a crash leaves in a file.
    if not root or not text[-200:].rstrip().endswith(b"</%b>" % root) or 0 in text:
        check_syntax(path)
    return Document(path, root, text[start:])


def has_markup(text: bytes, start: bytes) -> bool:
    """Whether there is markup that starts with `<!`. One byte is found far faster than several."""
    return _BANG in text and b"<!" + start in text


def _as_utf8(path: str) -> bytes:
    text = read_bytes(path)
    if not text.isascii() or 0 in text:
        declared = _DECLARED.match(text)
        try:
            text = text.decode(declared[1].decode() if declared else json.detect_encoding(text)).encode()
        except (ValueError, LookupError) as error:
            raise InputError(f"{path} is not in the encoding that it declares, or else in UTF-8: {error}.") from None
    if has_markup(text, b"ENTITY"):
        raise InputError(f"{path} declares XML entities, which are never expanded. Remove its DOCTYPE.")
    return text


def check_syntax(path: str) -> None:
    """Expat is slower than xml2arrow, but minds everything and knows the line."""
    try:
        expat.ParserCreate("utf-8").Parse(_as_utf8(path), True)
    except expat.ExpatError as error:
        raise InputError(f"{path} is cut off or not valid XML: {error}.") from None


def parse_batches(batches: Iterable[Batch], images: str) -> Tables:
    """Parse each batch while the next is read. `<image>` becomes the row's place in the table named `images`."""
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        parts = list(pool.map(lambda batch: _parse(*batch), batches))
    before, pieces = 0, defaultdict(list)
    for part in parts:
        for name, table in part.items():
            if "<image>" in table:
                table.replace_column(table.get_column_index("<image>"), table["<image>"] + before)
            pieces[name].append(table)
        before += len(part[images])
    return {name: pl.concat(tables) for name, tables in pieces.items()}


def _parse(layouts: Sequence[str], batch: Sequence[Document]) -> Tables:
    # xml2arrow does not mind a text that stops early, but inside one more element a cut is a wrong closing tag.
    data = b"".join([b"<files>", *(document.text for document in batch), b"</files>"])
    try:
        tables = {name: pl.DataFrame(rows) for each in layouts for name, rows in _parser(each).parse(data).items()}
        if len(tables["roots"]) == len(batch):
            return tables
        cause = "it has no single root"
    except Xml2ArrowError as error:
        cause = str(error).replace("/files/", "/")[:300]
    for document in batch if len(batch) > 1 else ():
        _parse(layouts, [document])
    check_syntax(batch[0].path)
    raise InputError(f"{batch[0].path} cannot be read: {cause}.")


@cache
def _parser(layout: str) -> XmlToArrowParser:
    return XmlToArrowParser(Path(__file__).with_name("xml_layouts") / f"{layout}.yaml")


def tidied(table: pl.DataFrame, required: Sequence[str]) -> pl.DataFrame:
    """Type the columns, but for `label`, which is a name. An optional column that is never filled is left out."""

    def used(columns: Iterable[pl.Series]) -> pl.DataFrame:
        return pl.DataFrame([each for each in columns if each.name in required or each.count()])

    names = [trimmed(table["label"])] if "label" in table else []
    return used([*names, *typed(used(table.drop("label", strict=False)), ["file"])])
