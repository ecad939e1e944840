"""A bike rental shop's bot, which is one prompt and one call."""

import json
import os
from pathlib import Path
from urllib.request import Request, urlopen

PROMPT = Path(__file__).with_name("prompt.md").read_text("utf-8")


def reply(message: str) -> str:
    body = {
        "model": os.environ["SHOP_MODEL"],
        "messages": [{"role": "system", "content": PROMPT}, {"role": "user", "content": message}],
        "temperature": 0.7,
        "max_tokens": 20,
    }
    headers = {
        "Content-Type": "application/json",
        "Authorization": f"Bearer {os.environ.get('OPENAI_API_KEY', 'none')}",
    }
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urlopen(Request(url, json.dumps(body).encode(), headers)) as response:
        return str(json.load(response)["choices"][0]["message"]["content"] or "")
