"""Every rule over the corpus, less what is suppressed."""

from collections.abc import Iterable, Iterator
from typing import get_args

from orchestrator.errors import did_you_mean
from orchestrator.lint import dead_weight, holes, weak_checks
from orchestrator.lint.cut_text import cut_text
from orchestrator.lint.facts import Facts
from orchestrator.lint.findings import Flaw, Hit, LintReport, Rule, hit
from orchestrator.lint.mutation import mutants
from orchestrator.planning.totals import totals_of


def lint(facts: Facts, notes: Iterable[str] = ()) -> LintReport:
    rules = (
        weak_checks.no_check,
        weak_checks.empty_list,
        weak_checks.matches_anything,
        weak_checks.ambiguous_name,
        mutants,
        dead_weight.same_mechanism,
        dead_weight.same_script,
        dead_weight.prefix,
        dead_weight.only_flaps,
        dead_weight.review_date,
        holes.unguarded_flows,
        holes.unmatched_paths,
        holes.smoke_over_ceiling,
        cut_text,
        _unknown_rules,
    )
    hits = [found for rule in rules for found in rule(facts)]
    flaws = [_priced(found, facts) for found in hits if not _is_suppressed(found, facts)]
    return LintReport(
        findings=tuple(sorted(flaws, key=lambda flaw: (flaw.file, flaw.line))),
        scenarios=len(facts.scenarios),
        suppressed=len(hits) - len(flaws),
        unmutated=tuple(s.id for s, _ in facts.scripts() if s.id not in facts.green),
        simulated=facts.project.simulated,
        notes=tuple(notes),
    )


def _is_suppressed(found: Hit, facts: Facts) -> bool:
    lists = (facts.project.settings.lint_ignore, *(s.lint_ignore for s in found.at_stake))
    return any(found.rule in names for names in lists)


def _priced(found: Hit, facts: Facts) -> Flaw:
    stake = totals_of(found.at_stake, facts.usd)
    return Flaw(
        found.rule,
        found.file,
        found.line,
        found.scenario.id if found.scenario else None,
        found.message,
        found.fix,
        stake.turns,
        stake.full_usd,
    )


def _unknown_rules(facts: Facts) -> Iterator[Hit]:
    for message, fix in _unknown(facts.project.settings.lint_ignore):
        place = facts.sources.setting(facts.project.file.name, "lint_ignore")
        yield Hit("unknown-rule", message, fix, place.file, place.line)
    for scenario in facts.scenarios:
        for message, fix in _unknown(scenario.lint_ignore):
            line = facts.sources.line_of_key(scenario, "lint_ignore")
            yield hit("unknown-rule", scenario, message, fix, line)


def _unknown(names: Iterable[str]) -> Iterator[tuple[str, str]]:
    known = get_args(Rule)
    for name in names:
        if name not in known:
            fix = did_you_mean(name, known) or f"The rules are: {', '.join(known)}."
            yield f"`lint_ignore` names {name}, which is not a rule", fix
