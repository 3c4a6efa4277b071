"""The user's own patterns: metrics to pick out, and what a correct run prints."""

from pathlib import Path

from warpsweep.workers.job import Job
from warpsweep.workers.text import LastMatches, chunks, to_number


class Findings:
    """Feed it the log; it reads the other files that patterns name by itself."""

    def __init__(self, job: Job, directory: Path) -> None:
        self._job, self._directory = job, directory
        self._expected = LastMatches({"expect": job.expect} if job.expect else {})
        self._by_file = {
            file: LastMatches({name: p.regex for name, p in job.patterns.items() if p.file == file})
            for file in {pattern.file for pattern in job.patterns.values()} | {None}
        }

    def feed(self, chunk: str) -> None:
        self._expected.feed(chunk)
        self._by_file[None].feed(chunk)

    def unmet_expectation(self) -> str | None:
        if self._job.expect and not self._expected.found:
            return f"nothing in the output matches expect = {self._job.expect!r}"
        return None

    def metrics(self) -> tuple[dict[str, float], list[str]]:
        """The numbers found, and a complaint for each that was not."""
        for file, matches in self._by_file.items():
            if file and (self._directory / file).is_file():
                for chunk in chunks(self._directory / file):
                    matches.feed(chunk)
        numbers, complaints = {}, []
        for name, pattern in self._job.patterns.items():
            text = self._by_file[pattern.file].found.get(name)
            if text is None:
                place = pattern.file or "the output"
                complaints.append(f"{name}: nothing in {place} matches '{pattern.regex}'")
            elif (number := to_number(text)) is None:
                complaints.append(f"{name}: {text[:60]!r} is not a finite number")
            else:
                numbers[name] = number
        return numbers, complaints
