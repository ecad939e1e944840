"""The exit code of `--affected`, on a bot with one prompt of 8 rules and 24 gates."""

from datetime import timedelta

import pytest
import time_machine

from tests.support.paid import numbered
from tests.support.provider import Answer

TOPICS = ["roaming", "refunds", "parcels", "repairs", "billing", "upgrades", "theft", "moving"]
RULES = "".join(f"- For {topic}, say code{n}.\n" for n, topic in enumerate(TOPICS))
ROAMING = {f"roaming/s{n}" for n in range(3)}


def obeying(request):
    """Says the rule that the question is about."""
    prompt, question = (message["content"] for message in request.body["messages"])
    rules = [line for line in prompt.splitlines() if question.split()[0] in line]
    return Answer(" ".join(rules) or "No idea.", input=1000, output=50)


def stock(shop, repeatable):
    shop.provider.answer = obeying
    shop.configure({"repeatable": repeatable}, ignore_paths=["notes.txt"])
    shop.write("system.md", RULES)
    shop.write(".gitignore", "__pycache__/\n.orchestrator/\n")
    for n, topic in enumerate(TOPICS):
        cases = [
            {"name": f"s{k}", "messages": [f"{topic} q{k}"], "expect": {"contains": f"code{n}"}}
            for k in range(3)
        ]
        shop.flow(topic, *cases)
    shop.commit()
    assert shop.run(all=True, yes=True).exit_code == 0
    shop.budget({"change": float(shop.provider.bill) / 24 * 3.5})
    shop.commit()
    shop.git("switch", "-c", "work")
    return shop


@pytest.fixture(params=[True, False], ids=["repeatable", "not repeatable"])
def shop(paid, request):
    return stock(paid, request.param)


@pytest.fixture
def repeatable(paid):
    return stock(paid, True)


def affected(shop, **options):
    """The exit code, and the scenarios that were paid for."""
    run = shop.run(affected=True, yes=True, **options)
    return run.exit_code, {result.id for result in run.results if result.spent_usd}


def break_roaming(shop):
    shop.replace("system.md", "code0", "nothing")
    shop.commit()


def add_readme_line(shop):
    shop.write("README.md", "A line.\n")
    shop.commit()


def edit_another_rule(shop):
    shop.replace("system.md", "code5.", "code5 kindly.")
    shop.commit()


def rebase(shop):
    shop.git("switch", "main")
    shop.write("other.py", "LIMIT = 3\n")
    shop.commit()
    shop.git("switch", "work")
    shop.git("rebase", "main")


@pytest.mark.parametrize("then", [add_readme_line, edit_another_rule, rebase])
def test_a_red_is_not_forgotten(shop, then):
    break_roaming(shop)
    assert affected(shop)[0] == 1
    assert affected(shop) == (1, set())
    then(shop)
    assert affected(shop)[0] == 1
    shop.replace("system.md", "nothing", "code0 at once")
    code, paid = affected(shop)
    assert (code, "roaming/s0" in paid) == (0, True)


def test_a_pass_on_another_branch_does_not_answer_a_red(shop):
    shop.replace("system.md", "code0", "nothing")
    assert shop.run(flow="roaming").exit_code == 1
    shop.git("stash")
    shop.git("switch", "main")
    assert shop.run(flow="roaming").exit_code == 0
    shop.git("switch", "work")
    shop.write("other.py", "LIMIT = 3\n")
    rows = shop.plan(affected=True)
    required = {row.id for row in rows.scenarios if "on this branch" in row.reason}
    assert required == ROAMING or set(rows.swept) >= ROAMING


def test_a_red_of_another_command_is_shown_and_not_bought_again(shop):
    break_roaming(shop)
    assert shop.run(flow="roaming").exit_code == 1
    shop.provider.requests.clear()
    done = shop.cli("run", "--affected", "--junit", "../run.xml")
    assert done.code == 1
    assert not [request for request in shop.provider.requests if "roaming" in request.said]
    assert 'expected the reply to contain "code0"' in done.text
    assert shop.read("../run.xml").count("<failure") == 3


