"""CatBoost has no build for Python 3.15, so its cases run only on 3.14. There, its absence is an error."""

import sys

HAS_CATBOOST = sys.version_info < (3, 15)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def catboost_models(*kinds, **params):
    """A quiet model of each kind, such as "Regressor"."""
    if not HAS_CATBOOST:
        return []
    import catboost

    return [getattr(catboost, f"CatBoost{kind}")(**QUIET | params) for kind in kinds]
