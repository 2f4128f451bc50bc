title: "Figure 1.6: domain shift"
stand_in: The book's picture states no settings or values, so the data come from `sl.datasets.domain_shift`.
notes: >
  Excess error is the mean squared distance from the true E[y | x] at
  the test rows. A quintic learns from the training rows, and predicts the test rows after each
  alignment.

trial: ../experiments/kinds_of_shift.py:domain
figure: ../experiments/kinds_of_shift.py:domain_figure
seed: 0
trials: 100

settings:
  n_train: 300
  n_test: 300

claims:
  - text: Matching the distributions by a gamma correction restores the predictor
    metric: excess error
    lower: gamma
    than: [unaligned, affine]
