from tests.support.paid import scenario
from tests.support.provider import Answer


def test_our_own_time_out_is_named_and_running_again_does_not_hide_it(paid):
    paid.configure(timeout=1)
    paid.provider.answer = lambda request: Answer(request.said, delay=1.5)
    paid.flow("a", scenario("slow"))
    for _ in range(2):
        (result,) = paid.run(flow="a").results
        assert result.status == "errored"
        assert "no reply within 1 s (`timeout`" in result.failures[0]
        assert "client" not in result.failures[0]
