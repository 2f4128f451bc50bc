"""The scikit-learn layer."""

import json
import os
import pickle
from pathlib import Path

import jax
import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import mean_shift
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    cross_val_predict,
    cross_val_score,
    cross_validate,
)
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    StandardScaler,
    TargetEncoder,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import check_estimator

import shiftlab as sl
from shiftlab.errors import InputError, OverlapError
from shiftlab.sklearn import CovariateShift, LabelShift, iwcv_scorer

X, X_TEST, _ = mean_shift()
Y = X[:, 0] ** 2 + np.random.default_rng(1).normal(size=300) / 4
KMM = sl.weights.kmm


def frame(x):
    return pd.DataFrame({"size": 50 + 9 * x[:, 0], "town": np.where(x[:, 1] > 0, "Oslo", "Rome")})


def prepare(**options):
    steps = (StandardScaler(), ["size"]), (OneHotEncoder(), ["town"])
    return make_column_transformer(*steps, **options)


@pytest.fixture(scope="module")
def fit():
    return KMM(X, X_TEST)


class UniformRatio:
    def ratio(self, x):
        return np.ones(len(np.asarray(x)))


class TrueRatio:
    """That of `mean_shift`."""

    def __init__(self, shift=0.75):
        self.shift = shift

    def ratio(self, x):
        return np.exp(self.shift * np.asarray(x)[:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrapper",
    [
        CovariateShift(Ridge(), weigher=UniformRatio()),
        CovariateShift(LogisticRegression(), weigher=UniformRatio()),
        LabelShift(LogisticRegression(), test_prior="uniform", refit=True),
    ],
    ids=["regressor", "classifier", "label shift"],
)
def test_estimator_checks(wrapper):
    def failed(estimator):
        results = check_estimator(estimator, on_fail=None)
        assert len(results) > 40
        return {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}

    assert failed(wrapper) == {}


def test_weights_reach_the_last_step_of_a_pipeline():
    x = np.tile([-1.0, 0.0, 1.0], 100)[:, None] * np.ones(3)
    x_test = np.repeat([-1.0, 0.0, 1.0], [1, 59, 240])[:, None] * np.ones(3)
    inner = make_pipeline("passthrough", LinearRegression())
    for estimator in (LinearRegression(), make_pipeline(StandardScaler(), inner)):
        model = CovariateShift(estimator).fit(x, abs(x[:, 0]), X_test=x_test)
        expected = LinearRegression().fit(x, abs(x[:, 0]), model.weights_).predict(x[1:3])
        assert model.predict(x[1:3]) == pytest.approx(expected, abs=1e-5)
        assert np.diff(expected) > 0.5  # without weights the slope is 0


@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_test_rows_pass_through_the_fitted_transformer(sparse_threshold):
    train, test = frame(X), frame(X_TEST)
    columns = prepare().fit(train)
    rows, test_rows = columns.transform(train), columns.transform(test)
    expected = Ridge().fit(rows, Y, KMM(rows, test_rows).weights).predict(test_rows)

    last = Ridge(solver="lsqr", tol=1e-9) if sparse_threshold else Ridge()
    pipeline = make_pipeline(prepare(sparse_threshold=sparse_threshold), last)
    around = CovariateShift(pipeline, weigher=KMM, flattening=1).fit(
        train, Y, X_test=test[["town", "size"]]
    )
    assert around.predict(test) == pytest.approx(expected, abs=1e-4)
    assert list(around.feature_names_in_) == ["size", "town"]

    inside = make_pipeline(prepare(), CovariateShift(Ridge(), weigher=KMM, flattening=1))
    inside.fit(train, Y, covariateshift__X_test=test_rows)
    assert inside.predict(test) == pytest.approx(expected, abs=1e-4)
    with sklearn.config_context(enable_metadata_routing=True):
        inside.set_params(transform_input=["X_test"]).fit(train, Y, X_test=test)
    assert inside.predict(test) == pytest.approx(expected, abs=1e-4)


def test_rows_that_skipped_the_transformer_are_refused(fit):
    scorer = iwcv_scorer(fit)
    search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring=scorer, error_score="raise")
    for last, arguments in [
        (CovariateShift(Ridge()), {"covariateshift__X_test": X_TEST}),
        (LabelShift(LogisticRegression()), {"labelshift__X_test": X_TEST}),
        (CovariateShift(Ridge(), weigher=fit), {}),
        (search, {}),
    ]:
        with pytest.raises(InputError, match="Wrap the whole pipeline"):
            make_pipeline(StandardScaler(), last).fit(X, Y > 1, **arguments)
    named = prepare(verbose_feature_names_out=False).set_params(onehotencoder="drop")
    pipeline = make_pipeline(named.set_output(transform="pandas"), CovariateShift(Ridge()))
    with pytest.raises(InputError, match="Wrap the whole pipeline"):
        pipeline.fit(frame(X), Y, covariateshift__X_test=frame(X_TEST)[["size"]])
    alone = make_pipeline("passthrough", CovariateShift(Ridge(), weigher=fit, flattening=1)).fit(
        X, Y
    )
    assert alone[-1].weights_ == pytest.approx(
        np.asarray(fit.ratio(X) / fit.ratio(X).mean()), abs=1e-4
    )