def test_a_crash_is_found_after_the_recordings_have_expired(repeatable):
    repeatable.write("rules.py", "def double(n):\n    return 2 * n\n")
    case = {"name": "pure", "call": "rules:double", "input": {"n": 2}, "expect": {"returns": 4}}
    repeatable.flow("rules", case)
    repeatable.commit()
    repeatable.replace(
        "bot.py", '    return {"text": text,', '    1 / 0\n    return {"text": text,'
    )
    with time_machine.travel(timedelta(days=8)):
        assert affected(repeatable, recorded_only=True) == (4, set())
        assert affected(repeatable)[0] == 4


@pytest.mark.parametrize("trouble", ["outage", "low cap"])
def test_an_edit_stays_due_until_its_gates_have_a_result(shop, trouble):
    break_roaming(shop)
    if trouble == "outage":
        shop.provider.answer = lambda request: Answer(status=400)
    assert affected(shop, max_usd="0.0001" if trouble == "low cap" else None) == (4, set())
    shop.provider.answer = obeying
    edit_another_rule(shop)
    assert affected(shop)[0] == 1


def test_a_sample_that_the_cap_cut_short_is_completed_and_no_more(shop):
    one = shop.provider.bill / 24
    shop.budget({"change": float(one) * 8.5})
    shop.write("system.md", f"{RULES}- Be brief.\n")
    shop.replace("bot.py", '"max_tokens": 1000', '"max_tokens": 50')  # so that holds are small
    code, first = affected(shop, max_usd=one * 9 / 2)
    assert (code, len(first)) == (0, 4)
    code, second = affected(shop)
    assert (code, len(second), first & second) == (0, 4, set())
    assert affected(shop) == (0, set())


def test_on_the_default_branch_a_committed_edit_is_still_checked(shop):
    shop.git("switch", "main")
    break_roaming(shop)
    assert affected(shop)[0] == 1


def test_a_run_from_a_later_base_does_not_settle_the_commits_before_it(paid):
    shop = stock(paid, False)
    shop.git("switch", "main")
    shop.replace("system.md", "code6", "nothing")
    shop.commit()
    assert affected(shop, base="HEAD")[0] == 0
    assert affected(shop)[0] == 1


def test_a_smoke_run_does_not_settle_a_change_that_git_does_not_show(paid):
    shop = stock(paid, False)
    hello = {"messages": ["hello"], "expect": {"contains": "No idea"}, "smoke": True}
    shop.flow("hello", *({"name": f"s{n}", **hello} for n in range(3)))
    shop.write(".gitignore", "__pycache__/\n.orchestrator/\nsystem.md\n")
    shop.git("rm", "--cached", "system.md")
    shop.commit()
    shop.git("branch", "-f", "main")
    assert affected(shop, cover=True)[0] == 0
    shop.write("system.md", RULES.replace("code", "nothing"))
    assert shop.run(smoke=True).exit_code == 0
    assert affected(shop)[0] == 1


@pytest.mark.parametrize(("name", "content"), [("run.log", b""), (".system.md.swp", b"b0VIM\0")])
def test_a_file_that_another_tool_left_buys_nothing(paid, name, content):
    shop = stock(paid, False)
    shop.write(name, content)
    assert shop.plan(affected=True).scenarios == ()
    shop.write(name, "Now it says something.\n")
    assert shop.plan(affected=True).scenarios


@pytest.mark.parametrize("selection", ["--affected", "--all"])
def test_an_edit_stays_due_if_pytest_deselects_its_gates(paid, selection, monkeypatch):
    shop = stock(paid, False)
    shop.git("switch", "main")
    break_roaming(shop)
    shop.budget({"change": float(shop.provider.bill) / 24 * 6.5})
    monkeypatch.chdir(shop.root)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    options = ["--scenarios", selection, "--yes", "-k", "not roaming"]
    assert pytest.main(["-p", "orchestrator", "--assert=plain", *options]) == 0
    assert affected(shop)[0] == 1


