"""Whether to evaluate by parts, and in parts of what size."""

from collections.abc import Sequence

from boxscore.parts.chunks import ParquetFiles

MOST_BOXES_IN_MEMORY, MOST_BYTES_IN_MEMORY = 16_000_000, 1_000_000_000
_PART_BOXES, _PART_BYTES = 1_000_000, 100_000_000


def is_too_large(sides: Sequence[ParquetFiles | None]) -> bool:
    files = [side for side in sides if side]
    return sum(map(len, files)) > MOST_BOXES_IN_MEMORY or sum(side.size for side in files) > MOST_BYTES_IN_MEMORY


def usual_part_size(sides: Sequence[ParquetFiles | None]) -> int:
    """Fewer boxes where each has wide columns."""
    return min([_PART_BOXES, *(1 + _PART_BYTES * len(side) // side.size for side in sides if side)])
