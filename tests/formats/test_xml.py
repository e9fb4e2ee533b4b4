"""VOC and CVAT files, as tools write them and as they break."""

import polars as pl
import pytest
from support import yard
from support.yard import REFERENCES, write

import boxscore as bs
from boxscore.formats.source import FORMAT, LINE

BOX = "<xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax>"
OBJECT = f"<object><name>goat</name><bndbox>{BOX}</bndbox></object>"
SHAPE = '<box label="goat" xtl="1" ytl="2" xbr="3" ybr="4"/>'


def refusal(path):
    with pytest.raises(bs.InputError) as caught:
        bs.read_references(path)
    return str(caught.value)


def in_an_image(tmp_path, shapes):
    images = f'<image name="empty"/><image name="a"></image><image name="b">{shapes}</image><image name="c"/>'
    return write(tmp_path / "a.xml", f"<annotations>{images}</annotations>")


@pytest.mark.parametrize("writer", [yard.voc, yard.cvat])
def test_each_box_keeps_its_image(writer, tmp_path):
    rows = [(row[0].replace("3", "4"), *row[1:]) for row in REFERENCES]
    source = bs.read_references(writer(tmp_path, rows))
    left = source.boxes.select(pl.col("image").str.head(5), "label", pl.col("^xmin|xtl$"))
    assert left.rows() == [row[:3] for row in rows]
    assert source.images.select("file", "width").rows() == [(f"{name}.jpg", 640) for name in yard.IMAGES]
    assert source.place(3).endswith("pen_2.xml, object 2" if writer is yard.voc else "annotations.xml, box 4")


@pytest.mark.parametrize("writer", [yard.voc, yard.cvat])
def test_a_file_cut_off_anywhere_is_named(writer, tmp_path):
    path = writer(tmp_path, REFERENCES[1:3])
    file = tmp_path / "pen_2.xml" if writer is yard.voc else path
    text = file.read_text().replace("><", "><!-- note --><", 1)
    for end in range(len(text)):
        write(file, text[:end])
        assert f"{file} is cut off" in refusal(path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"<annotation>{OBJECT}</annotation>" * 2, "junk after document element"),
        (f"<annotation></annotation>{OBJECT}", "junk after document element"),
        (f"<annotation>\n<object>{OBJECT}</annotation>", "mismatched tag: line 2"),
        (f"<annotation>{OBJECT}<!-- </annotation>", "not valid XML"),
        (f"<annotation>{OBJECT}\0\0\0\0</annotation>", "not valid XML"),
        (f"<annotation>{OBJECT.replace('goat', 'R&D')}</annotation>", "not valid XML"),
        (f"<annotation>{OBJECT.replace('goat', '&goat;')}</annotation>", "undefined entity"),
        (f"<annotation>{OBJECT.replace(BOX, BOX * 2)}</annotation>", "more than once"),
        ("<settings/>", "its root is <settings>"),
    ],
)
def test_a_malformed_file_is_found_among_good_ones(text, cause, tmp_path):
    message = refusal(write(yard.voc(tmp_path, REFERENCES) / "pen_2.xml", text).parent)
    assert "pen_2.xml" in message
    assert cause in message


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("iso-8859-1", "chèvre"), ("windows-1251", "коза"), ("gb2312", "山羊"), ("utf-16", "山羊"), ("utf-8", "山羊")],
)
def test_each_file_has_its_own_encoding(encoding, name, tmp_path):
    text = f"<?xml version='1.0' encoding='{encoding}'?><annotation>{OBJECT.replace('goat', name)}</annotation>"
    (yard.voc(tmp_path, REFERENCES) / "pen_4.xml").write_text(text, encoding=encoding)
    assert bs.read_references(tmp_path).boxes["label"].to_list() == [*(row[1] for row in REFERENCES), name]


