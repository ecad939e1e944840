"""From entries, in whichever format they were written, to scenarios."""

from collections.abc import Mapping
from types import MappingProxyType

from orchestrator.corpus.cases import ContractEntry, VerdictEntry
from orchestrator.corpus.entry import Entry
from orchestrator.corpus.formats.translation import FILE_SHAPE, one_spelling
from orchestrator.corpus.scenario import Scenario
from orchestrator.corpus.scripted import ScriptedEntry
from orchestrator.corpus.simulated import SimulatedEntry
from orchestrator.documents.problems import Problems
from orchestrator.documents.tree import Located, describe, is_null
from orchestrator.documents.validation import validate
from orchestrator.errors import BadInput

# The key that marks each kind of scenario. One with none of them is scripted.
KINDS: Mapping[str, type[Entry]] = MappingProxyType(
    {"call": VerdictEntry, "contract": ContractEntry, "customer": SimulatedEntry}
)


class Reading:
    """The scenarios, errors and warnings of the files read so far."""

    def __init__(self) -> None:
        self.scenarios: list[Scenario] = []
        self.problems = Problems()
        self.warnings: list[str] = []
        self._places: dict[str, Located] = {}

    def add_entry(self, source: Located, default_flow: str, default_name: str) -> None:
        """Takes a native entry, whichever format it was translated from."""
        if not isinstance(source.value, dict):
            message = f"expected a scenario, got {describe(source.value)}"
            raise BadInput(source.problem(message, FILE_SHAPE))
        # The id is claimed first, so that a duplicate shows even where the rest is wrong.
        flow = _label(source.value.get("flow")) or _label(default_flow)
        name = _label(source.value.get("name")) or default_name
        self._claim(f"{flow}/{name}", source)
        kind = next((kind for key, kind in KINDS.items() if key in source.value), ScriptedEntry)
        entry = validate(kind, source)
        body = entry.body()
        tier = entry.tier if body.can_gate else "observation"
        self.scenarios.append(
            Scenario(
                flow,
                name,
                body,
                source.file,
                source.line,
                tier,
                smoke=entry.smoke,
                tags=entry.tags,
                mechanism=entry.mechanism,
                why=entry.why,
                review_by=entry.review_by,
                lint_ignore=entry.lint_ignore,
            )
        )
        warnings = entry.warnings()
        if tier != entry.tier and "tier" in entry.model_fields_set:
            warnings.append("this scenario has no check, so it is an observation and not a gate")
        self.warnings += [str(source.problem(warning)) for warning in warnings]

    def _claim(self, id: str, source: Located) -> None:
        first = self._places.setdefault(id, source)
        if first is not source:
            message = f"duplicate scenario id {id}, also at {first.file}:{first.line}"
            fix = "Rename one of them."
            if first.file != source.file:
                fix += " If one file was imported from the other, use only the copy."
            self.problems.append(source.problem(message, fix))


def _label(value: object) -> str:
    return one_spelling(value) if isinstance(value, str) and not is_null(value) else ""