def test_a_target_encoder_does_not_look_like_shift(tmp_path):
    towns = np.random.default_rng(0).integers(40, size=(300, 3))
    pipeline = make_pipeline(TargetEncoder(), Ridge(), memory=str(tmp_path))
    model = CovariateShift(pipeline, weigher=KMM, flattening=1).fit(towns, Y, X_test=towns)
    assert model.weights_ == pytest.approx(1, abs=1e-3)
    assert model.predict(towns).shape == (300,)


def test_resampling_stands_in_for_sample_weight(fit):
    right = 1.0 * (X[:, 0] > 0)  # weights raise its mean by a quarter; rounding them, by about 0.01
    mean = (
        CovariateShift(DummyRegressor(), weigher=fit, flattening=1, resample=True)
        .fit(X, right)
        .predict(X[:1])
    )
    assert mean[0] == pytest.approx(np.average(right, weights=fit.weights), abs=0.04)
    neighbours = CovariateShift(KNeighborsRegressor(), weigher=KMM, resample=True)
    assert neighbours.fit(pd.DataFrame(X), Y, X_test=pd.DataFrame(X_TEST)).score(X, Y) > 0.5


def test_flattening_of_0_is_the_unweighted_model(fit):
    model = CovariateShift(Ridge(alpha=50), weigher=fit, flattening=0).fit(X, Y)
    assert (model.estimator_.coef_ == Ridge(alpha=50).fit(X, Y).coef_).all()


def test_integer_weights_are_repeated_rows():
    counts = np.arange(300) % 3
    wrapper = CovariateShift(Ridge(alpha=50), weigher=KMM)
    weighted = wrapper.fit(X, Y, counts, X_test=X_TEST).predict(X_TEST)
    repeated = wrapper.fit(X.repeat(counts, 0), Y.repeat(counts), X_test=X_TEST).predict(X_TEST)
    assert weighted == pytest.approx(repeated, abs=1e-3)


def label_shift(shares, names=(0, 1, 2), seed=0, rows=900):
    rng = np.random.default_rng(seed)
    y = np.sort(rng.choice(len(shares), rows, p=shares))
    return rng.normal(size=(rows, 3)) + 1.5 * np.eye(3)[y], np.asarray(names)[y]


@pytest.mark.parametrize("names", [(-1, 1), (0, 1), ("no", "yes"), (-1, 0, 1)])
def test_predictions_come_in_the_users_labels(names):
    x, y = label_shift(np.ones(len(names)) / len(names), names, rows=300)
    for wrapper in (CovariateShift(LinearSVC(), weigher=KMM), LabelShift(LinearSVC())):
        wrapper.fit(x, y, X_test=x)
        assert tuple(wrapper.classes_) == names
        assert wrapper.score(x, y) == np.mean(wrapper.predict(x) == y) > 0.7


