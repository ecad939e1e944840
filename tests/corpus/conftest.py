import pytest

from orchestrator.corpus.loading import load


@pytest.fixture
def config(folder):
    return folder.write("orchestrator.yaml", "bot: {python: 'bot:reply'}")


@pytest.fixture
def corpus_of(folder, config):
    def corpus_of(content):
        folder.write("scenarios/a.yaml", content)
        return load(config)[1]

    return corpus_of
