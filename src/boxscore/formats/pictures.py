"""The sizes of pictures, from their headers alone."""

from collections.abc import Sequence

import polars as pl

from boxscore.errors import InputError
from boxscore.formats.text import stems

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".avif", ".jp2", ".ppm", ".pgm")
_ORIENTATION, _ON_ITS_SIDE = 0x0112, (5, 6, 7, 8)


def read_pictures(paths: Sequence[str]) -> pl.DataFrame:
    """One row a picture: `image`, `file`, `width` and `height`, as it is shown after any EXIF rotation."""
    from PIL import Image  # Only this format needs it, and it is slow to import.

    def size(path: str) -> tuple[int, int]:
        try:
            with Image.open(path) as picture:
                turned = picture.format in ("JPEG", "MPO") and picture.getexif().get(_ORIENTATION) in _ON_ITS_SIDE
                return picture.size[::-1] if turned else picture.size
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(f"{path} is not a readable picture: {error}") from None

    # No pixel is decoded, so Pillow's guard against huge pictures would only refuse aerial ones.
    most_pixels, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        sizes = pl.DataFrame([size(path) for path in paths], ["width", "height"], orient="row")
    finally:
        Image.MAX_IMAGE_PIXELS = most_pixels
    names = stems(paths)
    return pl.DataFrame({"image": names, "file": names + pl.Series(paths).str.extract(r"(\.[^.]*)$")}).hstack(sizes)
