"""A searched model in words, for the report's account of the methods."""

import inspect
from typing import Any

from cvdist.compat.fitting import innermost, last_step
from cvdist.errors import listing
from cvdist.pairs import describe
from cvdist.search.space import ModelSpace, Range

MAX_LETTERS = 300


def model_settings(space: ModelSpace) -> dict[str, Any]:
    model = innermost(space.estimator)[0]
    defaults = {
        name: each.default
        for kind in reversed(type(model).__mro__[:-1])
        if "__init__" in vars(kind)
        for name, each in inspect.signature(vars(kind)["__init__"]).parameters.items()
    }
    searched = {path.split("__")[-1] for path in space.paths.values()}
    params = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    given = {
        name: value
        for name, value in params.items()
        if name not in searched and repr(value) != repr(defaults.get(name))
    }
    earlier = getattr(space.estimator, "steps", [None])[:-1]
    return {
        "class": type(model).__name__,
        "fixed": ", ".join(_short(describe({name: value})) for name, value in given.items()),
        "searched": [
            "; ".join(f"{name} in {_values(each)}" for name, each in grid.items()) for grid in space.grids[:20] if grid
        ],
        "preprocess": space.preprocess,
        "steps": [_short(repr(step)) for _, step in earlier[space.preprocess != "none" :]],
        "early_stopping": space.stopping and space.stopping.patience,
        "target_transform": getattr(getattr(last_step(space.estimator)[0], "func", None), "__name__", None),
    }


def _values(values: Any) -> str:
    if isinstance(values, Range):
        scale = " on a logarithmic scale" if "log" in values.kind else ""
        return f"{values.low:g} to {values.high:g}{scale}" + (f" ({values.count} values)" if values.count else "")
    if isinstance(values, list):
        texts = [f"{each:.4g}" if isinstance(each, float) else _short(str(each)) for each in values[:10_000]]
        return f"{{{listing(texts, 25)}}}"
    name = getattr(getattr(values, "dist", None), "name", type(values).__name__)
    return f"{name}({', '.join(map(str, [*getattr(values, 'args', ()), *getattr(values, 'kwds', {}).values()]))})"


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= MAX_LETTERS else text[: MAX_LETTERS - 1] + "…"