@pytest.mark.parametrize(
    "wrapper",
    [
        LabelShift(LogisticRegression(alpha=0.5, class_weight={0: 9})),
        LabelShift(LogisticRegression(), method="bbse"),
        LabelShift(make_pipeline(StandardScaler(), LinearSVC()), refit=True),
        LabelShift(RandomForestClassifier(20, min_samples_leaf=9, random_state=0)),
        LabelShift(KNeighborsClassifier(25), cv=KFold(3, shuffle=True, random_state=0)),
    ],
)
def test_label_shift_finds_the_prior_and_uses_it(wrapper):
    shares = [0.1, 0.1, 0.8]
    (x, y), (x_test, y_test) = label_shift([0.45, 0.4, 0.15]), label_shift(shares, seed=1)
    wrapper.fit(x, y, X_test=x_test)
    assert wrapper.prior_ == pytest.approx(shares, abs=0.07)
    best = np.mean((1.5 * x_test + np.log(shares)).argmax(axis=1) == y_test)
    assert wrapper.score(x_test, y_test) > best - 0.025
    assert sklearn.clone(wrapper.estimator).fit(x, y).score(x_test, y_test) < best - 0.1
    assert hasattr(wrapper, "decision_function") == wrapper.refit
    if hasattr(wrapper, "predict_proba"):
        assert wrapper.predict_proba(x_test).mean(axis=0) == pytest.approx(shares, abs=0.07)


def test_a_score_is_the_hand_computed_weighted_mean(fit):
    model = Ridge().fit(X, Y)
    expected = -np.average((model.predict(X) - Y) ** 2, weights=fit.ratio(X))
    scorer = pickle.loads(pickle.dumps(iwcv_scorer(fit, "neg_mean_squared_error")))
    assert scorer(model, X, Y) == scorer(model, X, Y[:, None]) == pytest.approx(expected, rel=1e-5)
    assert iwcv_scorer(fit)(model, X, Y) == pytest.approx(model.score(X, Y, fit.ratio(X)), abs=1e-5)


def test_iwcv_chooses_for_the_test_rows(fit, routing):
    def choice(scoring):
        model = CovariateShift(make_pipeline(StandardScaler(), Ridge()), weigher=fit)
        search = GridSearchCV(model, {"flattening": [0, 1]}, scoring=scoring, error_score="raise")
        return search.fit(X, Y).best_params_["flattening"]

    assert choice(iwcv_scorer(fit)) == choice(None) == 1
    assert choice("r2") == 0


def test_no_global_setting_changes():
    before = sklearn.get_config(), dict(jax.config.values), np.random.get_state()[1].tolist()
    model = CovariateShift(Ridge(), weigher=KMM).fit(X, Y, X_test=X_TEST)
    iwcv_scorer(model.weight_fit_)(model, X, Y)
    assert not before[0]["enable_metadata_routing"]
    assert before == (
        sklearn.get_config(),
        dict(jax.config.values),
        np.random.get_state()[1].tolist(),
    )


def test_mistakes_are_named(fit):
    for wrapper in (CovariateShift(Ridge()), LabelShift(LogisticRegression())):
        with pytest.raises(InputError, match="no X_test"):
            wrapper.fit(X, Y > 1)
    with pytest.raises(InputError, match="not identifiable"):
        LabelShift(LogisticRegression()).fit(X, np.arange(300) % 2, X_test=X[::-1])
    with pytest.raises(InputError, match="must have the keys"):
        LabelShift(LogisticRegression(), test_prior={"yes": 1}).fit(X, Y > 1)
    with pytest.raises(OverlapError):
        CovariateShift(Ridge(), weigher=KMM).fit(X, Y, X_test=X_TEST + 50)
    for message, wrapper in {
        "takes no sample_weight": CovariateShift(KNeighborsRegressor(), weigher=KMM),
        "X_test would be ignored": CovariateShift(Ridge(), weigher=fit),
        "weigher must be": CovariateShift(Ridge(), weigher="kmm"),
        "flattening must be": CovariateShift(Ridge(), flattening=2),
        "needs a classifier": LabelShift(Ridge()),
        "Did you mean 'bbse'": LabelShift(LinearSVC(), method="bbs"),
        "'auto' or a number": CovariateShift(Ridge(), flattening="best"),
        "needs groups": LabelShift(LogisticRegression(), cv=GroupKFold(3)),
        "test_prior is known": LabelShift(LogisticRegression(), test_prior="uniform"),
    }.items():
        with pytest.raises(InputError, match=message):
            wrapper.fit(X, np.arange(300) % 2, X_test=X_TEST)
    with pytest.raises(InputError, match="needs a Fit"):
        iwcv_scorer(fit.weights)


