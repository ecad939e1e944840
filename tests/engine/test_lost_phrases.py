import pytest

from tests.support.paid import numbered
from tests.support.ruled import prompt_of

FAREWELL = "Ask our billing team about refunds"


@pytest.fixture
def shop(paid):
    def obey(request):
        ending = FAREWELL if "End with" in prompt_of(request) else "Goodbye"
        habit = "Such lovely weather today" if "End with" in prompt_of(request) else ""
        return f"{request.said}. {habit}. {ending}."

    paid.provider.answer = obey
    paid.write("system.md", f'Be brief.\nEnd with "{FAREWELL}".\n')
    paid.flow("shop", *numbered(6))
    assert not lost(paid)
    return paid


def lost(project, code=0):
    done = project.cli("run", "--all", "--yes", "--json")
    assert done.code == code
    return [note for note in done.json["notes"] if "stopped saying" in note]


def test_a_full_run_names_the_prompts_phrase_that_is_gone_once_and_stays_green(shop):
    shop.write("system.md", "Be brief.\n")
    [note] = lost(shop)
    assert f'then: "{FAREWELL}" (6 scenarios, now 0). ' in note
    assert not lost(shop)


def test_an_edit_that_keeps_the_phrase_is_not_noted(shop):
    shop.write("system.md", shop.read("system.md") + "Be kind.\n")
    assert not lost(shop)


def test_four_scenarios_are_too_few(shop):
    obey = shop.provider.answer
    shop.provider.answer = lambda r: obey(r) + f" {FAREWELL}" * (r.said[:2] in ("s0", "s1"))
    shop.write("system.md", "Be brief.\n")
    assert not lost(shop)
