"""The headings that people give to the columns of a sheet of questions."""

import re
import unicodedata

_WHO = "(user|customer|client|test|sample|example|faq)?s?"
_ASKED = "question|quer(y|ie)|prompt|input|utterance|message|inquiry|request|say|ask"
_RIGHT = "expected|ideal|correct|reference|gold(en)?|desired|target|model|good|right|approved|true"
_ANSWER = "answer|response|repl(y|ie)|output|result|outcome|behaviou?r"

# The surest come first: beside `Expected answer`, a column `Answer` is what some bot once said.
_PARTS = (
    ("question", f"{_WHO}(question|quer(y|ie))s?(text)?"),
    ("question", f"{_WHO}({_ASKED})s?(text)?|q|pregunta?s?|fragen?|perguntas?|domand[ae]|vraag"),
    ("answer", f"({_RIGHT})(bot|chatbot|agent|ai)?({_ANSWER})s?|groundtruths?(answers?)?"),
    ("answer", "expected|ideal|reference|target|expectations?|criteria"),
    ("answer", "(respuesta|reponse|resposta)s?(esperada|attendue)s?|erwarteteantwort(en)?"),
    (
        "answer",
        "answers?(text)?|a|(respuesta|reponse|resposta)s?|antwort(en)?|rispost[ae]|antwoord",
    ),
    ("answer", "responses?|repl(y|ies)|outputs?"),
    ("flow", "flows?"),
    ("flow", "topics?|categor(y|ies|ia|ie)|section|theme|thema|tema|kategorie"),
    ("name", "(test|case|testcase|scenario)(name|title)|name|title"),
)


def part_of(heading: str) -> str | None:
    """What a column holds: `question`, `answer`, `flow` or `name`. None for any other."""
    rank = rank_of(heading)
    return _PARTS[rank][0] if rank < len(_PARTS) else None


def rank_of(heading: str) -> int:
    """Lower for a heading that is surer to mean its part."""
    without_remark = re.sub(r"\([^()]*\)", "", heading[:200])
    letters = re.sub(r"[\W_]", "", unicodedata.normalize("NFKD", without_remark).casefold())
    for rank, (_, pattern) in enumerate(_PARTS):
        if re.fullmatch(pattern, letters):
            return rank
    return len(_PARTS)