@pytest.fixture(params=[False, True], ids=["routing off", "routing on"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


def test_score_weights_training_rows_and_not_test_rows(fit):
    y_test = X_TEST[:, 0] ** 2
    new_test = mean_shift(seed=5)[1]
    for model in (
        CovariateShift(Ridge(), weigher=fit, flattening=0.5).fit(X, Y),
        CovariateShift(make_pipeline("passthrough", Ridge()), weigher=KMM).fit(X, Y, X_test=X_TEST),
    ):
        model = pickle.loads(pickle.dumps(model))
        plain_score = model.estimator_.score
        expected = pytest.approx(plain_score(X, Y, sample_weight=fit.ratio(X)), abs=1e-4)
        assert model.score(X, Y) == expected
        assert model.score(X, Y, sample_weight=fit.ratio(X)) == expected
        assert iwcv_scorer(fit)(make_pipeline("passthrough", model), X, Y) == expected
        assert model.score(X_TEST, y_test) == plain_score(X_TEST, y_test)
        assert model.score(new_test, new_test[:, 0]) == plain_score(new_test, new_test[:, 0])


def test_score_weights_a_wrapped_search():
    search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring="neg_mean_squared_error")
    model = CovariateShift(search, weigher=TrueRatio(), flattening=0).fit(X, Y)
    expected = -np.average((model.predict(X) - Y) ** 2, weights=TrueRatio().ratio(X))
    assert model.score(X, Y) == pytest.approx(expected)


def test_label_shift_score_estimates_the_test_accuracy():
    shares = [0.1, 0.1, 0.8]
    (x, y), (x_test, y_test) = label_shift([0.45, 0.4, 0.15]), label_shift(shares, seed=1)
    model = LabelShift(LogisticRegression()).fit(x, y, X_test=x_test)
    accuracy = np.mean(model.predict(x_test) == y_test)
    assert model.score(x_test, y_test) == accuracy
    assert model.score(x, y) == pytest.approx(accuracy, abs=0.04)
    assert np.mean(model.predict(x) == y) < accuracy - 0.15


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csr_array])
def test_every_fold_gets_all_test_rows_or_an_error(routing, container):
    def weigh(x, x_test, **options):
        row_counts.append(len(x_test))
        return RatioFit(x)

    class RatioFit(TrueRatio):
        def __init__(self, x):
            super().__init__()
            self.weights = self.ratio(x)

    x, x_test = container(X), container(X_TEST)
    model = CovariateShift(Ridge(), weigher=weigh, flattening=1)
    pipeline = make_pipeline("passthrough", model)
    step_name = "X_test" if routing else "covariateshift__X_test"
    for run in (
        lambda rows: GridSearchCV(model, {"flattening": [1]}).fit(x, Y, X_test=rows),
        lambda rows: cross_validate(pipeline, x, Y, params={step_name: rows}),
        lambda rows: cross_val_score(model, x, Y, params={"X_test": rows}),
        lambda rows: cross_val_predict(model, x, Y, params={"X_test": rows}),
    ):
        with pytest.raises(ValueError, match=r"240 of the 300 rows.*X_test=\(X_test,\)"):
            run(x_test)
        # The second is as long as each fold's training rows, and is not sliced.
        for rows, expected in [((x_test,), 300), (container(X_TEST[:240]), 240)]:
            row_counts = []
            run(rows)
            assert set(row_counts) == {expected}


def test_sliced_test_rows_are_refused_after_transformers_and_in_workers():
    x, y = label_shift([0.45, 0.4, 0.15])
    x_test = label_shift([0.1, 0.1, 0.8], seed=1)[0]
    with sklearn.config_context(enable_metadata_routing=True):
        model = LabelShift(LogisticRegression()).set_fit_request(X_test="unlabelled")
        with pytest.raises(ValueError, match="720 of the 900 rows"):
            cross_validate(make_pipeline(model), x, y, params={"unlabelled": x_test})
        wrapper = CovariateShift(Ridge(), weigher=KMM)
        pipeline = make_pipeline(StandardScaler(), wrapper, transform_input=["X_test"])
        with pytest.raises(ValueError, match="240 of the 300 rows"):
            cross_validate(pipeline, X, Y, params={"X_test": X_TEST})
        assert pipeline.fit(X, Y, X_test=(X_TEST,))[-1].flattening_ > 0
    with joblib.parallel_config("threading"), pytest.raises(ValueError, match="720 of the 900"):
        cross_validate(LabelShift(LogisticRegression()), x, y, params={"X_test": x_test}, n_jobs=2)