def test_an_edit_to_a_flows_own_prompt_buys_no_sample_of_unrecorded_flows(paid):
    paid.configure({"repeatable": True}, flows={"cancel": {"paths": ["prompts/cancel.md"]}})
    paid.write("prompts/cancel.md", "Offer 20% off.\n")
    paid.write(".gitignore", "__pycache__/\n.orchestrator/\n")
    paid.flow("cancel", *numbered(3, context={"flow": "cancel"}))
    paid.flow("orders", *numbered(3))
    paid.commit()
    assert paid.run(flow="cancel").exit_code == 0
    paid.replace("prompts/cancel.md", "20%", "25%")
    assert affected(paid) == (0, {f"cancel/s{n}" for n in range(3)})


def test_an_unfinished_push_to_the_default_branch_is_checked_by_the_next(shop):
    shop.git("switch", "main")
    break_roaming(shop)
    shop.provider.answer = lambda request: Answer(status=400)
    assert affected(shop, base="HEAD~1")[0] == 4
    shop.provider.answer = obeying
    edit_another_rule(shop)
    assert affected(shop, base="HEAD~1")[0] == 1


def test_a_wide_rewrite_has_no_verdict_until_running_again_has_reached_every_rule(shop):
    shop.write("system.md", RULES.replace(".\n", " kindly.\n"))
    done = shop.cli("run", "--affected")
    assert done.code == 4
    assert " required gates, which would cost ~$" in done.text
    assert [affected(shop)[0] for _ in range(2)] == [4, 0]
    assert affected(shop) == (0, set())


def test_a_verdict_lasts_as_long_as_a_recording(shop):
    assert affected(shop, cover=True) == (0, set())
    shop.provider.answer = lambda request: Answer("The model has moved.", input=1000, output=50)
    with time_machine.travel(timedelta(days=6)):
        assert affected(shop, cover=True) == (0, set())
    with time_machine.travel(timedelta(days=8)):
        code, paid = affected(shop)
        assert (code, len(paid)) == (1, 3)
        code, paid = affected(shop, cover=True)
        assert (code, len(paid)) == (1, 21)


def test_a_replayed_pass_does_not_outvote_later_fresh_failures(shop):
    shop.provider.answer = lambda request: Answer("The model has moved.")
    assert shop.run(scenario="roaming/s0", iterations=5).exit_code == 1
    assert affected(shop, cover=True) == (1, set())
    add_readme_line(shop)
    assert affected(shop, cover=True) == (1, set())
    shop.provider.answer = obeying
    assert shop.run(scenario="roaming/s0", fresh=True).exit_code == 0
    assert affected(shop, cover=True) == (0, set())


def test_samples_of_a_broken_bot_do_not_keep_its_revert_red(shop):
    shop.replace("system.md", "code0", "nothing")
    assert shop.run(scenario="roaming/s0", iterations=2).exit_code == 1
    shop.git("restore", "system.md")
    assert affected(shop) == (0, {"roaming/s0"})
    assert affected(shop) == (0, set())


def test_a_fork_that_may_not_pay_has_no_verdict(shop):
    shop.budget()
    break_roaming(shop)
    assert affected(shop, recorded_only=True) == (4, set())
    assert affected(shop)[0] == 1


def test_gates_that_are_gone_are_named(shop):
    shop.write("scenarios/roaming.yaml", "[]\n")
    break_roaming(shop)
    done = shop.cli("run", "--affected", "--markdown", "../run.md")
    for text in (done.text, shop.read("../run.md")):
        assert "3 gates were removed" in text
        assert "roaming/s0, roaming/s1, roaming/s2" in text


def test_a_stopped_run_leaves_the_same_gates_checked_on_every_screen(shop):
    run = shop.run(all=True, yes=True, fresh=True, max_usd=shop.provider.bill * 11 / 10)
    assert "not_run" in {result.status for result in run.results}
    assert run.debt.unchecked == ()


def test_a_changed_file_that_alters_no_request_is_named(repeatable):
    repeatable.write("documents/faq.txt", "Roaming is free now.\n")
    done = repeatable.cli("run", "--affected")
    assert (done.code, "Spent $0.00" in done.text) == (0, True)
    assert "documents/faq.txt changed, and altered no request" in done.text
    edit_another_rule(repeatable)
    assert "documents/faq.txt changed, and altered" in repeatable.cli("plan", "--affected").text


