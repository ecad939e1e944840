"""What the gateway adds to one model call: `python -m benchmarks.gateway`.

The same 8 KB request goes to the loopback provider directly and through the gateway, in turn.
The ledger is in memory, so the journal's writes are not included.
"""

import asyncio
import statistics
import time

from tests.support.gateway import KEY, open_bench
from tests.support.provider import Provider

CALLS = 1000
TEXT = "word " * 1600


async def main() -> None:
    with Provider(lambda request: "A short reply of a few words.") as provider:
        async with open_bench(provider, cap="1000") as bench:
            direct = {"OPENAI_BASE_URL": provider.openai_url, "OPENAI_API_KEY": KEY}

            async def milliseconds(env: dict[str, str], stream: bool) -> float:
                started = time.perf_counter()
                status, body = await bench.ask(env, TEXT, stream=stream)
                assert status == 200, body
                return 1000 * (time.perf_counter() - started)

            with bench.conversation() as (_, metered):
                for label, stream in (("whole", False), ("streamed", True)):
                    added = [
                        await milliseconds(metered, stream) - await milliseconds(direct, stream)
                        for _ in range(CALLS)
                    ]
                    print(f"{label:<10}{statistics.median(added):6.2f} ms added (median)")


if __name__ == "__main__":
    asyncio.run(main())
