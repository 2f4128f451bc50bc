"""The conventions of docs/reference.md, over every public name."""

import inspect
from collections import Counter

import pytest

import shiftlab as sl

MODULES = [name for name in sl.__all__ if inspect.ismodule(getattr(sl, name))]
PUBLIC = {
    f"{module}.{name}": getattr(getattr(sl, module), name)
    for module in MODULES
    for name in getattr(sl, module).__all__
}
METHODS = {
    name: inspect.signature(own).parameters
    for name, own in PUBLIC.items()
    if inspect.isfunction(own) and not name.startswith(("datasets.", "plots.", "runner."))
}


@pytest.mark.parametrize(
    "order",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("x", "y", "importance"),
        ("kernel", "rank"),
        ("tolerance", "max_steps", "weights", "train_weights", "test_weights", "check_overlap"),
    ],
)
def test_arguments_come_in_one_order(order):
    for name, arguments in METHODS.items():
        own = [argument for argument in arguments if argument in order]
        if name == "mixtures.proportions" and "y_train" in own:  # an optional keyword there
            continue
        assert own == sorted(own, key=order.index), name


def test_the_key_is_an_optional_last_keyword():
    for name, arguments in METHODS.items():
        if key := arguments.get("key"):
            assert (key.kind, key.default) == (key.KEYWORD_ONLY, None), name
            assert list(arguments)[-1] == "key", name


def test_every_keyword_is_named_and_spelled_one_way():
    others = {"seed", "rng", "tol", "max_iter", "sample_weight", "alpha", "lam", "sigma", "cv", "X"}
    for name, arguments in METHODS.items():
        assert not others & set(arguments), name
        assert all(own.kind is not own.VAR_KEYWORD for own in arguments.values()), name


def test_no_two_classes_share_a_name():
    names = Counter(own.__name__ for own in set(filter(inspect.isclass, PUBLIC.values())))
    assert [name for name, count in names.items() if count > 1] == []
