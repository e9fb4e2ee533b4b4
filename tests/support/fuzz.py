"""Damage small files at random and read them: in tests/, `python -m support.fuzz [READER ...] --minutes 10`.

The only right outcomes are a result and an `InputError`. Each other kind of outcome is printed once, and its
files are kept.
"""

import argparse
import faulthandler
import itertools
import json
import random
import re
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

import polars as pl
from PIL import Image

import boxscore as bs
from support import yard
from support.yard import DETECTIONS, REFERENCES, table, write

SLOW_SECONDS = 2  # Of processor time, which a busy machine does not stretch.
TOKEN = re.compile(rb'"[^"\n]*"|</?\w+>|[\w.+-]+|\s+|.', re.DOTALL)
VALUES = [
    *b"0 1 -1 2 -0 0.5 1.0 007 1e9 1e18 1e308 -1e308 1e999 1e-320 nan NaN inf -Infinity 1,5 1.234,5 50% 0x10".split(),
    *b"2147483648 4294967296 9007199254740993 9223372036854775807 -9223372036854775808 18446744073709551616".split(),
    *b'null true false yes "" " " "1" "a" [] {} [[]] [{}] [1,"a"] [null] {"a":1} {"x":[1]} [1,2,3,4] "\\ud800"'.split(),
    *(b"9" * 40, b"9" * 5000, b"[" * 2000, b"a" * 300, b"", "é".encode(), "\u0663".encode(), "\u2028".encode()),
]
NAMES = b"""image image_id id file file_name label name class category_id score confidence bbox box area iscrowd ignore
difficult width height x y w h x1 frame video attributes annotations images categories neg_category_ids frequency row
index place size object part bndbox polygon points rotation track names nc val path kpt_shape PredictionString
LabelName query document goat pen_1 source_image bbox.0 @file @line @row * ^a$ ^.*$ a.b _ ...""".split()
MARKS = [
    *(bytes([mark]) for mark in b"\0\t\n\r \"#%&',-./:;<=>[\\]{|}\x80\xff"),
    *b"\xef\xbb\xbf \xff\xfe <!-- --> <![CDATA[ ]]> <?a?> &amp; &#0; &a; <a/> !!set &a *a <<: ---".split(),
]


def mutated(data, rng):
    """Most changes keep the syntax, so that they reach the checks behind the parser."""
    tokens = TOKEN.findall(data) or [b""]
    words = [place for place, token in enumerate(tokens) if re.search(rb"\w", token)] or [0]
    at, word, lines = rng.randrange(len(data) + 1), rng.choice(words), data.splitlines(keepends=True) or [b""]
    line, old = rng.randrange(len(lines)), tokens[word]
    new = rng.choice(rng.choice([VALUES, VALUES, NAMES, [tokens[place] for place in words]]))
    if re.fullmatch(rb'"[^"]*"|</?\w+>', old) and rng.random() < 0.8:
        new = re.sub(rb'(?<=["</])[^"</>]+(?=[">])', lambda _: new.strip(b'"</>'), old, count=1)
    match rng.randrange(16):
        case 0:
            return data[:at]
        case 1:
            return data[:at] + bytes([rng.randrange(256)]) + data[at + 1 :]
        case 2:
            return data[:at] + rng.choice(MARKS) + data[at:]
        case 3:
            return data[:at] + data[at + rng.randrange(1, 40) :]
        case 4:
            return data[:at] + data[rng.randrange(len(data) + 1) :][: rng.randrange(200)] + data[at:]
        case 5:
            return b"".join(lines[:line] + lines[line + rng.choice([1, 1, 3, 1000]) :])
        case 6:
            return b"".join([*lines[:line], rng.choice(lines), *lines[line:]])
        case 7 if rng.random() < 0.3:
            return data.decode(errors="replace").encode(rng.choice(["utf-16", "utf-16-be", "utf-32", "utf-8-sig"]))
        case 8 | 9:  # Every use of a name or a value.
            return data.replace(old.strip(b'"</>') or old, new.strip(b'"</>'))
        case 10:  # The value after every use of a name.
            value = rng.choice(VALUES)
            return re.sub(b"(%b[:= ]*)(\\[[^]]*]|[^,<>}\\s]+)" % re.escape(old), lambda found: found[1] + value, data)
    return b"".join([*tokens[:word], new, *tokens[word + 1 :]])


def evaluated(references=None, detections=None, **options):
    references = table(REFERENCES) if references is None else references
    detections = table(DETECTIONS) if detections is None else detections
    return lambda: str(bs.evaluate(references, detections, **options))


