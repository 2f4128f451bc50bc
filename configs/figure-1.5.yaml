title: "Figure 1.5: imbalanced data"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.imbalance`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at the test rows. A logistic
  model learns from balanced rows, and the correction divides its output by the known bias. Balanced
  error gives each class the same total cost.

trial: ../experiments/kinds_of_shift.py:imbalance
figure: ../experiments/kinds_of_shift.py:imbalance_figure
seed: 0
trials: 100

settings:
  n_train: 200
  n_test: 1000

claims:
  - text: Dividing by the known bias gives the right probabilities
    metric: excess error
    lower: corrected
    than: [uncorrected]
  - text: Leaving it uncorrected suits costs that match the balancing
    metric: balanced error
    lower: uncorrected
    than: [corrected]