def test_iwcv_scorer_multiplies_in_sample_weight(fit, routing):
    sample_weight = np.where(X[:, 1] > 0, 5.0, 1.0)
    model = CovariateShift(Ridge(), weigher=fit, flattening=0)
    train, held_out = np.arange(300), np.arange(300)[::-1]
    scorer = iwcv_scorer(fit, "neg_mean_squared_error")
    losses = (Ridge().fit(X, Y, sample_weight).predict(X) - Y) ** 2
    expected = pytest.approx(-np.average(losses, weights=sample_weight * fit.ratio(X)), rel=1e-5)
    for scoring, refit in [(scorer, True), ({"weighted": scorer}, "weighted")]:
        search = GridSearchCV(model, {}, scoring=scoring, refit=refit, cv=[(train, held_out)])
        assert search.fit(X, Y, sample_weight=sample_weight).best_score_ == expected


def test_groups_reach_the_splitter(routing):
    shares = [0.1, 0.1, 0.8]
    (x, y), (x_test, _) = label_shift([0.45, 0.4, 0.15]), label_shift(shares, seed=1)
    # Every row occurs three times, and the nearest neighbour would find a copy in another fold.
    x, y, groups = x[::3].repeat(3, axis=0), y[::3].repeat(3), np.arange(900) // 3
    for cv in (GroupKFold(3), 3):
        model = LabelShift(KNeighborsClassifier(1), cv=cv).fit(x, y, X_test=x_test, groups=groups)
        assert model.calibration_(np.eye(3)).max() < 0.9
        assert model.prior_[2] > 0.6


@pytest.mark.parametrize("class_count", [3, 5])
def test_pairwise_svm_scores_give_the_prior(class_count):
    rng = np.random.default_rng(0)
    shares = np.r_[0.6, np.full(class_count - 1, 0.4 / (class_count - 1))]
    y, y_test = rng.integers(class_count, size=900), rng.choice(class_count, 900, p=shares)
    x, x_test = (rng.normal(size=(900, 5)) + 2.5 * np.eye(5)[labels] for labels in (y, y_test))
    svm = make_pipeline(StandardScaler(), SVC(decision_function_shape="ovo"))
    model = LabelShift(svm, refit=True, check_label_shift=False).fit(x, y, X_test=x_test)
    assert model.prior_ == pytest.approx(shares, abs=0.06)
    assert model.decision_function(x).shape == (900, class_count * (class_count - 1) // 2)


def test_a_known_prior_gives_the_bayes_classifier():
    (x, y), shares = label_shift([0.45, 0.4, 0.15], list("abc")), [0.1, 0.1, 0.8]
    expected = np.array(list("abc"))[(1.5 * x + np.log(shares)).argmax(axis=1)]
    for prior in (shares, {"c": 8, "a": 1, "b": 1}):
        model = LabelShift(LogisticRegression(), test_prior=prior).fit(x, y)
        assert np.mean(model.predict(x) == expected) > 0.93


def add_missing_values(x):
    table = (
        pd.DataFrame(x).add_prefix("x").assign(town=pd.Categorical(np.sign(x[:, 1]).astype(str)))
    )
    return table.assign(x2=table["x2"].mask(table["x2"] > 1))


def convert_to_documents(x):
    tokens = np.floor(2 * x).astype(int) + 20
    return [" ".join(f"column{j}bin{token}" for j, token in enumerate(row)) for row in tokens]


@pytest.mark.parametrize(
    ("estimator", "convert"),
    [
        (LogisticRegression(), np.asarray),
        (HistGradientBoostingClassifier(max_iter=10, max_depth=3), add_missing_values),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), convert_to_documents),
    ],
    ids=["array", "frame", "text"],
)
def test_label_shift_corrects_only_label_shift(estimator, convert):
    x, y = label_shift([0.45, 0.4, 0.15])
    model = LabelShift(estimator)
    x_test = label_shift([0.1, 0.1, 0.8], seed=1)[0]
    assert model.fit(convert(x), y, X_test=convert(x_test)).strength_ == 1
    unshifted = label_shift([0.45, 0.4, 0.15], seed=1)[0]
    for rows in (convert(unshifted), convert(unshifted + np.array([1, 0, 0.5]))):
        expected = sklearn.clone(estimator).fit(convert(x), y).predict_proba(rows)
        model.fit(convert(x), y, X_test=rows)
        np.testing.assert_allclose(model.predict_proba(rows), expected)
    assert model.p_value_ < 0.002