def either_side(*writers):
    def samples(folder):
        for writer in writers:
            yield evaluated(writer(next(folder), REFERENCES), images=yard.sizes())
            yield evaluated(None, writer(next(folder), DETECTIONS), images=yard.sizes())

    return samples


def coco_data_sets(folder):
    document = yard.coco_document(REFERENCES)
    for each in document["annotations"]:
        each |= {"area": 900.5, "iscrowd": 0, "segmentation": [[1, 2]], "attributes": {"colour": "brown"}}
    yield evaluated(write(next(folder) / "a.json", json.dumps(document, indent=1)))
    for each in document["images"]:
        each |= {"neg_category_ids": [2], "not_exhaustive_category_ids": []}
    for each in document["categories"]:
        each["frequency"] = "r"
    yield evaluated(write(next(folder) / "a.json", json.dumps(document)), protocol="lvis")
    yield evaluated(None, yard.renumbered_coco(next(folder), DETECTIONS))


def coco_records(name, dump):
    def samples(folder):
        references = bs.read_references(yard.coco(next(folder), REFERENCES))
        for records in (yard.coco_document(DETECTIONS)["annotations"], table(DETECTIONS).to_dicts()):
            yield evaluated(references, write(next(folder) / name, dump(records)))

    return samples


def delimited(folder):
    yield from either_side(yard.csv, yard.tsv, yard.open_images)(folder)
    text = table(DETECTIONS).write_csv(separator=";", decimal_comma=True)
    yield evaluated(None, write(next(folder) / "a.csv", "Second run\n\n" + text))
    yield evaluated(None, write(next(folder) / "a.csv", text.partition("\n")[2]), detection_columns=yard.FIELDS)
    text = "ImageId,PredictionString\npen_1,goat 0.9 0.1 0.2 0.3 0.4 goat 0.8 0.5 0.5 0.6 0.6\npen_2,\n"
    yield evaluated(None, write(next(folder) / "a.csv", text), images=yard.sizes())
    yield evaluated(images=write(next(folder) / "a.csv", yard.sizes().write_csv()))


def parquet(folder):
    yield from either_side(yard.parquet_parts)(folder)
    boxes = table(DETECTIONS).select("image", "label", "score", bbox=pl.concat_list("x", "y", "w", "h"))
    boxes.write_parquet(path := next(folder) / "a.parquet", compression="uncompressed")
    yield evaluated(None, path, box_format="xywh")


def yolo(rows):
    def samples(folder):
        for writer in (yard.yolo, yard.yolo_polygons, yard.yolo_poses):
            path = writer(next(folder), rows)
            yield evaluated(*([path] if rows is REFERENCES else [None, path]), images=yard.sizes())

    return samples


def text_folders(folder):
    path = yard.files_by_image(next(folder), REFERENCES, lambda *fields: (*fields, "difficult"))
    yield evaluated(path, reference_columns="label,x,y,w,h")
    path = yard.files_by_image(next(folder), DETECTIONS, lambda label, *box: (label[0], *box[:4], 1, 2, box[4]))
    yield evaluated(None, path, detection_columns="label,x,y,w,h,...,score")


def xml(writer):
    def samples(folder):
        for prolog in ("", '<?xml version="1.0" encoding="utf-8"?>\n<!-- Exported -->\n'):
            path = writer(home := next(folder), REFERENCES)
            for file in home.iterdir():
                write(file, prolog + file.read_text().replace("><", ">\n<"))
            yield evaluated(path)

    return samples


def cvat_polygons(folder, rows):
    path = yard.cvat(folder, rows)
    polygon = '<polygon label="goat" points="1,2;30.5,4;5,60"/><tag label="goat"/></image>'
    return write(path, path.read_text().replace("</image>", polygon).replace(" xtl", ' rotation="0.0" xtl'))


def voc_results(folder):
    references = bs.read_references(yard.voc(next(folder), REFERENCES))
    yield evaluated(references, yard.voc_results(next(folder), DETECTIONS), protocol="voc2007")


