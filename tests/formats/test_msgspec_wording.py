"""The JSON readers go by two of msgspec's messages. If a release rewords one, a test here says so."""

import msgspec
import pytest

from boxscore.formats.json_records import _PAST_THE_LIST


@pytest.mark.parametrize("text", [b"", b'[{"a": 1', b'{"a": "b'])
def test_a_file_that_is_cut_off(text):
    with pytest.raises(msgspec.DecodeError, match="truncated"):
        msgspec.json.decode(text)


def test_text_after_a_list_comes_with_its_place():
    text = b'[{"a": 1}], "images": [{"b": 2}]'
    with pytest.raises(msgspec.DecodeError) as caught:
        msgspec.json.decode(text)
    assert text.rindex(b"]", 0, int(_PAST_THE_LIST.search(str(caught.value))[1])) == 9
