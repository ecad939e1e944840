"""The manual's masks, on requests shaped as the Claude Agent SDK's are."""

import re

import yaml

from tests.support.gateway import open_bench
from tests.support.project import CHECKOUT

PAGE = (CHECKOUT / "docs/recipes.md").read_text(encoding="utf-8")
RECIPE = yaml.safe_load(re.search(r"(?s)## Claude Agent SDK.*?```yaml(.*?)```", PAGE)[1])
REMINDERS = """<system-reminder>
# Environment
You have been invoked in the following environment:
 - Primary working directory: {}
 - OS Version: {}
</system-reminder><system-reminder>
Today's date is {}.
</system-reminder>"""


async def test_another_checkout_machine_and_day_pay_nothing(provider, tmp_path):
    async def ask(said, *place):
        async with open_bench(provider, folder=tmp_path, **RECIPE) as bench:
            await bench.talk("a", said, system=REMINDERS.format(*place))
        return len(provider.requests)

    assert await ask("hello", "/srv/bot", "Linux 6.8", "2027-01-02") == 1
    assert await ask("hello", "/srv/other\n - A worktree", "Darwin 25", "2027-01-03") == 1
    assert await ask("goodbye", "/srv/bot", "Linux 6.8", "2027-01-02") == 2