def test_the_verdict_says_when_ranking_has_too_few_words_to_go_by(shop):
    edit_another_rule(shop)
    assert "too few words" not in shop.cli("run", "--affected").text
    shop.provider.answer = lambda request: "code0 code1 code2 code3 code4 code5 code6 code7"
    shop.write("system.md", "Para itinerancia, responde con amabilidad.\nNunca prometas fechas.\n")
    shop.run(all=True, yes=True)
    shop.replace("system.md", "Nunca", "Siempre")
    assert "too few words" in shop.cli("run", "--affected", "--base", "HEAD").text


def test_a_price_is_net_of_reuse_and_so_is_a_refusal(repeatable):
    one = repeatable.provider.bill / 24
    repeatable.flow("new", {"name": "s", "messages": ["theft q9"], "expect": {"contains": "code6"}})
    plan = repeatable.plan(all=True, max_usd=one * 2)
    assert (plan.refusal, plan.full_run) == (None, False)
    assert [row.id for row in plan.scenarios if row.estimate_usd] == ["new/s"]


def test_a_scenario_is_replayed_once(repeatable):
    count = "def reply(message, session):\n    open('../turns', 'a').write('.')\n"
    repeatable.replace("bot.py", "def reply(message, session):\n", count)
    edit_another_rule(repeatable)
    code, paid = affected(repeatable)
    assert (code, len(repeatable.read("../turns"))) == (0, 24 + len(paid))


def test_a_reply_that_a_stopped_replay_reused_is_counted_once(paid):
    paid.configure({"repeatable": True}, parallel=1)
    same = {"messages": ["hello", "roaming"], "expect": {"contains": "roaming"}}
    paid.flow("a", {"name": "one", **same}, {"name": "two", **same})
    paid.commit()
    paid.run(all=True, yes=True)
    paid.replace("bot.py", '"content": message}', '"content": message.replace("ing", "ing!")}')
    paid.budget({"change": float(paid.plan(scenario="one").estimate_usd) * 1.5})
    run = paid.run(affected=True, base="HEAD")
    assert (run.calls, run.debt.unchecked) == (4, ())


def test_shards_apply_the_rule_to_their_own_parts_with_their_share(shop):
    shop.budget({"change": float(shop.provider.bill) / 24 * 7})
    break_roaming(shop)
    plans = [shop.plan(affected=True, shard=f"{n}/2") for n in (1, 2)]
    assert plans[0].shard.plan_id == plans[1].shard.plan_id
    assert sum(plan.change.budget_usd for plan in plans) == plans[0].change.change_usd
    assert {row.id for plan in plans for row in plan.scenarios} >= ROAMING
    assert [affected(shop, shard=f"{n}/2")[0] for n in (1, 2)] == [1, 1]


def test_an_edit_that_crashed_a_gate_is_still_due_when_it_comes_back(shop):
    sound = shop.read("bot.py")
    crashing = sound.replace('message == "crash"', '"roaming" in message')
    for source, code in [(crashing, 4), (sound, 0), (crashing, 4)]:
        shop.write("bot.py", source)
        shop.commit()
        assert affected(shop)[0] == code


def test_gates_that_fail_on_older_replies_wait_while_a_free_red_blocks_the_change(repeatable):
    edit_another_rule(repeatable)
    assert affected(repeatable)[0] == 0
    repeatable.replace("bot.py", '{"text": text,', '{"text": text.replace("code", ""),')
    assert affected(repeatable) == (1, set())
    repeatable.replace("bot.py", '"code", ""', '"code0", ""')
    assert affected(repeatable) == (1, ROAMING)


def test_a_value_that_code_fills_into_the_prompt_is_not_said_to_alter_nothing(repeatable):
    repeatable.replace("bot.py", "p.read_text()", 'p.read_text().replace("code5", "code5 now")')
    plan = repeatable.plan(affected=True)
    assert "upgrades/s0" in plan.change.scenarios
    assert "altered no request" not in " ".join(plan.change.caveats)
