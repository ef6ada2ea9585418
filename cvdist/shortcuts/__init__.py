"""Exact ways to fit several candidates for less than the sum of their costs. One file each."""

from typing import Any

from cvdist.shortcuts.base import Shortcut
from cvdist.shortcuts.boosting import AdaBoost, GradientBoosting, HistogramBoosting
from cvdist.shortcuts.branches import Branches
from cvdist.shortcuts.catboost_rounds import CatBoostRounds
from cvdist.shortcuts.elastic_net import ElasticNetGram
from cvdist.shortcuts.iterations import UnreachedLimit
from cvdist.shortcuts.known import type_name
from cvdist.shortcuts.lightgbm_rounds import LightGBMRounds
from cvdist.shortcuts.neighbours import Neighbours
from cvdist.shortcuts.pca import PrincipalComponents
from cvdist.shortcuts.ridge import RidgeGram
from cvdist.shortcuts.select_best import FeatureScores
from cvdist.shortcuts.svm import KernelMatrix
from cvdist.shortcuts.trees import Trees
from cvdist.shortcuts.wrappers import Wrapper
from cvdist.shortcuts.xgboost_rounds import XGBoostRounds

SHORTCUTS: tuple[type[Shortcut], ...] = (
    RidgeGram,
    ElasticNetGram,
    UnreachedLimit,
    Trees,
    AdaBoost,
    GradientBoosting,
    HistogramBoosting,
    XGBoostRounds,
    LightGBMRounds,
    CatBoostRounds,
    Wrapper,
    Neighbours,
    KernelMatrix,
    FeatureScores,
    PrincipalComponents,
    Branches,
)
_BY_TYPE = {name: shortcut for shortcut in SHORTCUTS for name in shortcut.serves}


def shortcut_for(model: Any) -> type[Shortcut] | None:
    return _BY_TYPE.get(type_name(type(model)))
