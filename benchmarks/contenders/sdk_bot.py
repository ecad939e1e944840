"""The bot under test, on the official SDK. Each peer and our `python` bot call this same code."""

from openai import AsyncOpenAI

client = AsyncOpenAI()


async def reply(message, history):
    messages = [
        {"role": "system", "content": "You answer questions about orders."},
        *history,
        {"role": "user", "content": message},
    ]
    completion = await client.chat.completions.create(model="gpt-4.1-mini", messages=messages)
    return completion.choices[0].message.content


async def converse(messages):
    history = []
    for message in messages:
        text = await reply(message, history)
        history += [{"role": "user", "content": message}, {"role": "assistant", "content": text}]
    return text
