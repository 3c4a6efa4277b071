"""The [[suites]] of a campaign file, which stand for benchmarks that Accel-Sim defines."""

from warpsweep.campaign.fields import Bytes, LocalPath, Name, Regex, Seconds, Section, Text


class SuiteSpec(Section):
    name: Name  # suite, suite:app or suite:app:number
    file: LocalPath | None = None  # a define-*.yml, or a folder of them
    traces: LocalPath | None = None
    exclude: list[Text] = []
    env: dict[str, Text] = {}
    expect: Regex | None = None
    timeout: Seconds | None = None
    memory: Bytes | None = None


class SuitesFile(Section):
    suites: list[SuiteSpec]
