import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from orchestrator.core.errors import BadInput
from orchestrator.core.text import columns
from orchestrator.corpus.loading import load
from orchestrator.documents.text_file import decode, decode_as_typed, encoding_notes
from orchestrator.documents.xml_reader import read_xml

# A NUL is left out: with NULs, the same bytes are also UTF-16 with no byte order mark.
ANY_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
MESSY = st.lists(st.sampled_from([*"😀→€你яé¿✓™—م½\u200b\n\x1b", "name: ", "${A}"])).map("".join)


@pytest.mark.slow
@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(ANY_TEXT | MESSY, st.sampled_from([1, 1, 1, 500]))
@example("½", 1)
@example("# charset=windows-1252\né", 1)
@example("+/v8 is the mark of UTF-7", 1)
@example("😀¿✓", 1_200_000)  # the library treats 10 MB and more differently
def test_any_utf8_text_round_trips(text, times):
    assert decode_as_typed((text * times).encode(), "f") == (text * times, "utf_8")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf_8", "utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"])
@pytest.mark.parametrize("text", ["a: 1\n", "name\né😀→✓\n", "a: 你好\r\nb: Привет\r\n"])
def test_unicode_is_read_with_the_codec_that_restores_it(text, encoding, mark):
    assert decode_as_typed((mark + text).encode(encoding), "f") == (mark + text, encoding)


@pytest.mark.parametrize(
    "name",
    [
        "£5",
        "€799",
        "m²",
        "¡Sí!",
        "“Nova” 17™",
        "N°1 «été»",
        "Promoção",
        "hääyö",
        "Größe",
        "crème",
        "déjà vu",
        "Hola¿cuánto es?",
    ],
)
@pytest.mark.parametrize("rows", [1, 2, 50])
def test_western_windows_text_is_read(name, rows):
    text = "name,price\n" + f"{name},799\nOak table,120\n" * rows
    assert decode(text.encode("cp1252"), "f") == text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("ISO-8859-2", "Łóżko"), ("windows-1251", "Привет"), ("ISO-8859-1", "é"), ("latin1", "é")],
)
def test_xml_is_read_in_the_code_page_that_it_declares(encoding, text):
    content = f'<?xml version="1.0" encoding="{encoding}"?><a>{text}</a>'.encode(encoding)
    assert read_xml(content, "f")[1].value == text


@pytest.mark.parametrize(
    ("text", "encoding", "named"),
    [
        ("Hola¿cuánto es?", "cp1252", "Windows-1252"),
        ("Größe", "cp850", "code page 850"),
        ("Łóżko dębowe za 5 zł", "cp1250", "Windows-1250"),
        ("Kolik to stojí, 500 Kč?", "cp1250", "Windows-1250"),
        ("Dřevěný stůl", "cp1250", "Windows-1250"),
        ("Çalışma masası", "cp1254", "Windows-1254"),
        ("Стол дубовый", "cp1251", "Windows-1251"),
        ("こんにちは、元気", "cp932", "Shift JIS"),
    ],
)
def test_a_code_page_is_read_and_named(text, encoding, named):
    content = f"- message: {text}\n".encode(encoding)
    assert decode(content, "f") == f"- message: {text}\n"
    assert named in encoding_notes(content, "f")[0]


def test_each_file_that_is_not_unicode_gets_a_note(folder):
    bot = {"model": "openai:gpt-4o", "chat": {"system": "prompt.md"}}
    config = folder.write("orchestrator.yaml", {"bot": bot, "catalog": {"path": "shop.csv"}})
    files = {
        "prompt.md": "¿Qué tal, señor?",
        "shop.csv": "name,price\nMug,£12\n",
        "scenarios/a.csv": "Utterance,Expected Topic\nCafé,x\n",
        "scenarios/b.yaml": "- message: Hola¿cuánto es?\n",
    }
    for file, text in files.items():
        folder.write(file, text.encode("cp1252"))
    folder.write("scenarios/c.yaml", "- message: Café\n".encode("utf-16"))
    assert load(config)[1].warnings == tuple(
        f"{file}:1: is not UTF-8, so it was read as Windows-1252 (Western European)"
        for file in files
    )


def test_a_no_break_space_after_a_sections_only_key_is_named(folder):
    folder.write("scenarios/a.yaml", "- message: Hi\n")
    config = folder.write("orchestrator.yaml", "bot:\n  python:\u00a0a:b\n")
    with pytest.raises(BadInput, match="no-break space after its colon"):
        load(config)


@pytest.mark.parametrize(
    ("text", "width"), [("abc", 3), ("你好", 4), ("e\u0301", 1), ("👨\u200d👩\u200d👧\u200d👦", 2)]
)
def test_text_is_as_wide_as_a_terminal_draws_it(text, width):
    assert columns(text) == width
