"""Files in a scenarios folder that hold no tests."""

import pytest

from orchestrator.core.errors import BadInput
from orchestrator.corpus.loading import load
from tests.support.workbooks import workbook


@pytest.mark.parametrize(
    ("file", "content", "why"),
    [
        ("products.json", '{"$schema": "x"}', None),
        ("products.yaml", "{type: object, properties: {}}", None),
        ("README.txt", "Notes: see: above", None),
        ("agentSpec.yaml", "agentType: customer", "defines an Agentforce agent"),
        ("package.xml", "<Package/>", "its root is <Package>"),
        ("stock.csv", "sku,price\n1,2", "no `Utterance` column"),
        ("stock.json", '[{"name": "a"}]', "holds no scenarios"),
        ("run.json", '{"testCases": [{"testResults": []}]}', "results of an Agentforce run"),
        ("tests.xlsx", workbook([["Question", "Expected Response"]]), "`orchestrator import`"),
    ],
)
def test_passed_over_in_a_folder_and_refused_by_name(folder, config, corpus_of, file, content, why):
    path = folder.write(f"scenarios/{file}", content)
    corpus = corpus_of("- message: hi")
    assert corpus.files == ("scenarios/a.yaml",)
    assert [file in w and why in w for w in corpus.warnings] == ([True] if why else [])
    with pytest.raises(BadInput, match=f"{file}:1: is not a test file"):
        load(config, [path])


@pytest.mark.parametrize(
    ("file", "content"),
    [("b.yaml", "testcases: []"), ("b.json", '{"inputs": [1,]}'), ("b.xml", "<a><b></a>")],
)
def test_a_broken_file_is_never_taken_for_a_neighbour(folder, corpus_of, file, content):
    folder.write(f"scenarios/{file}", content)
    with pytest.raises(BadInput, match=f"{file}:1"):
        corpus_of("- message: hi")
