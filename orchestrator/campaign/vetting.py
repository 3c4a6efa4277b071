"""Finds the mistakes in [goal] and [[optimize]] before hours are spent."""

from warpsweep.campaign.facts import Facts
from warpsweep.campaign.parameters import at
from warpsweep.campaign.spec import CampaignSpec
from warpsweep.errors import InputError, suggestion
from warpsweep.optimizing.language import Language

_GPU_METRICS = ("ips", "ipc", "time_s", "instructions", "cycles")


def vet(spec: CampaignSpec, facts: Facts) -> None:
    for target in spec.goal.targets if spec.goal else ():
        if target not in facts.targets:
            advice = suggestion(target, facts.targets)
            raise InputError(f"goal.targets: {target!r} is not in training.targets; {advice}")
    own = getattr(spec.simulator, "metrics", ())
    language = Language(facts, [*facts.targets, *own, *(_GPU_METRICS if facts.is_gpu else ())])
    benchmarks = [benchmark.name for benchmark in spec.benchmarks]
    for number, question in enumerate(spec.optimize, start=1):
        with at(f"optimize[{number}]"):
            for text in filter(None, [*question.goals, question.cost]):
                language.quantity(text)
            for text in question.where:
                language.conditions(text)
            for name in (name for name in question.benchmarks if name not in benchmarks):
                raise InputError(f"there is no benchmark {name!r}; {suggestion(name, benchmarks)}")
