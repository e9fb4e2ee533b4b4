"""Open an XML file, and turn the fields found in it into typed columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.text import decoded, read_bytes, trimmed, typed

Fields = Mapping[str, str | None]

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["'](?!(?i:utf))([\w.-]+)""")


def read_xml(path: str) -> Element:
    data = read_bytes(path)
    declared = _DECLARED.match(data)
    text = decoded(data, path, declared[1].decode() if declared else None)
    if "<!ENTITY" in text:
        raise InputError(f"{path} declares XML entities, which are never expanded. Remove its DOCTYPE.")
    try:
        return ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is cut off or not valid XML: {error}.") from None


def as_table(rows: Sequence[Fields], required: Sequence[str], optional: Iterable[str]) -> pl.DataFrame:
    """Type these fields, except `label`, which is a name. An optional field that is never filled is left out."""

    def used(columns: Iterable[pl.Series]) -> pl.DataFrame:
        return pl.DataFrame([each for each in columns if each.name in required or each.count()])

    table = used(pl.Series(name, [row.get(name) for row in rows], pl.String) for name in (*required, *optional))
    names = [trimmed(table["label"])] if "label" in table else []
    return used([*names, *typed(table.drop("label", strict=False), ["file"])])
