title: "Figure 4.1: a drift prior under small and medium covariate shift"
notes: >
  The old inputs are N(1.5, 3²), and `mean` is that of the new ones: 3 for small drift and 4.5 for
  medium. The priors' normaliser is α/2π, where (4.14) and (4.15) print 1/2πα. The book gives neither
  the noise, nor the range of α, nor the size of the test set. It prints no values for this figure.

trial: ../experiments/drift_prior.py:trial
figure: ../experiments/drift_prior.py:figure
seed: 0
trials: 50

settings:
  n_old: 1000
  n_new: 10
  n_test: 10000
  noise: 0.3
  precision: [0.001, 100.0]
grid:
  mean: [3.0, 4.5]

claims:
  - text: Under small drift, the drift prior is better
    metric: normalised error
    lower: drift
    than: [weight decay]
    where: {mean: 3.0}
  - text: It is better in every trial
    check: ../experiments/drift_prior.py:drift_always_wins
  - text: Under medium drift, weight decay is better
    metric: normalised error
    lower: weight decay
    than: [drift]
    where: {mean: 4.5}
