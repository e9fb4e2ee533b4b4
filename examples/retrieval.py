"""A search engine's results against judgements, one of which it never retrieved."""

import polars as pl

import boxscore as bs

pl.Config.set_ascii_tables()  # So that the tables print in any encoding.

run = pl.DataFrame(
    {"query": ["melon"] * 3 + ["apple"] * 2, "document": list("abcde"), "score": [9.1, 7.4, 2.0, 5.5, 5.1]}
)
judgements = pl.DataFrame({"query": ["melon", "melon", "melon", "apple"], "document": list("acze"), "relevant": 1})

print(bs.ranking.at_k(run, 2, judgements=judgements).collect())
print(bs.ranking.mean_average_precision(run, judgements=judgements).collect())
