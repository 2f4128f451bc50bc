title: "Figure 1.3: prior probability shift"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.prior_shift`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at the
  test rows. The lines are for a numeric target, from `target_shift`, and their weights are the
  known ratio of its densities. The other methods are for two classes. The estimated prior is the
  most likely one.

trial: ../experiments/kinds_of_shift.py:prior
figure: ../experiments/kinds_of_shift.py:prior_figure
seed: 0
trials: 100

settings:
  n_train: 300
  n_test: 300

claims:
  - text: A known prior corrects the prediction of a number
    metric: excess error
    lower: weighted line
    than: [line]
  - text: A known prior corrects the prediction of a class
    metric: excess error
    lower: known prior
    than: [logistic]
  - text: The test inputs reveal an unknown prior
    metric: excess error
    lower: estimated prior
    than: [logistic]