def test_a_frequency_table_gives_the_prior_of_its_rows():
    (x, y), (x_test, _) = label_shift([0.45, 0.4, 0.15]), label_shift([0.1, 0.1, 0.8], seed=1)
    x, x_test = 1.0 * (x > 0.75), 1.0 * (x_test > 0.75)
    table, counts = np.unique(np.c_[y, x], axis=0, return_counts=True)
    model = LabelShift(LogisticRegression())
    expected = model.fit(x, y, X_test=x_test).prior_
    model.fit(table[:, 1:], table[:, 0].astype(int), counts, X_test=x_test)
    assert model.strength_ == 1
    assert model.prior_ == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_flattening_is_chosen_for_the_test_error(seed):
    x, x_test, _ = mean_shift(seed, shift=1.5, d=10)
    noise = np.random.default_rng(seed + 10).normal(size=300)

    def compute_errors(function):
        models = (
            CovariateShift(Ridge(), weigher=TrueRatio(1.5), flattening=f) for f in (0, "auto")
        )
        predictions = [model.fit(x, function(x) + noise).predict(x_test) for model in models]
        return np.mean((np.array(predictions) - function(x_test)) ** 2, axis=1) + 1

    plain, chosen = compute_errors(lambda x: x[:, 0])
    assert chosen < 1.03 * plain
    plain, chosen = compute_errors(lambda x: x[:, 0] ** 2)
    assert chosen < 0.7 * plain


@pytest.mark.parametrize("decimals", [0, 8], ids=["discrete", "continuous"])
def test_flattening_is_the_same_for_counts_and_repeated_rows(decimals):
    x, counts = X.round(decimals), (np.arange(300) % 4).astype(np.uint8)
    model = CovariateShift(Ridge(), weigher=TrueRatio())
    for y in (Y, X[:, 1] + Y / 20):
        expected = sklearn.clone(model).fit(x.repeat(counts, axis=0), y.repeat(counts))
        assert model.fit(x, y, counts).flattening_ == expected.flattening_
        np.testing.assert_allclose(model.predict(x), expected.predict(x), atol=1e-9)


def test_flattening_keeps_a_class_of_one_row_and_a_precomputed_kernel():
    rare = CovariateShift(LogisticRegression(), weigher=TrueRatio()).fit(X, np.arange(300) == 7)
    assert rare.flattening_ == 0
    gram, y = X @ X.T, Y > 1

    class KernelRatio:
        def ratio(self, _):
            return TrueRatio().ratio(X)

    precomputed = CovariateShift(SVC(kernel="precomputed"), weigher=KernelRatio()).fit(gram, y)
    linear = CovariateShift(SVC(kernel="linear"), weigher=TrueRatio()).fit(X, y)
    assert precomputed.flattening_ == linear.flattening_ > 0


@pytest.mark.parametrize("name", ["covid_time", "flights_airport"])
def test_defaults_do_no_harm_on_real_pairs(real_data, name):
    directory = Path(os.environ["SHIFTLAB_DATA"], "pairs", name)
    target = json.loads((directory / "meta.json").read_text())["target"]
    train, test = (pd.read_csv(directory / f"{part}.csv.gz") for part in ("train", "test"))
    y, y_test = train.pop(target), test.pop(target)
    numeric = list(train.select_dtypes("number"))
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((StandardScaler(), numeric), remainder=encoder)
    pipeline = make_pipeline(columns, LogisticRegression(max_iter=500))
    plain_error = 1 - pipeline.fit(train, y).score(test, y_test)
    label_shift = LabelShift(pipeline).fit(train, y, X_test=test)
    assert label_shift.prior_[1] == pytest.approx(np.mean(y_test == pipeline.classes_[1]), abs=0.05)
    assert 1 - label_shift.score(test, y_test) <= 1.03 * plain_error
    if name == "covid_time":
        covariate_shift = CovariateShift(pipeline, weigher=KMM).fit(train, y, X_test=test)
        assert 1 - covariate_shift.score(test, y_test) <= 1.03 * plain_error
