"""A classifier's precision and recall, as its samples enter from the highest score down."""

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

samples = pl.DataFrame({"p_ripe": [0.9, 0.8, 0.6, 0.6, 0.3], "is_ripe": [True, False, True, True, False]})

print(bs.ranking.pr_curve(samples, score="p_ripe", relevant="is_ripe").collect())
print(bs.ranking.average_precision(samples, score="p_ripe", relevant="is_ripe").collect())
