"""Label anchors by their overlap with a reference, then judge their objectness scores."""

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

references = pl.DataFrame({"image": [1], "x": 0, "y": 0, "w": 100, "h": 100})
anchors = pl.DataFrame({"image": 1, "x": [0, 10, 40, 80], "y": 0, "w": 100, "h": 100, "score": [0.9, 0.5, 0.7, 0.1]})

labelled = bs.label_anchors(anchors, references)
print(labelled.collect())
print(bs.ranking.average_precision(labelled).collect())
