title: "Figure 1.1: simple covariate shift"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.covariate_shift`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at
  the test rows. The truth is a parabola, and the weights are the true ratio.

trial: ../experiments/kinds_of_shift.py:covariate
figure: ../experiments/kinds_of_shift.py:covariate_figure
seed: 0
trials: 100
vectorize: false  # in a batch, every Gaussian process would wait for the slowest

settings:
  n_train: 100
  n_test: 100

claims:
  - text: A model that contains the truth is better off without weights
    metric: excess error
    lower: parabola
    than: [weighted parabola]
  - text: So is a Gaussian process
    metric: excess error
    lower: GP
    than: [weighted GP]
