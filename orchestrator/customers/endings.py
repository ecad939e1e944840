"""How a model says that its customer has finished. It is asked for [DONE], and often improvises."""

import re

_WORD = (
    r"(?:done|end|stop|finished|end[ _]of[ _](?:chat|conversation)|end[ _](?:chat|conversation))"
)
_MARKER = (
    rf"(?i:\[+ ?{_WORD} ?\]+|<[/|]?{_WORD}[/|]?>|#{{2,}} ?{_WORD} ?#{{2,}}"
    r"""|(?:```(?:json)?\s*)?\{\s*["']?(?:done|end|finished)["']?\s*:\s*true\s*\}(?:\s*```)?)"""
)
# A bare word counts in capitals, standing apart, and last. "Done." may answer "Please restart it",
# and a lone "STOP" is something that customers type.
_BARE = r"(?:^|(?<=[.!?] ))[ \t*_`#(-]*(?:DONE|END(?: OF (?:CHAT|CONVERSATION))?)[\s*_`#).!-]*\Z"
_ASIDE = rf"(?i:^[ \t*]*\({_WORD}\)[\s*.]*\Z)"
_ENDING = re.compile(rf"[*`]*{_MARKER}[*`.]*|{_BARE}|{_ASIDE}", re.MULTILINE)
_SPEAKER = re.compile(r"(?i)\A[\s*]*(?:customer|user)\**:\**\s*")


def split_ending(text: str) -> tuple[str, bool]:
    """What is left to say to the bot, and whether the customer is done."""
    message, endings = _ENDING.subn("", _SPEAKER.sub("", text))
    only_wrapping = endings and not re.search(r"\w", message)
    return "" if only_wrapping else message.strip(), endings > 0