def class_lists(folder):
    for names in ("nc: 2\nnames: [goat, hay bale]", "names:\n  0: goat\n  1: hay bale"):
        (yard.yolo((home := next(folder)) / "labels" / "val", REFERENCES) / "classes.txt").unlink()
        (home / "images" / "val").mkdir(parents=True)
        for name in yard.IMAGES:
            Image.new("1", (yard.WIDTH, yard.HEIGHT)).save(home / "images" / "val" / f"{name}.png")
        yield evaluated(write(home / "data.yaml", f"path: .\nval: images/val\n{names}\n"))
    numbered = table(REFERENCES).with_columns(pl.col("label").replace_strict(yard.CLASSES, [0, 1]))
    for name, text in (("obj.names", "goat\nhay bale\n"), ("classes.csv", "id,name\n0,goat\n1,hay bale\n")):
        yield evaluated(numbered, classes=write(next(folder) / name, text))


def trec(folder):
    home = next(folder)
    run = write(home / "run", "".join(f"q{n % 2} Q0 d{n} {n} 0.{9 - n} mine\n" for n in range(6)))
    qrels = write(home / "qrels", "".join(f"q{n % 3} 0 d{n} {n % 2}\n" for n in range(6)))
    yield lambda: bs.ranking.mean_average_precision(run, by="query", judgements=qrels).lazy().collect()


READERS = {
    "coco": coco_data_sets,
    "coco-results": coco_records("a.json", lambda records: json.dumps(records, indent=1)),
    "jsonl": coco_records("a.jsonl", lambda records: "".join(json.dumps(each) + "\n" for each in records)),
    "csv": delimited,
    "parquet": parquet,
    "yolo": yolo(REFERENCES),
    "yolo-predictions": yolo(DETECTIONS),
    "text": text_folders,
    "voc": xml(yard.voc),
    "cvat": xml(cvat_polygons),
    "voc-results": voc_results,
    "class-lists": class_lists,
    "trec": trec,
}


def samples_of(reader, scratch):
    """Each sample is a call, with the files that it reads: those of the folder that was made last."""
    made = []

    def folders():
        for number in itertools.count():
            made.append(scratch / str(number))
            made[-1].mkdir(parents=True)
            yield made[-1]

    return [(call, made[-1], sorted(filter(Path.is_file, made[-1].rglob("*")))) for call in READERS[reader](folders())]


def outcome(call):
    try:
        with warnings.catch_warnings(action="error"):
            call()
        return "result", ""
    except bs.InputError:
        return "refusal", ""
    except (Exception, pl.exceptions.PanicException) as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "boxscore" in frame.filename]
        place = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}" if ours else "?"
        return f"{type(error).__name__} at {place}", str(error)[:200]


def fuzz(reader, scratch, seed):
    """Yield the outcome of one damaged input after another, with its message and its folder."""
    rng, samples = random.Random(seed), samples_of(reader, scratch)
    while True:
        call, folder, files = rng.choice(samples)
        file = rng.choice([each for each in files if each.suffix == ".yaml"] * 30 + files)
        data = original = file.read_bytes()
        for _ in range(rng.choice([1, 1, 1, 2, 2, 4])):
            data = mutated(data, rng)
        if file.suffix == ".yaml" and re.search(rb"(?<!\w)[/\\]|\.\.", data.replace(b"\0", b"")):
            continue  # It might name a folder outside the sample's.
        file.write_bytes(data)
        yield *outcome(call), folder
        file.write_bytes(original)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(READERS), help=f"any of {', '.join(READERS)}")
    parser.add_argument("--minutes", type=float, default=10, help="for each reader")
    parser.add_argument("--seed", type=int, default=0)
    options, scratch, failed = parser.parse_args(), Path(tempfile.mkdtemp(prefix="boxscore-fuzz-")), False
    print(f"If the process dies or hangs, its input is in {scratch}.", flush=True)
    for reader in options.readers:
        counts, end = Counter(), time.monotonic() + 60 * options.minutes
        start = time.process_time()
        for found, message, folder in fuzz(reader, scratch / reader, options.seed):
            if found in ("result", "refusal") and time.process_time() - start > SLOW_SECONDS:
                found = "slow"
            faulthandler.dump_traceback_later(120, exit=True)
            if found not in ("result", "refusal", *counts):
                failed, kept = True, shutil.copytree(folder, scratch / f"{reader}-finding-{len(counts)}-{folder.name}")
                print(f"{reader}: {found}: {message!r} in {kept}", flush=True)
            counts[found] += 1
            start = time.process_time()
            if time.monotonic() > end:
                break
        print(f"{reader}: {counts.total():,} inputs: {dict(counts)}", flush=True)
    if not failed:
        shutil.rmtree(scratch)
    return failed


if __name__ == "__main__":
    sys.exit(main())
