"""The one language of goals and filters, for `results`, `diff` and `optimize`.

It is that of a campaign's constraints, with the shorthand of a command line: `=` for `==`, a comma
for `and`, lists such as `benchmark=bfs,gemm`, units such as `0.7GHz`, and names in any case.
"""

import ast
import keyword
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from warpsweep.campaign.facts import Facts
from warpsweep.campaign.prices.estimator import DESIGN_METRICS, Pricing, no_prices_error
from warpsweep.campaign.space.expressions import ANY_TEXT, Expression
from warpsweep.campaign.space.presets import GTX480
from warpsweep.campaign.space.space import Parameter, applied_numbers, deciding, is_number_of
from warpsweep.common.errors import InputError, suggestion
from warpsweep.common.units import to_text
from warpsweep.sql.columns import Field
from warpsweep.tables.cells import COUNT, quantity, scale, scaled
from warpsweep.workers.metrics import AREA, CATALOGUE, DERIVED, Metric, derivable

SRAM = "sram_kb"
_KB_PER_CORE = {"L1D": 1, "L1I": 1, "L1tex": 1, "L1con": 1, "shm": 1, "cregs": 4}
_SRAM_INPUTS = (*_KB_PER_CORE, "cores", "channels", "L2_slices", "L2")
_GTX480_MEMORY = {"channels": 6, "L2_slices": 2}

# Before a name, this stands for that name's value at the baseline design.
AT_BASELINE = "baseline."
_SHORT_NAMES = {m.label.replace(" ", "_"): m.name for m in CATALOGUE.values() if m.label}
_SHORT_NAMES["sram"] = SRAM

MAX_LENGTH = 10_000
MAX_NESTING = 20

_QUOTED = r"""`[^`]*`|(?<!\w)'[^']*'|(?<!\w)"[^"]*\""""
_SIGN = re.compile(r"<=|>=|!=|<>|==?|<|>")
_SIGNS = {"==": "=", "<>": "!="}
_JOINS = {
    "or": re.compile(r"(?<=\s)or(?=[\s(])", re.IGNORECASE),
    "and": re.compile(r"(?<=\s)and(?=[\s(])|,(?=[^,<>=!]+[<>=!])", re.IGNORECASE),
}
_TEST = re.compile(r"[<>=]|\sin\b", re.IGNORECASE)
_TOKEN = re.compile(
    rf"(?P<quoted>{_QUOTED})|(?P<sign>{_SIGN.pattern})"
    r"|(?<![\w.])(?P<amount>(?>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*(?P<unit>[A-Za-z]+)\b)"
    r"|(?<![\w.])(?P<word>(?:baseline\.)?+(?!\d)\w++)(?!\s*\()"
)
_BASELINE = re.compile(r"(?<![\w.`'\"])baseline(?![\w.])")


@dataclass(frozen=True, eq=False)
class Definition:
    names: Sequence[str]  # those that it is worked out from
    compute: Callable[[Any], NDArray[Any]]  # takes columns by name
    text: str = ""


def definitions(facts: Facts, metrics: Collection[str]) -> dict[str, Definition]:
    """Those that a campaign with these metrics can work out."""
    found = {name: _formula(facts, own["expression"]) for name, own in facts.derived.items()}
    found |= {name: _of_metrics(DERIVED[name]) for name in derivable([*metrics, *found])}
    if pricing := facts.pricing:
        found |= {name: _of_design(pricing, name) for name in DESIGN_METRICS}
    configured = (name for config in facts.space.configs.values() for name in config.values)
    if facts.is_gpu and {*facts.named(), *configured} & {*_SRAM_INPUTS}:
        found[SRAM] = _sram(facts)
    return {name: each for name, each in found.items() if name not in facts.space.parameters}


def _formula(facts: Facts, text: str) -> Definition:
    expression = facts.space.expression(text)
    return Definition(expression.names, expression, text)


def _of_design(pricing: Pricing, name: str) -> Definition:
    return Definition(pricing.parameters, lambda values: pricing.of_designs(values)[name])


