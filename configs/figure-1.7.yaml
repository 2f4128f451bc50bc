title: "Figure 1.7: source component shift"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.source_shift`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at
  the test rows. The mixture is `sl.mixtures.proportions` with the training targets, and is told
  neither the sources nor their number. The weights by x are its estimate of p_test(x) / p_train(x).

trial: ../experiments/kinds_of_shift.py:source
figure: ../experiments/kinds_of_shift.py:source_figure
seed: 0
trials: 30
quick: {trials: 10}
vectorize: false

settings:
  n_train: 300
  n_test: 300

claims:
  - text: Modelling the sources corrects a change of P(y | x) that weights by x cannot
    metric: excess error
    lower: mixture
    than: [GP, GP weighted by x]
