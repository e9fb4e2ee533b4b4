"""What every reader returns."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

Role = Literal["references", "detections"]
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx", "yxhw"]
Units = Literal["pixels", "normalised"]

CORNERS = ("x1", "y1", "x2", "y2")
OURS = "@boxscore."  # Begins the name of each column of ours that stands among the user's, so that none clashes.
FILE, LINE = OURS + "file", OURS + "line"  # Readers add these, so that a message can point at the line.
# In boxes that are handed to a user: the format that they were read from, which says how they are written.
FORMAT = OURS + "format"
NAMES = {"image": OURS + "file_name", "label": OURS + "class_name"}  # Columns with the name of each id.
ROW = OURS + "row"  # The place in the input, where rows were left out.


@dataclass(frozen=True, eq=False)
class Source:
    """Boxes as they were read, not yet checked, with the lists that came with them."""

    boxes: pl.DataFrame
    origin: str
    format: str = "table"
    images: pl.DataFrame | None = None  # `image`, and perhaps `file`, `width`, `height` and more.
    classes: pl.DataFrame | None = None  # `id` and `label`, and perhaps more.
    image_labels: pl.DataFrame | None = None  # `image`, `label`, `status`: present, absent or incomplete.
    lists_every_image: bool = True  # False where an image without boxes may simply be missing.
    box_format: BoxFormat | None = None  # Set where the file format fixes it; `units` likewise.
    units: Units | None = None
    row_name: str | None = None  # What the format calls a row, counted from 1.
    file_format: str | None = None  # What a table was read from: csv, json, parquet or text.
    file_names: dict[str, str] = field(default_factory=dict)  # A short name for each path of a table's files.
    # YOLO's long lines are read as polygons, and the files do not say whether they are.
    may_be_rotated: bool = False
    boxes_if_poses: pl.DataFrame | None = None  # Row for row, if the lines could be a box and then keypoints.

    def place(self, row: int) -> str:
        """Say where a row of `boxes` came from."""
        file = self.boxes[FILE][row] if FILE in self.boxes.columns else self.origin
        if LINE in self.boxes.columns:
            return f"{file}, {self.row_name or 'line'} {self.boxes[LINE][row]}"
        return f"{file}, {self.row_name} {row + 1}" if self.row_name else f"{file}, row index {row}"


def no_boxes(role: Role) -> pl.DataFrame:
    numbers = ("score", *CORNERS) if role == "detections" else CORNERS
    return pl.DataFrame(schema={"image": pl.Int64, "label": pl.Int64} | dict.fromkeys(numbers, pl.Float64))
