import asyncio

from google.genai import Client

from tests.support.gateway import kinds, open_bench


def bot(env):
    options = {"base_url": env["GOOGLE_GEMINI_BASE_URL"]}
    with Client(api_key=env["GEMINI_API_KEY"], http_options=options) as client:
        model = "gemini-2.5-flash"
        config = {"system_instruction": "Be brief.", "contents": "The manual", "ttl": "60s"}
        name = client.caches.create(model=model, config=config).name
        assert client.caches.get(name=name).expire_time
        asked = {"model": model, "contents": "hi", "config": {"cached_content": name}}
        said = client.models.generate_content(**asked).text
        client.caches.delete(name=name)
        return said


async def test_a_cache_is_sent_with_each_request_that_names_it_and_a_repeat_is_free(
    provider, tmp_path
):
    for _ in range(2):
        async with open_bench(provider, cap="0.05", folder=tmp_path) as bench:
            with bench.conversation() as (call_log, env):
                assert await asyncio.to_thread(bot, env) == "You said: hi"
            await bench.gateway.drain(call_log)
        assert kinds(call_log) == []
    (request,) = provider.requests
    assert [turn["parts"][0]["text"] for turn in request.body["contents"]] == ["The manual", "hi"]
    assert request.body["systemInstruction"]["parts"] == [{"text": "Be brief."}]
    assert "cachedContent" not in request.body
