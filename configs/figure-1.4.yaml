title: "Figure 1.4: sample selection bias"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.selection_bias`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at
  the test rows. The weights are the inverse of the true chance of selection, and `on_y` is the
  strength of its dependence on y. The picture has `on_y` = 1.

trial: ../experiments/kinds_of_shift.py:selection
figure: ../experiments/kinds_of_shift.py:selection_figure
seed: 0
trials: 100

settings:
  n_train: 300
  n_test: 300
grid:
  on_y: [0.0, 1.0]
metrics:
  bias: {best: none}

claims:
  - text: Selection biases the regression only if it depends on y
    check: ../experiments/kinds_of_shift.py:unbiased_without_y
  - text: Knowing the selection corrects that bias
    metric: excess error
    lower: weighted line
    than: [line]
    where: {on_y: 1.0}
