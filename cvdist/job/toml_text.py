"""A job as text: parsing it, overriding its keys, and errors that show the line and name the habit behind it."""

import re
import tomllib
import typing
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from cvdist.errors import InputError, nearest

_HABITS = {
    r"[“”‘’„]": 'Use straight quotes ("), not curly ones.',
    r"\b(True|False|TRUE|FALSE)\b": "Write true and false in lower case.",
    r"\b(None|null|NULL)\b": 'Write None in quotes, as "None".',
    r"(?<![\w.])\.\d": "Write a zero before the point, as in 0.1.",
    r"\d\.(?!\w)": "Write a digit after the point, as in 1.0.",
    r"\(": "Write a list in square brackets, and a range as { log = [0.01, 10], count = 5 }.",
    r"^[^=]*:|\{[^=]*:": "Write = between a key and its value, not a colon.",
    r"=\s*\[?\s*(?!true|false|inf|nan)[^\W\d]|=\s*\d+[a-zA-Z]{1,3}\b": "Put text in quotes.",
}
_OTHER_NAMES = {
    "partition": "queue", "project": "account", "mem": "memory", "cv": "folds", "n_splits": "folds", "groups": "group",
    "scoring": "metrics", "test_size": "test", "n_iter": "candidates", "param_grid": "grid", "estimator": "class",
    "random_state": "seed", "n_jobs": "workers", "sep": "separator", "delimiter": "separator", "na_values": "missing",
    "label": "target", "file": "path", "cores": "processes", "time": "walltime",
}  # fmt: skip


def parse_toml(text: str, source: str, hint: str = "") -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        lines, place = text.split("\n"), re.search(r"at line (\d+)", str(error))
        number = int(place[1]) if place else len(text.rstrip().split("\n"))
        line = lines[number - 1].strip()
        code = re.sub(r"\"[^\"]*\"|'[^']*'", '""', line).partition("#")[0]
        habits = [advice for pattern, advice in _HABITS.items() if re.search(pattern, code)]
        habits = [each for each in habits if len(habits) == 1 or each != "Put text in quotes."]
        if "\\" in line and ("scape" in str(error) or "hex" in str(error)):
            habits = ["Write paths with / or inside 'single quotes'."]
        advice = hint.strip() or " ".join(habits)
        raise InputError(
            f"{source} is not valid TOML: {error}.\n  line {number}: {line[:200]}\n{advice}".strip()
        ) from error


def assignment(text: str, option: str, example: str) -> tuple[str, Any]:
    """Read a KEY=VALUE option. A value that is not TOML is plain text."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"Write {option} as {example}; got {text!r}.")
    for spelling in (
        value,
        value.lower() if value in ("True", "False") else re.sub(r"(?<![\w.])\.(?=\d)", "0.", value),
    ):
        try:
            found = tomllib.loads(f"value = {spelling}")
        except tomllib.TOMLDecodeError:
            continue
        if len(found) == 1 and isinstance(found["value"], str | int | float | list | dict):
            return key.strip(), found["value"]
    if listed := re.fullmatch(r"\[(.*)\]", value.strip()):  # the shell has taken the quotes
        return key.strip(), [assignment(f"item={item.strip()}", option, example)[1] for item in listed[1].split(",")]
    return key.strip(), value


def with_overrides(text: str, overrides: Sequence[str]) -> str:
    """The job's text with each SECTION.KEY=VALUE written into it."""
    import tomlkit

    document = tomlkit.parse(text)
    for override in overrides:
        key, value = assignment(override, "--set", "SECTION.KEY=VALUE, such as split.folds=10")
        *sections, last = key.split(".")
        table: Any = document
        for section in sections:
            if section not in table:
                table[section] = tomlkit.inline_table() if isinstance(table, tomlkit.items.InlineTable) else {}
            if not isinstance(table := table[section], dict):
                raise InputError(
                    f"--set {key}: {section} holds a value or a list, so it has no key {last!r}. Set it whole."
                )
        table.pop(last, None)
        table[last] = inline(value)
    return tomlkit.dumps(document)


def inline(value: Any) -> Any:
    """The value as TOML writes it on one line."""
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: inline(each) for key, each in value.items()})
        return table
    if isinstance(value, list):
        items = tomlkit.array()
        items.extend(map(inline, value))
        return items
    return value


def validate[M: BaseModel](table: dict[str, Any], source: str, model: type[M], text: str = "") -> M:
    try:
        return model.model_validate(table)
    except ValidationError as error:
        problems: dict[str, dict[str, None]] = {}
        for problem in error.errors():
            key, explanation = _explain(model, problem)
            problems.setdefault(key, {})[explanation] = None
        lines = [f"{key}: {', or '.join(texts)}{line_of(key, text)}" for key, texts in list(problems.items())[:10]]
        raise InputError(
            f"{source} has {'problems' if len(lines) > 1 else 'a problem'}:\n  " + "\n  ".join(lines)
        ) from None


def line_of(key: str, text: str) -> str:
    """The line of a job that sets a dotted key, ready to follow a message."""
    section, found = "", ""
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*\[+([\w.\"' -]+)\]+\s*(#|$)", line):
            section = re.sub(r"[\"' ]", "", header[1]) + "."
        setting = re.match(r"\s*([\w.-]+)\s*=", line)
        path = section + setting[1] if setting else section[:-1] if header else None
        if path and (key == path or (setting and key.startswith(f"{path}."))):
            found = found or f"\n    line {number}: {line.strip()[:200]}"
    return found


def _explain(top: Any, problem: Any) -> tuple[str, str]:
    model, path, known = top, list[str](), dict[str, Any]()
    for part in problem["loc"]:
        if isinstance(model, type) and issubclass(model, BaseModel):
            known = {field.alias or name: field.annotation for name, field in model.model_fields.items()}
            model = known.get(part)
        elif typing.get_origin(model) in (dict, list):
            model = typing.get_args(model)[-1]
        else:
            break  # the rest names a branch of a union
        path.append(str(part))
    key, given = ".".join(path), problem["input"]
    if problem["type"] == "extra_forbidden":
        if (ours := _OTHER_NAMES.get(path[-1], "")) in known:
            return key, f"unknown key. Here it is called {ours!r}."
        if home := section_of(top, path[-1]):
            return key, f"unknown key. It belongs in [{home}]."
        at_top = "seed" in (path[-1], ours) and "seed" in top.model_fields
        return (
            key,
            f"unknown key. {'Write seed at the top, above the first [table].' if at_top else nearest(path[-1], known)}",
        )
    if problem["type"] == "missing":
        return key, "this key is required"
    wants_other_type = problem["type"] in ("int_type", "float_type", "bool_type", "literal_error")
    if wants_other_type and isinstance(given, str) and re.fullmatch(r"-?[\d.]+|true|false", given.lower()):
        return key, f"write {given.lower()} without quotes"
    message = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    got = f" (got {given!r})" if problem["type"] != "value_error" else ""
    return key, f"{message.split(' or instance of')[0]}{got}"[:400]


def section_of(model: Any, key: str) -> str:
    """The section of a job that has this key, if any."""
    sections = ((name, getattr(field.annotation, "model_fields", ())) for name, field in model.model_fields.items())
    return next((name for name, keys in sections if key in keys), "")
