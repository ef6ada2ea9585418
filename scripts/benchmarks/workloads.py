"""The searches to time: name -> (target, a function giving estimator, grid, X, y)."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, linear_model
from sklearn.compose import ColumnTransformer, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

WORKLOADS = {}


def workload(name, target):
    def register(make):
        WORKLOADS[name] = target, make
        return make

    return register


def regression(rows, columns):
    return datasets.make_regression(rows, columns, n_informative=columns // 2, noise=20, random_state=0)


def classes(rows, columns):
    return datasets.make_classification(rows, columns, n_informative=columns // 2, flip_y=0.05, random_state=0)


def correlated(rows, columns, noise=0.3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 10)) @ rng.normal(size=(10, columns)) / 3 + noise * rng.normal(size=(rows, columns))
    return X, X[:, :20] @ rng.normal(size=20) + rng.normal(size=rows)


def mixed_table(rows):
    rng = np.random.default_rng(0)
    X, y = classes(rows, 20)
    table = pd.DataFrame(X).add_prefix("x")
    for number, levels in enumerate((4, 8, 12, 20, 30)):
        table[f"c{number}"] = pd.Series(rng.integers(levels, size=rows) + y * (number == 0)).map("level {}".format)
    return table, y


def documents(rows, words=60):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=rows)
    picks = (rng.zipf(1.3, size=(rows, words)) + y[:, None] * (rng.random((rows, words)) < 0.05) * 7) % 20_000
    return [" ".join(f"w{word}" for word in line) for line in picks], y


@workload("Ridge, 30 alphas, 40,000 x 120", 8)
def ridge():
    return linear_model.Ridge(), {"alpha": np.logspace(-3, 4, 30)}, *regression(40_000, 120)


@workload("Ridge behind an encoder and polynomial features, 20 alphas x 2 degrees", 8)
def ridge_in_a_pipeline():
    X, y = mixed_table(10_000)
    numbers = list(X.select_dtypes("number"))[:8]
    labels = list(X.select_dtypes(exclude="number"))[:1]
    encoder = ColumnTransformer(
        [
            ("numbers", StandardScaler(), numbers),
            ("labels", OneHotEncoder(sparse_output=False, max_categories=6), labels),
        ]
    )
    grid = {"polynomialfeatures__degree": [1, 2], "ridge__alpha": np.logspace(-3, 4, 20)}
    return make_pipeline(encoder, PolynomialFeatures(), linear_model.Ridge()), grid, X, y + X[numbers[0]]


@workload("Lasso, 20 alphas, 20,000 x 100 correlated", 20)
def lasso():
    return linear_model.Lasso(), {"alpha": np.logspace(-3, -0.5, 20)}, *correlated(20_000, 100)


@workload("Lasso, the same but more strongly correlated", 20)
def slow_lasso():
    return linear_model.Lasso(), {"alpha": np.logspace(-3, -0.5, 20)}, *correlated(20_000, 100, noise=0.1)


@workload("ElasticNet, 20 candidates, 20,000 x 100 correlated", 20)
def elastic_net():
    grid = {"alpha": np.logspace(-3, -0.5, 10), "l1_ratio": [0.5, 0.9]}
    return linear_model.ElasticNet(), grid, *correlated(20_000, 100)


@workload("Encoding, PCA, logistic; 30 candidates, 20,000 mixed rows", 2.2)
def encoded():
    X, y = mixed_table(20_000)
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), list(X.filter(like="c"))), remainder=StandardScaler()
    )
    pipeline = Pipeline([("encode", encode), ("pca", PCA()), ("model", linear_model.LogisticRegression())])
    strength = "alpha" if "alpha" in pipeline[-1].get_params() else "C"
    return pipeline, {"pca__n_components": [5, 10, 20], f"model__{strength}": np.logspace(-3, 3, 10)}, X, y


@workload("TF-IDF, naive Bayes; 16 candidates, 8,000 texts", 2)
def text():
    pipeline = Pipeline([("tfidf", TfidfVectorizer()), ("model", MultinomialNB())])
    grid = {"tfidf__ngram_range": [(1, 1), (1, 2)], "model__alpha": np.logspace(-3, 0.5, 8)}
    return pipeline, grid, *documents(8000)


@workload("2,500 tiny tree fits", 0.85)
def tiny_fits():
    grid = {"min_samples_leaf": range(1, 26), "min_samples_split": range(2, 22)}
    return DecisionTreeClassifier(random_state=0), {name: list(each) for name, each in grid.items()}, *classes(200, 8)


@workload("MLP, 8 candidates, nothing to share", 0.95)
def perceptron():
    grid = {"alpha": [1e-4, 1e-3, 1e-2, 0.1], "hidden_layer_sizes": [(32,), (64,)]}
    return MLPClassifier(max_iter=60, random_state=0), grid, *classes(3000, 20)


@workload("Random forest, 5 sizes", 2.2)
def forest():
    return ensemble.RandomForestClassifier(random_state=0), {"n_estimators": [30, 60, 90, 120, 150]}, *classes(4000, 20)


@workload("Extra trees, 5 sizes", 2.2)
def extra_trees():
    grid = {"n_estimators": [20, 40, 60, 80, 100]}
    return ensemble.ExtraTreesRegressor(random_state=0), grid, *regression(4000, 20)


@workload("Gradient boosting, 6 round counts", 2)
def boosting():
    grid = {"n_estimators": list(range(25, 151, 25))}
    return ensemble.GradientBoostingRegressor(random_state=0), grid, *regression(3000, 20)


@workload("Histogram boosting, 6 round counts", 2)
def histogram_boosting():
    grid = {"max_iter": list(range(50, 301, 50))}
    return ensemble.HistGradientBoostingClassifier(random_state=0), grid, *classes(8000, 30)


@workload("XGBoost, 6 round counts", 2)
def xgboost():
    from xgboost import XGBClassifier

    return XGBClassifier(n_jobs=1), {"n_estimators": list(range(50, 301, 50))}, *classes(8000, 30)


@workload("LightGBM, 6 round counts", 2)
def lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(n_jobs=1, verbose=-1), {"n_estimators": list(range(50, 301, 50))}, *classes(8000, 30)


@workload("Nearest neighbours, 12 k x 2 weights", 7)
def neighbours():
    grid = {"n_neighbors": list(range(1, 25, 2)), "weights": ["uniform", "distance"]}
    return KNeighborsClassifier(), grid, *classes(15_000, 30)


@workload("SVC, 6 C x 2 gammas, 64 features", 2)
def svc():
    return SVC(), {"C": np.logspace(-1, 1.5, 6), "gamma": ["scale", 0.002]}, *classes(3000, 64)


@workload("SVR, 4 C x 3 epsilons, 64 features", 2)
def svr():
    X, y = regression(3000, 64)
    return SVR(), {"C": [0.1, 0.3, 1, 3], "epsilon": [0.05, 0.1, 0.2]}, X, y / y.std()


@workload("SelectKBest by mutual information, 6 k", None)
def select_best():
    select = SelectKBest(partial(mutual_info_classif, random_state=0))
    pipeline = Pipeline([("select", select), ("model", GaussianNB())])
    return pipeline, {"select__k": [2, 5, 10, 15, 20, 30]}, *classes(3000, 40)


@workload("PCA by full SVD, 6 sizes", None)
def components():
    pipeline = Pipeline([("pca", PCA(svd_solver="full")), ("model", GaussianNB())])
    return pipeline, {"pca__n_components": [5, 10, 20, 40, 60, 80]}, *classes(8000, 300)


@workload("ColumnTransformer with a fixed text branch, 6 candidates", None)
def branches():
    texts, y = documents(8000)
    X = pd.DataFrame({"text": texts, "amount": np.random.default_rng(0).normal(y)})
    encode = make_column_transformer((TfidfVectorizer(), "text"), (KBinsDiscretizer(), ["amount"]))
    pipeline = Pipeline([("encode", encode), ("model", MultinomialNB())])
    return pipeline, {"encode__kbinsdiscretizer__n_bins": [2, 3, 5, 8, 13, 21]}, X, y
