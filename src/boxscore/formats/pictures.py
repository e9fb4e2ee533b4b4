"""Find pictures, and read their sizes from their headers alone."""

import os
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.text import stems

_UNREADABLE_SUFFIXES = (".heic", ".heif", ".dng")  # Pictures all the same, whose size Pillow cannot tell.
_USUAL_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".jp2", ".mpo")
YOLO_SUFFIXES = (*_USUAL_SUFFIXES, *_UNREADABLE_SUFFIXES)
PICTURE_SUFFIXES = (*YOLO_SUFFIXES, ".gif", ".ppm", ".pgm")
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)


def read_pictures(paths: Sequence[str], origin: str = "") -> pl.DataFrame:
    """One row a picture: `image`, `file`, `width` and `height`, as it is shown after any EXIF rotation."""
    from PIL import Image  # Only this format needs it, and it is slow to import.

    def size(path: str) -> tuple[int | None, int | None]:
        if path.lower().endswith(_UNREADABLE_SUFFIXES):
            return None, None
        try:
            with Image.open(path) as picture:
                if picture.format == "TIFF":  # Pillow has turned its size already.
                    return picture.size
                if picture.format == "PNG":  # Pillow would decode the whole picture to look for EXIF behind it.
                    (exif := Image.Exif()).load(_exif_chunk(path))
                else:
                    exif = picture.getexif()
                return picture.size[::-1] if exif.get(_ORIENTATION) in _ON_ITS_SIDE else picture.size
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(f"{path} is not a readable picture: {error}") from None

    # No pixel is decoded, so Pillow's guard against huge pictures would only refuse aerial ones.
    most_pixels, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        sizes = pl.DataFrame(map(size, paths), {"width": pl.Int64, "height": pl.Int64}, orient="row")
    finally:
        Image.MAX_IMAGE_PIXELS = most_pixels
    names = stems(paths, origin)
    files = names + pl.Series(paths).str.extract(r"(\.[^.]*)$")
    return pl.DataFrame({"image": files.zip_with(names.is_duplicated(), names), "file": files}).hstack(sizes)


def _exif_chunk(path: str) -> bytes:
    """A PNG file is a signature and then chunks, each with its length, its kind, its data and a checksum."""
    with Path(path).open("rb") as file:
        file.seek(8)
        while head := file.read(8):
            length = int.from_bytes(head[:4])
            if head[4:] == b"eXIf":
                return file.read(length)
            file.seek(length + 4, os.SEEK_CUR)
    return b""
