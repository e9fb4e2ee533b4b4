"""Find an image's picture inside one folder, and shrink it for embedding."""

import base64
import io
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from PIL import Image, ImageOps

from boxscore.basics.paths import Place, local_path
from boxscore.errors import InputError
from boxscore.formats.pictures import PICTURE_SUFFIXES

Size = tuple[float, float]
_FARTHEST_SHARE = 2.0


def picture_folder(pictures: Place | None) -> Path | None:
    if pictures is None:
        return None
    if not (folder := local_path(pictures)).is_dir():
        raise InputError(f"pictures must be a folder, and {folder} is not one.")
    return folder.resolve()


def find_picture(folder: Path | None, image: Mapping[str, Any]) -> Image.Image | None:
    """Open the picture of one row of the images, by its `file` or its id. None if it is missing or unreadable.

    A name may have other folders before it and may lack its ending. No name, and no link, leads out of the folder.
    """
    if folder is None:
        return None
    for name in (image.get("file"), image["image"]):
        parts = () if name is None else PureWindowsPath(str(name)).parts  # Both kinds of slash divide these.
        for start in range(len(parts)):
            for ending in ("", *PICTURE_SUFFIXES, *map(str.upper, PICTURE_SUFFIXES)):
                try:
                    path = folder.joinpath(*parts[start:-1], parts[-1] + ending).resolve()
                    if path.is_relative_to(folder) and path.is_file():
                        return open_picture(path)
                except (OSError, ValueError, RuntimeError):  # Not a picture, not a possible name, or links in a loop.
                    continue
    return None


def open_picture(path: Place) -> Image.Image:
    """The picture as it is shown, after any EXIF rotation."""
    try:
        # Aerial pictures are large in earnest. Pillow still refuses those that are twice as large again.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(local_path(path)) as stored,
        ):
            picture = ImageOps.exif_transpose(stored)
            if picture.mode[0] in "IF":  # Thermal and medical pictures have more than 256 levels.
                levels = picture.convert("F")
                low, high = map(float, levels.getextrema())  # type: ignore[arg-type]
                picture = levels.point(lambda level: (level - low) * (255 / ((high - low) or 1)))
            return picture.convert("RGBA").convert("RGB") if picture.mode == "P" else picture.convert("RGB")
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable picture: {error}") from None


def stated_size(image: Mapping[str, Any]) -> Size | None:
    try:
        width, height = float(image["width"]), float(image["height"])
    except (KeyError, TypeError, ValueError):
        return None
    return (width, height) if 0 < width * height < float("inf") and width > 0 else None


def extent(corners: Iterable[tuple[float, ...]], size: Size | None) -> Size:
    """The width and height of an image in its boxes' units: shares, its size, or else just enough to hold them."""
    boxes = list(corners)
    right, bottom = (max((box[place] for box in boxes), default=0.0) for place in (2, 3))
    if boxes and max(right, bottom) <= _FARTHEST_SHARE:
        return 1, 1
    return size or (max(right * 1.06, bottom * 0.5, 4), max(bottom * 1.06, right * 0.5, 3))


def data_url(picture: Image.Image, longest: int) -> str:
    """A JPEG of the pixels alone: the file's comments and EXIF data stay behind."""
    small = picture.copy()
    small.thumbnail((longest, longest))
    small.info.clear()
    small.save(encoded := io.BytesIO(), "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode()
