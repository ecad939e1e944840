import pytest

from tests.support.paid import Paid, scenario
from tests.support.project import Folder

FLOWS = {name: {"paths": [f"prompts/{name}.md", f"{name}/**"]} for name in ("cancel", "orders")}
CANCEL = {"cancel/insists", "cancel/haggles"}
ORDERS = {"orders/tracks", "orders/lost"}


def stock(shop):
    shop.configure(flows=FLOWS, ignore_paths=["*.md", "docs/**"])
    shop.flow("cancel", scenario("insists", smoke=True), scenario("haggles"))
    shop.flow("orders", scenario("tracks", smoke=True), scenario("lost"))
    for name in ("prompts/cancel.md", "prompts/orders.md", "cancel/offers.py"):
        shop.write(name, f"# {name}\n")
    return shop


@pytest.fixture
def shop(paid):
    stock(paid).commit()
    paid.git("switch", "-c", "feature")
    return paid


def selected(shop, **options):
    return set(beside_the_sample(shop.plan(affected=True, **options)))


def beside_the_sample(plan):
    return {row.id: row.reason for row in plan.scenarios if row.id not in plan.change.scenarios}


@pytest.mark.parametrize(
    ("file", "ids"),
    [
        ("prompts/cancel.md", CANCEL),
        ("orders/año nuevo.py", ORDERS),
    ],
)
@pytest.mark.parametrize("state", ["working", "staged", "committed"])
def test_a_file_selects_its_flow(shop, file, ids, state):
    shop.write(file, "changed\n")
    if state != "working":
        shop.commit() if state == "committed" else shop.git("add", "--all")
    plan = shop.plan(affected=True)
    assert beside_the_sample(plan) == dict.fromkeys(ids, f"{file} changed")


@pytest.mark.parametrize("file", ["system.md", "helpers.py"])
def test_a_file_that_no_flow_owns_is_paid_for_from_the_default_budget(shop, file):
    shop.write(file, "changed\n")
    plan = shop.plan(affected=True)
    assert (set(plan.change.scenarios), plan.change.budget_usd) == (CANCEL | ORDERS, 0.5)
    assert all(file in row.reason for row in plan.scenarios)


def test_a_rename_selects_both_flows_and_a_deletion_its_own(shop):
    (shop.root / "orders").mkdir()
    shop.git("mv", "cancel/offers.py", "orders/offers.py")
    assert selected(shop) == CANCEL | ORDERS
    shop.git("rm", "--force", "orders/offers.py")
    assert selected(shop) == CANCEL


def test_an_edited_or_new_scenario_selects_itself_alone(shop):
    shop.flow("cancel", scenario("new"), scenario("insists", smoke=True), scenario("haggles", "x"))
    reasons = beside_the_sample(shop.plan(affected=True))
    assert reasons == {"cancel/new": "new scenario", "cancel/haggles": "scenario edited"}


def test_it_compares_with_the_merge_base_not_the_tip(shop):
    shop.git("switch", "main")
    shop.write("prompts/orders.md", "someone else's change\n")
    shop.commit()
    shop.git("switch", "feature")
    shop.write("prompts/cancel.md", "mine\n")
    assert selected(shop) == selected(shop, base="main") == CANCEL


def test_ignored_files_are_an_explained_success(shop):
    shop.run(all=True, yes=True)
    shop.provider.requests.clear()
    shop.write("docs/guide.txt", "words\n")
    (shop.root / "scenarios/orders.yaml").unlink()
    done = shop.cli("run", "--affected", cwd="prompts")
    assert done.code == 0
    assert "only ignored files changed (docs/guide.txt)" in done.text
    assert not shop.provider.requests


def test_a_change_that_selects_no_gate_has_no_verdict(shop):
    shop.flow("orders", scenario("tracks", tier="observation"))
    shop.commit()
    shop.write("prompts/orders.md", "changed\n")
    shop.write("prompts/cancel.md", "changed\n")
    run = shop.run(affected=True, base="HEAD")
    assert run.exit_code == 4
    assert "no gate of flow orders" in run.plan.ungated[0]


def test_a_change_of_model_is_called_out_with_the_price_of_a_full_run(shop):
    shop.replace("orchestrator.yaml", "gpt-4.1", "gpt-4.1-mini")
    notes = " ".join(shop.plan(affected=True).notes)
    assert "from openai:gpt-4.1 to openai:gpt-4.1-mini" in notes
    assert "a full run (--all) costs ~$" in notes


@pytest.mark.parametrize(
    ("bot", "is_called_out"),
    [
        ("{model: 'openai:o3', env: {SINCE: 0000-00-00}}", True),
        ("{model: null}", False),
        ("{model: '${MODEL}'}", False),
        ("[model]", False),
        ("{model: 'openai:o3'", False),
    ],
)
def test_the_bases_config_is_read_as_any_config_is(shop, bot, is_called_out):
    config = (shop.root / "orchestrator.yaml").read_text(encoding="utf-8")
    shop.write("orchestrator.yaml", f"bot: {bot}\n")
    shop.commit()
    shop.write("orchestrator.yaml", config)
    notes = " ".join(shop.plan(affected=True, base="HEAD").notes)
    assert ("The model has changed from" in notes) == is_called_out


def test_a_model_changed_in_the_bots_code_is_seen_at_the_gateway(shop):
    shop.run(smoke=True)
    shop.cli("budget", "update")
    shop.replace("bot.py", "gpt-4.1", "gpt-4.1-mini")
    assert "to openai:gpt-4.1-mini" in " ".join(shop.run(affected=True).notes)


def test_a_project_in_a_subfolder(paid, tmp_path):
    repository = Folder(tmp_path / "mono")
    shop = stock(Paid(repository.root / "apps" / "bot", paid.provider))
    repository.commit()
    shop.write("prompts/orders.md", "changed\n")
    assert selected(shop) == ORDERS
    repository.write("lib/shared.py", "changed\n")
    assert set(shop.plan(affected=True).change.scenarios) == CANCEL


def test_no_repository_or_an_unknown_ref_is_never_nothing_changed(paid):
    stock(paid)
    with pytest.raises(ValueError, match="git init"):
        selected(paid)
    paid.commit()
    with pytest.raises(ValueError, match="git knows no ref 'mian'"):
        selected(paid, base="mian")


@pytest.mark.parametrize("base", [[], ["--base", "origin/main"]])
@pytest.mark.parametrize("branch", ["feature", "main"])
def test_a_shallow_clone_is_told_how_to_deepen(shop, tmp_path, base, branch):
    shop.write("prompts/cancel.md", "changed\n")
    shop.commit()
    shop.git("clone", "--depth=1", "--branch", branch, shop.root.as_uri(), tmp_path / "shallow")
    done = Folder(tmp_path / "shallow").cli("plan", "--affected", *base)
    assert done.code == 2
    assert "fetch-depth: 0" in done.text


def test_narrowing_a_change_to_nothing_is_not_a_pass(shop):
    shop.flow("cancel", scenario("insists", "edited", smoke=True))
    with pytest.raises(ValueError, match="no selected scenario fits --tier observation"):
        shop.run(affected=True, tier="observation")
