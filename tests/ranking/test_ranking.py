import json

import numpy as np
import polars as pl
import pytest
import pytrec_eval
from polars.testing import assert_frame_equal
from sklearn import metrics
from support import plain
from support.common import exactly
from support.yard import write

import boxscore as bs
from boxscore.cli import main


def samples(seed, count=300):
    rng = np.random.default_rng(seed)
    relevant = rng.random(count) < [0.05, 0.5, 0.9][seed % 3]
    scores = (rng.normal(0, 1, count) + relevant).round([0, 1, 9][seed // 3 % 3])
    return pl.DataFrame({"score": scores, "relevant": relevant, "fold": rng.integers(0, 3, count)})


@pytest.mark.parametrize("seed", range(18))
def test_curve_and_ap_agree_with_scikit_learn(seed):
    table = samples(seed)
    precision, recall, thresholds = metrics.precision_recall_curve(table["relevant"], table["score"])
    curve = bs.ranking.pr_curve(table).collect().reverse()
    assert curve["score"].to_list() == thresholds.tolist()
    assert curve["precision"].to_list() == exactly(precision[:-1].tolist())
    assert curve["recall"].to_list() == exactly(recall[:-1].tolist())
    expected = metrics.average_precision_score(table["relevant"], table["score"])
    assert bs.ranking.average_precision(table).collect().rows() == [(exactly(expected),)]


@pytest.mark.parametrize("seed", range(9))
def test_groups_equal_their_subsets_and_row_order_changes_nothing(seed):
    table = samples(seed)
    for measure in (bs.ranking.pr_curve, bs.ranking.by_rank, bs.ranking.average_precision):
        grouped = measure(table.sample(fraction=1, shuffle=True, seed=seed), by="fold").collect()
        alone = [
            measure(table.filter(fold=fold)).select(pl.lit(fold, pl.Int64).alias("fold"), pl.all()) for fold in range(3)
        ]
        assert_frame_equal(grouped, pl.concat(alone).collect(), check_exact=True)


@pytest.mark.parametrize("seed", range(9))
def test_interpolations_agree_with_plain_loops(seed):
    table = samples(seed)
    precision, recall, _ = metrics.precision_recall_curve(table["relevant"], table["score"])
    points = list(zip(recall[-2::-1], precision[-2::-1], strict=True))
    for interpolation, expected in {
        "all-point": plain.all_point_ap(points),
        "11-point": plain.sampled_ap(points, np.arange(11) * 0.1),
        "101-point": plain.sampled_ap(points, np.arange(101) * 0.01),
    }.items():
        assert bs.ranking.average_precision(table, interpolation=interpolation).collect().item() == exactly(expected)


def test_a_perfect_ranking_and_one_with_nothing_relevant():
    table = pl.DataFrame({"p": [3, 2, 1, 1], "y": [1, 1, -1, -1], "query": ["a", "a", "a", None]})
    names = {"score": "p", "relevant": "y"}
    assert bs.ranking.average_precision(table, "query", **names).collect().rows() == [("a", 1), (None, None)]
    assert bs.ranking.mean_average_precision(table, **names).collect().to_dicts() == [{"map": 1}]
    assert bs.ranking.mean_average_precision(table.clear(), **names).collect().to_dicts() == [{"map": None}]
    assert bs.ranking.average_precision(table.clear(), **names).collect().rows() == [(None,)]


def test_a_tie_enters_in_proportion():
    table = pl.DataFrame({"score": [9, 5, 5, 5, 5, 1], "relevant": [1, 0, 1, 0, 1, 0]})
    ranks = bs.ranking.by_rank(table).collect()
    assert ranks["rank"].to_list() == [1, 2, 3, 4, 5, 6]
    assert ranks["precision"].to_list() == exactly([1, 1.5 / 2, 2 / 3, 2.5 / 4, 3 / 5, 3 / 6])
    assert bs.ranking.at_k(table, 3, by=None).collect().row(0) == exactly((3, 2 / 3, 2 / 3, (1 + 2 / 3) / 3))


def retrieval(seed, digits):
    rng = np.random.default_rng(seed)

    def documents(count):
        return [f"d{number}" for number in rng.choice(60, count, replace=False)]

    run = {f"q{n}": {name: round(rng.random(), digits) for name in documents(rng.integers(1, 40))} for n in range(12)}
    qrels = {f"q{n}": {name: int(rng.integers(-1, 3)) for name in documents(rng.integers(1, 20))} for n in range(2, 14)}
    if digits > 1:  # No ties at all.
        run = {query: dict(zip(found, rng.permutation(len(found)) / 64, strict=True)) for query, found in run.items()}
    return run, qrels


def as_table(nested, value):
    rows = [(query, name, each) for query, found in nested.items() for name, each in found.items()]
    return pl.DataFrame(rows, ["query", "document", value], orient="row")


@pytest.mark.parametrize(("digits", "ties"), [(6, "together"), (1, "document")])
@pytest.mark.parametrize("seed", range(10))
def test_retrieval_agrees_with_trec_eval(seed, digits, ties):
    run, qrels = retrieval(seed, digits)
    official = pytrec_eval.RelevanceEvaluator(qrels, {"map", "P.5,30", "recall.5,30", "map_cut.5,30"}).evaluate(run)
    options = {"judgements": as_table(qrels, "relevant"), "ties": ties}
    table = as_table(run, "score")
    defined = [query for query, grades in qrels.items() if max(grades.values()) > 0]
    expected = {query: official[query]["map"] if query in run else 0 for query in defined}
    assert dict(bs.ranking.average_precision(table, "query", **options).drop_nulls().collect().rows()) == exactly(
        expected
    )
    assert bs.ranking.mean_average_precision(table, **options).collect().item() == exactly(
        np.mean(list(expected.values()))
    )
    rows = bs.ranking.at_k(table, [30, 5], **options).drop_nulls().collect().rows()
    assert len(rows) == 2 * len(defined)
    for query, k, *figures in rows:
        assert figures == exactly(
            [official[query][f"{name}_{k}"] if query in run else 0 for name in ("P", "recall", "map_cut")]
        )


def test_several_runs_share_the_judgements():
    tables = {name: as_table(retrieval(seed, 6)[0], "score") for seed, name in enumerate(["new", "old"])}
    tables["old"] = tables["old"].filter(pl.col("query") != "q5")
    judgements = as_table(retrieval(0, 6)[1], "relevant")
    both = pl.concat(table.with_columns(run=pl.lit(name)) for name, table in tables.items())
    alone = [
        (name, bs.ranking.mean_average_precision(t, judgements=judgements).collect().item())
        for name, t in tables.items()
    ]
    assert bs.ranking.mean_average_precision(both, per="run", judgements=judgements).collect().rows() == alone


RUN = "1 Q0 007 1 2.5 mine\r\n1\tQ0\t7  2 1.5 mine\r\n\r\n2 Q0 a,b 1 9 mine\r\n"
QRELS = "1 0 7 2\n1 0 8 1\n1 0 007 0\n2 0 a,b 1\n3 0 c 0\n"


def test_trec_files(tmp_path, capsys):
    run, qrels = write(tmp_path / "input.mine", RUN), write(tmp_path / "qrels.txt", QRELS)
    assert bs.ranking.read_run(run).row(0) == (1, "007", 2.5, "mine")
    assert bs.ranking.read_qrels(qrels).row(3) == (2, "a,b", 1)
    assert main(["rank", str(run), "--judgements", str(qrels), "--k", "1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "summary": {"map": 0.625},
        "at_k": [{"k": 1, "precision": 0.5, "recall": 0.5, "map": 0.5}],
        "groups": [{"query": 1, "ap": 0.25}, {"query": 2, "ap": 1}, {"query": 3, "ap": None}],
    }


@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_classifier_on_the_command_line(name, tmp_path, capsys):
    table = pl.DataFrame({"p_cat": [0.9, 0.8, 0.7], "is_cat": [True, False, True]})
    getattr(table, f"write_{name.split('.')[1]}")(tmp_path / name)
    assert main(["rank", str(tmp_path / name), "--score", "p_cat", "--relevant", "is_cat"]) == 0
    assert capsys.readouterr().out == "3 items, 2 relevant\n   ap\n0.833\n"
    assert main(["rank", str(tmp_path / name)]) == 2


@pytest.mark.parametrize(
    ("run", "qrels", "cause"),
    [
        (RUN + "2 Q0 a,b 2 1 mine\n", QRELS, "line 5: this is ranked twice"),
        (RUN, QRELS + "1 0 7 0\n", "line 6: this is judged both relevant and not"),
        (RUN + "2 Q0 c 2 NaN mine\n", QRELS, "line 5: the score is missing or not a finite number"),
        (RUN + "2 Q0 c 2\n", QRELS, "line 5: expected the 6 fields"),
        (RUN, QRELS + "1 0 9 0.5\n", "line 6: relevant must be true, false or a whole grade"),
        (RUN, "q1 0 7 1\n", "No query of"),
        (QRELS, RUN, "line 1: expected the 6 fields"),
    ],
)
def test_bad_input(run, qrels, cause, tmp_path):
    with pytest.raises(bs.InputError, match=cause):
        bs.ranking.mean_average_precision(write(tmp_path / "run", run), judgements=write(tmp_path / "qrels", qrels))


@pytest.mark.parametrize(
    "options",
    [
        {"by": "colour"},
        {"interpolation": "cubic"},
        {"ties": "random"},
        {"relevant": "score"},
        {"relevant": pl.col("y")},
    ],
)
def test_bad_options(options):
    with pytest.raises(bs.InputError):
        bs.ranking.average_precision(samples(7), **options)


def test_a_ranking_with_no_document_in_common_with_its_judgements():
    judgements = pl.DataFrame({"query": "q", "document": [f"DOC-{number}" for number in range(6)], "relevant": 1})
    run = pl.DataFrame({"query": "q", "document": range(6), "score": 0.5})
    with pytest.raises(bs.InputError, match="No document of"):
        bs.ranking.average_precision(run, judgements=judgements)
    one_miss = run.head(1).with_columns(document=pl.lit("DOC-9"))
    assert bs.ranking.average_precision(one_miss, judgements=judgements).collect()["ap"].item() == 0
