from tests.support.paid import numbered

# It answers only once a second call has begun.
MEETING = """
import os, pathlib, time

def answer(request):
    pathlib.Path(f"{os.getpid()}.arrived").touch()
    while len(list(pathlib.Path().glob("*.arrived"))) < 2:
        time.sleep(0.01)
    return request["messages"][-1]["content"]
"""


def test_a_slow_stand_in_answers_side_by_side(paid):
    paid.write("model.py", MEETING)
    paid.configure(providers={"openai": {"stand_in": "model:answer"}}, timeout=20)
    paid.flow("shop", *numbered(2))
    assert paid.run(flow="shop", parallel=2).verdict == "passed"
