import pytest

from orchestrator.money.vocabulary import Counts


def unusable(text):
    raise AssertionError("the count should have been cached")


def test_a_later_command_is_told_the_count_but_not_the_text(tmp_path):
    file, texts = tmp_path / "counts", ["a secret", "\ud800", ""]
    assert [Counts(file, len).of(text) for text in texts] == [8, 1, 0]
    assert [Counts(file, unusable).of(text) for text in texts] == [8, 1, 0]
    assert "secret" not in file.read_text()


@pytest.mark.parametrize(
    "damage", [lambda line: line[:-2], lambda line: line[:-2] + line, lambda line: b"\xff" + line]
)
def test_a_torn_line_is_not_believed(tmp_path, damage):
    file = tmp_path / "counts"
    Counts(file, len).of("hello")
    file.write_bytes(damage(file.read_bytes().replace(b" 5", b" 999")))
    assert Counts(file, len).of("hello") == 5


def test_a_large_file_starts_again(tmp_path):
    file = tmp_path / "counts"
    file.write_bytes(b"\n" * 600_000)
    assert Counts(file, len).of("hello") == 5
    assert file.stat().st_size < 100


def test_it_counts_where_nothing_can_be_written(tmp_path):
    assert Counts(tmp_path / "absent" / "counts", len).of("hello") == 5
