"""Hyperband through dask-ml, to pick the finalists that are then cross-validated like any other candidate."""

import warnings

import numpy as np
from sklearn.base import clone, is_classifier

from cvdist.bridge import fitting
from cvdist.engine.session import Session
from cvdist.errors import InputError, RunError
from cvdist.pairs import Candidate, Fold
from cvdist.search.space import Family
from cvdist.worker.bench import Context

FINALISTS = 3
PASSES = 27  # over the training rows, for a model that is never stopped


def check(family: Family, weighted: bool) -> None:
    model, prefix = fitting.last_step(family.estimator)
    problem = ""
    if prefix.count("__") > 1:
        problem = "its last step is itself a pipeline"
    elif not hasattr(model, "partial_fit"):
        problem = f"{type(model).__name__} has no partial_fit"
    elif weighted:
        problem = "it cannot use weights"
    elif len(family.grids) != 1 or not family.grids[0]:
        problem = "it needs one grid with something in it"
    elif any(not (family.prefixes.get(name, "") + name).startswith(prefix) for name in family.grids[0]):
        problem = "it can tune only the last step of a pipeline"
    if problem:
        raise InputError(f'Hyperband cannot search the model {family.name}: {problem}. Use method = "halving".')


def finalists(family: Family, session: Session, fold: Fold, metric: str, count: int) -> list[Candidate]:
    """Train on one fold's training rows and validate on its scored rows, so that the declared split holds."""
    pool = family.sample(count)
    key = "hyperband:" + session.fingerprint(session.key_of(session.study), fold, list(map(session.key_of, pool)))
    chosen = session.journal.note(key) if session.journal else None
    if chosen is None:
        chosen = _search(family, pool, session, fold, metric) if len(pool) > FINALISTS else list(range(len(pool)))
        if session.journal:
            session.journal.add_note(key, chosen)
    return [pool[number] for number in chosen]


def _search(family: Family, pool: list[Candidate], session: Session, fold: Fold, metric: str) -> list[int]:
    import dask
    import dask.array
    from dask_ml.model_selection import HyperbandSearchCV

    from cvdist.worker.contestant import FAILED, Contestant, Validation

    if (cluster := session.find_cluster()) is None:
        raise InputError("Hyperband needs Dask workers, so it cannot run inside another search's fit.")
    study, (_, prefix) = session.study, fitting.last_step(family.estimator)
    rows = np.random.default_rng(family.seed).permutation(fold.train)
    X, y = fitting.split_rows(family.estimator, study.X, study.y, rows)
    X_valid, y_valid = fitting.split_rows(family.estimator, study.X, study.y, fold.test, rows)
    if prefix and len(family.estimator) > 1:
        preparation = clone(family.estimator[:-1])
        X, X_valid = preparation.fit_transform(X, y), preparation.transform(X_valid)
    models = [fitting.last_step(each.build())[0] for each in pool]
    classes = np.unique(study.y) if is_classifier(models[0]) else None
    context = Context.for_workers(session.sources, same_machine=bool(cluster.scratch))
    data = Validation.pack(context, models, X, y, X_valid, y_valid, classes, fitting.scorer_of(study), metric)
    # dask-ml would split rows at random, so it is given one opaque block that holds our own split.
    block = dask.array.from_array(np.zeros((2, 1)), chunks=2)
    search = HyperbandSearchCV(
        Contestant(),
        {"number": list(range(len(pool)))},
        max_iter=_passes(len(pool)),
        test_size=0.5,
        random_state=family.seed,
    )
    client = cluster.client
    try:
        client.wait_for_workers(1, timeout=session.options.worker_timeout)
        with client.as_current(), dask.config.set(scheduler=client.get), warnings.catch_warnings(action="ignore"):
            search.fit(block, block[:, 0], data=dask.delayed(data))
    except Exception as error:
        raise RunError(f'Hyperband failed for the model {family.name}: {error!r}. Try method = "halving".') from error
    results = search.cv_results_
    order = np.lexsort((results["param_number"], -results["test_score"], -results["partial_fit_calls"]))
    sound = [int(results["param_number"][at]) for at in order if results["test_score"][at] > FAILED]
    if not sound:
        cause = getattr(search.best_estimator_, "error_", f"{metric} is undefined")
        raise RunError(f"Every candidate of {family.name} failed in Hyperband. One failure was: {cause}")
    return list(dict.fromkeys(sound))[:FINALISTS]


def _passes(candidates: int) -> int:
    """dask-ml samples each bracket without replacement, and its widest has as many models as passes."""
    return max(passes for passes in (3, 9, PASSES, 3 * PASSES) if passes <= candidates)
