title: "Figure 1.2: covariate shift under a misspecified model"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.covariate_shift`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at
  the test rows. The weights are the true ratio. The local linear model is continuous, with a knot
  at each integer from −1 to 2.

trial: ../experiments/kinds_of_shift.py:misspecified
figure: ../experiments/kinds_of_shift.py:misspecified_figure
seed: 0
trials: 100

settings:
  n_train: 100
  n_test: 100

claims:
  - text: A line that is focused on the test region beats the global line
    metric: excess error
    lower: weighted line
    than: [line]
  - text: A local linear model beats it too, without weights
    metric: excess error
    lower: local lines
    than: [line]