def _of_metrics(metric: Metric) -> Definition:
    def compute(values: Mapping[str, Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            columns = {name: np.asarray(values[name], float) for name in metric.inputs}
            return np.asarray(metric.compute(columns))

    return Definition(metric.inputs, compute)


def _sram(facts: Facts) -> Definition:
    """A table says nothing of what it does not vary, which is then taken from the GTX480."""
    space, known = facts.space, facts.base if "channels" in facts.base else GTX480 | _GTX480_MEMORY
    base = {name: float(known.get(name, 0)) for name in _SRAM_INPUTS}
    configured = {name for config in space.configs.values() for name in config.values}

    def amount(name: str) -> str:
        is_set = is_number_of(space, name, base) or name in configured
        return name if is_set else to_text(known.get(name, 0))

    per_core = (amount(n) if kb == 1 else f"{kb} * {amount(n)}" for n, kb in _KB_PER_CORE.items())
    shared = " * ".join(map(amount, ("channels", "L2_slices", "L2")))
    text = f"{amount('cores')} * ({' + '.join(per_core)}) + {shared}"
    total = Expression(text, dict.fromkeys(base, ()))
    return Definition(
        deciding(space, base), lambda values: total(applied_numbers(space, base, values)), text
    )


@dataclass(frozen=True)
class Name:
    """A parameter, a metric or another column of a campaign."""

    text: str
    unit: str | None = None
    is_text: bool = False
    choices: Sequence[str] = ()  # all the text that it can hold, where that is known
    is_parameter: bool = False

    @classmethod
    def of(cls, parameter: Parameter) -> "Name":
        choices = tuple(map(str, parameter.values)) if parameter.categorical else ()
        return cls(parameter.name, parameter.unit, parameter.categorical, choices, True)

    def number(self, word: str) -> float | None:
        """A typed amount in this name's unit, or None if it is no amount of that kind."""
        read = quantity(word)
        if read is None or read.by_point is None or "," in word:
            return None
        plain = "" if self.is_parameter else COUNT
        factor = scale(read.unit, self.unit or plain) if read.unit else 1
        return None if factor is None else float(scaled(read.by_point, factor))

    def value(self, word: str) -> float | str:
        """A typed value in this name's unit or spelling."""
        if self.is_text:
            if self.choices and not match(word, self.choices):
                raise InputError(f"no {self.text} is {word!r}; {suggestion(word, self.choices)}")
            return match(word, self.choices) or word
        if (number := self.number(word)) is None:
            example = f"16 or 16{self.unit}" if self.unit else "16 or 1.5e9"
            raise InputError(
                f"{self.text} cannot be compared with {word!r}; write it like {example}"
            )
        return number


class Vocabulary:
    """Finds a name in any case, by its short form, or as the SQL views spell it.

    `more` lists further metrics. It may be slow, so it is asked only about an unknown word.
    """

    def __init__(
        self,
        owner: str,
        names: Iterable[Name],
        more: Callable[[], Iterable[str]] = tuple,
        has_baseline: bool = False,
    ) -> None:
        self.owner, self.has_baseline = owner, has_baseline
        self._names, self._more = {name.text: name for name in names}, more

    def every(self) -> list[str]:
        for text in self._more():
            self._names.setdefault(text, Name(text))
        self._more = tuple
        return list(self._names)

    def lookup(self, word: str) -> Name | None:
        if self.has_baseline and word.startswith(AT_BASELINE) and word not in self._names:
            name = self.lookup(word.removeprefix(AT_BASELINE))
            return name and replace(name, text=AT_BASELINE + name.text)
        text = match(word, list(self._names)) or match(word, self.every())
        if not text:
            aliases = {Field(name, "metric").identifier: name for name in reversed(self._names)}
            text = (_SHORT_NAMES | aliases).get(word.lower(), "")
        return self._names.get(text)

    def find(self, word: str) -> Name:
        if name := self.lookup(word):
            return name
        if word in Pricing.metrics and AREA not in self._names:
            raise no_prices_error(self.owner)
        raise InputError(f"{self.owner} has no column {word!r}; {suggestion(word, self._names)}")


@dataclass(frozen=True, eq=False)
class Term:
    """An expression, with the name that each of its words stands for."""

    text: str  # as the user typed it
    expression: Expression
    meanings: Mapping[str, Name]

    @classmethod
    def compile(cls, text: str, source: str, meanings: Mapping[str, Name]) -> "Term":
        """`source` is `text` in Python's syntax, with words from `word_for`."""
        known = {w: (n.choices or ANY_TEXT) if n.is_text else () for w, n in meanings.items()}
        try:
            expression = Expression(source, known)
        except InputError as error:
            message = str(error).replace(repr(source), repr(text))
            raise InputError(_with_names(message, meanings)) from None
        return cls(text, expression, {word: meanings[word] for word in expression.names})

    @property
    def names(self) -> list[str]:
        return [name.text for name in self.meanings.values()]

    @property
    def is_text(self) -> bool:
        node = self.expression.tree
        if isinstance(node, ast.Name):
            return self.meanings[node.id].is_text
        return isinstance(node, ast.Constant) and isinstance(node.value, str)

    def part(self, node: ast.expr) -> "Term":
        """A part of this expression, as a term of its own."""
        source = ast.unparse(node)
        return Term.compile(_with_names(source, self.meanings), source, self.meanings)

    def __call__(self, values: Mapping[str, Any]) -> NDArray[Any]:
        return self.expression({word: values[name.text] for word, name in self.meanings.items()})


def word_for(name: Name, meanings: dict[str, Name]) -> str:
    """The identifier that stands for a name in an expression. It is added to `meanings`."""
    is_plain = name.text.isascii() and name.text.isidentifier() and not keyword.iskeyword(name.text)
    word = name.text if is_plain else f"column_{len(meanings)}_"
    word = next((known for known, meant in meanings.items() if meant == name), word)
    meanings[word] = name
    return word


def match(typed: str, names: Sequence[str]) -> str | None:
    """The name that was typed, in another case only if that leaves no doubt."""
    alike = [name for name in names if name.casefold() == typed.casefold()]
    return typed if typed in alike else alike[0] if len(alike) == 1 else None


def _with_names(source: str, meanings: Mapping[str, Name]) -> str:
    def spelt(found: re.Match[str]) -> str:
        text = meanings[found[0]].text if found[0] in meanings else found[0]
        return text if text == found[0] or text.startswith(AT_BASELINE) else f"`{text}`"

    return re.sub(r"column_\d+_", spelt, source)


@dataclass(frozen=True)
class Comparison:
    """A name against plain values, which a database can test by itself."""

    name: Name
    sign: str
    values: Sequence[float | str]  # several only with = and !=


@dataclass(frozen=True)
class Clause:
    """One of the conditions that a filter joins with `and`."""

    text: str
    vocabulary: Vocabulary
    comparison: Comparison | None

    def term(self) -> Term:
        reader = _Reader(self.vocabulary)
        term = Term.compile(self.text, reader.condition(self.text), reader.meanings)
        if not term.expression.is_condition:
            raise InputError(
                f"{self.text!r} is not a condition; compare it, as in 'power_w <= 40', "
                "'cfrq=0.7GHz' or 'L1D=16,32'"
            )
        return term


def read_filter(text: str, vocabulary: Vocabulary) -> list[Clause]:
    _require_short(text)
    parts = [text.strip()] if len(_split(text, "or")) > 1 else _split(text, "and")
    return [Clause(part, vocabulary, _comparison(part, vocabulary)) for part in parts]


def read_settings(text: str, owner: str, parameters: Iterable[Parameter]) -> dict[str, float | str]:
    """Values of parameters, as in L1D=32,cfrq=0.8GHz. They need not be among the space's."""
    settings = {}
    for clause in read_filter(text, Vocabulary(owner, map(Name.of, parameters))) if text else ():
        if not (plain := clause.comparison) or plain.sign != "=" or plain.values[1:]:
            clause.term()  # This names an unknown parameter, which is the likelier mistake.
            raise InputError(
                f"{text!r} is not a design; give each parameter one value, as in L1D=32,cfrq=800"
            )
        settings[plain.name.text] = plain.values[0]
    return settings


def read_term(text: str, vocabulary: Vocabulary) -> Term:
    """A name that is no identifier stands alone, or in backquotes."""
    _require_short(text)
    reader = _Reader(vocabulary)
    return Term.compile(text.strip(), reader.arithmetic(text.strip()), reader.meanings)


class _Reader:
    """Translates the language into Python's syntax, and notes the names that it meets."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.meanings: dict[str, Name] = {}

    def condition(self, text: str, depth: int = 0) -> str:
        if depth > MAX_NESTING:
            return self.arithmetic(text)
        for join in _JOINS:
            if len(parts := _split(text, join)) > 1:
                return f" {join} ".join(self.condition(part, depth + 1) for part in parts)
        if simple := _comparison(text, self._vocabulary):
            word = word_for(simple.name, self.meanings)
            if simple.sign in ("=", "!=") and len(simple.values) > 1:
                return f"{word} {'in' if simple.sign == '=' else 'not in'} {list(simple.values)!r}"
            return f"{word} {'==' if simple.sign == '=' else simple.sign} {simple.values[0]!r}"
        if negated := re.fullmatch(r"not\b\s*(.+)", text, re.IGNORECASE | re.DOTALL):
            return f"not {self.condition(negated[1], depth + 1)}"
        if re.fullmatch(r"\(_*\)", _masked(text)):
            return f"({self.condition(text[1:-1].strip(), depth + 1)})"
        return self._against_baseline(text) or self.arithmetic(text)

    def arithmetic(self, text: str, prefix: str = "") -> str:
        if whole := self._vocabulary.lookup(text.strip()):
            return word_for(self._vocabulary.find(prefix + whole.text), self.meanings)
        names = [name for token in _TOKEN.finditer(text) if (name := self._named(token))]
        choices = [choice for name in names for choice in name.choices]

        def translated(token: re.Match[str]) -> str:
            word = token[0].strip("`'\"") if token["quoted"] else token[0]
            if token["sign"]:
                return {"=": "==", "<>": "!="}.get(word, word)
            if token["amount"]:
                return word if _is_keyword(token["unit"]) else _amount(word, names)
            if name := self._named(token):
                return word_for(self._vocabulary.find(prefix + name.text), self.meanings)
            if token[0][0] in "'\"" or match(word, choices):
                return repr(match(word, choices) or word)
            if _is_keyword(word):
                return word if keyword.iskeyword(word) else word.lower()
            return word_for(self._vocabulary.find(word), self.meanings)

        return _TOKEN.sub(translated, text)

    def _named(self, token: re.Match[str]) -> Name | None:
        if token[0].startswith("`"):
            return self._vocabulary.lookup(token[0][1:-1])
        is_name = token["word"] and not _is_keyword(token[0])
        return self._vocabulary.lookup(token[0]) if is_name else None

    def _against_baseline(self, text: str) -> str | None:
        """In `area_mm2 <= 1.1 * baseline`, the word stands for the left side at the baseline."""
        sign = _SIGN.search(_masked(text))
        if not sign or not _BASELINE.search(text[sign.end() :]):
            return None
        if not self._vocabulary.has_baseline or self._vocabulary.lookup("baseline"):
            return None
        left, pieces = text[: sign.start()], _BASELINE.split(text[sign.start() :])
        reference = f"({self.arithmetic(left, AT_BASELINE).strip()})"
        return self.arithmetic(left) + reference.join(map(self.arithmetic, pieces))


def _comparison(text: str, vocabulary: Vocabulary) -> Comparison | None:
    """The text as a plain comparison, or None if it is any other expression."""
    sign = _SIGN.search(_masked(text))
    if not sign or any(len(_split(text, join)) > 1 for join in _JOINS):
        return None
    name, typed = vocabulary.lookup(text[: sign.start()].strip(" `")), text[sign.end() :].strip()
    if not name or not typed or typed[0] in "<>=":
        return None
    sign_text = _SIGNS.get(sign[0], sign[0])
    is_list = sign_text in ("=", "!=") and typed.strip("'\"") not in name.choices
    words = [word.strip(" '\"") for word in (typed.split(",") if is_list else [typed])]
    if name.is_text and not match(words[0], name.choices):
        other = None if typed[0] in "'\"" else vocabulary.lookup(typed.strip("`"))
        if (other and other.is_text) or (typed == "baseline" and vocabulary.has_baseline):
            return None
    elif not name.is_text and not all(map(quantity, words)):
        return None
    return Comparison(name, sign_text, [name.value(word) for word in words])


def _amount(text: str, names: Sequence[Name]) -> str:
    """An amount with a unit, in the unit of the names beside it."""
    readings = {number for name in names if (number := name.number(text)) is not None}
    if len(readings) != 1:
        beside = " and ".join(dict.fromkeys(name.text for name in names)) or "a plain number"
        raise InputError(f"{beside} cannot be compared with {text!r}; leave the unit out")
    return repr(readings.pop())


def _split(text: str, join: str) -> list[str]:
    """The parts on either side of each `and` or `or` that is followed by a test of its own."""
    masked, parts, start = _masked(text), [], 0
    last_test = max((test.start() for test in _TEST.finditer(text)), default=-1)
    for found in _JOINS[join].finditer(masked):
        if found.end() <= last_test:
            parts.append(text[start : found.start()].strip())
            start = found.end()
    return [*parts, text[start:].strip()]


def _masked(text: str) -> str:
    """The text with underscores in place of all that quotes or brackets enclose."""
    letters, depth = [], 0
    for letter in re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), text):
        depth -= letter in ")]}"
        letters.append("_" if depth > 0 else letter)
        depth += letter in "([{"
    return "".join(letters)


def _is_keyword(word: str) -> bool:
    return keyword.iskeyword(word) or word.lower() in ("and", "or", "not", "in")


def _require_short(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise InputError(f"{text[:40]!r}... is over {MAX_LENGTH:,} characters long; split it")