def test_an_undeclared_encoding(tmp_path):
    (tmp_path / "a.xml").write_text("<annotation><folder>été</folder></annotation>", encoding="cp1252")
    assert "a.xml, line 1: the text is not UTF-8" in refusal(tmp_path)
    assert len(bs.read_references(tmp_path, encoding="cp1252").images) == 1


def test_the_liberties_that_voc_files_take(tmp_path):
    write(tmp_path / "a.xml", "<annotation/>")
    write(
        tmp_path / "b.xml",
        f"""<?xml version="1.0"?><!DOCTYPE annotation SYSTEM "voc.dtd"><!-- <object> -->
        <annotation verified="yes"><filename/><width> 9 </width><height>8</height><!-- {OBJECT} -->
          <object><name> salt &amp; <![CDATA[<pepper>]]> </name>{BOX.replace("1", " 1,5 ")}<pose/></object>
          <object><name>007</name><confidence>0,5</confidence><bndbox>{BOX}</bndbox></object>
        </annotation><!-- end -->""",
    )
    source = bs.read_references(tmp_path)
    assert source.boxes.select("label", "xmin", "score").rows() == [("salt & <pepper>", 1.5, None), ("007", 1, 0.5)]
    assert source.images.rows() == [("a", None, None), ("b", 9, 8)]


def test_an_object_of_unknown_fields_is_not_passed_over(tmp_path):
    write(tmp_path / "a.xml", f"<annotation>{OBJECT}<object>\n<Name>goat</Name>\n</object></annotation>")
    with pytest.raises(bs.InputError, match="object 2: the label is missing"):
        bs.evaluate(tmp_path, yard.table(yard.DETECTIONS))


def test_cvat_polygons_and_attributes(tmp_path):
    shapes = f"""<tag label="day"><attribute name="sky">blue</attribute></tag>{SHAPE}
        <polygon label="hay" points="5,9;7.5,6; 6,1e1"><attribute name="area">north</attribute></polygon>
        <box label="goat" xtl="0" ytl="0" xbr="2" ybr="2" rotation="180"><attribute name="^a$">3</attribute></box>"""
    boxes = bs.read_references(in_an_image(tmp_path, shapes)).boxes.drop(LINE, FORMAT)
    assert boxes.columns == ["label", "xtl", "ytl", "xbr", "ybr", "area_attribute", "^a$", "image"]
    assert boxes.rows() == [
        ("goat", 1, 2, 3, 4, None, None, "b"),
        ("hay", 5, 6, 7.5, 10, "north", None, "b"),
        ("goat", 0, 0, 2, 2, None, 3, "b"),
    ]


def test_cvat_images_in_a_comment_stay_out(tmp_path):
    path = in_an_image(tmp_path, f'{SHAPE}<!-- </image><image name="d">{SHAPE} -->')
    assert bs.read_references(path).boxes["image"].to_list() == ["b"]


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        (SHAPE.replace("/>", ' rotation="30"/>'), "box 1: the box is rotated"),
        (SHAPE.replace("/>", ' xtl="2"/>'), "duplicate attribute"),
        ('<polygon label="hay" points="1,2;3"/>', "not x,y pairs: '1,2;3'"),
        ('<polygon label="hay"/>', "not x,y pairs"),
        ('<mask label="hay"/>', "image 'b' has a mask"),
        ('</image><track label="goat"/><image name="d">', "video tracks"),
        ("</image><image>", "image 4 has no name"),
        ('</image></annotations><annotations><image name="d">', "junk after document element"),
    ],
)
def test_what_cvat_files_may_not_hold(shapes, cause, tmp_path):
    assert cause in refusal(in_an_image(tmp_path, shapes))


def test_a_broken_tag_does_not_lose_its_box(tmp_path):
    box = '<box{}label="a" xtl="1" ytl="1" xbr="5" ybr="5"/>'
    (path := tmp_path / "task.xml").write_text(
        f'<annotations><image name="a.jpg">{box.format(" ")}{box.format("")}</image></annotations>'
    )
    with pytest.raises(bs.InputError, match="not valid XML"):
        bs.read_references(path)
