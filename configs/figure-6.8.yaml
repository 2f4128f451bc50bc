title: "Figure 6.8: pool-based active learning"
notes: >
  `deviation` is δ. The book suggests a regression tree for A(x); act uses shiftlab's log-linear
  estimate. The design from the true A(x) is added. Bars are 95% intervals.

trial: ../experiments/active_likelihood.py:pooled
figure: ../experiments/active_likelihood.py:pooled_figure
seed: 0
trials: 1000
quick: {trials: 200}

settings:
  n: 100
  pool_size: 1000
  count: 50
grid:
  deviation: [0.0, 0.01, 0.02, 0.03, 0.04, 0.05]

claims:
  - text: When the model is wrong, act beats ols
    metric: loss
    lower: act
    than: [ols]
    where: {deviation: [0.01, 0.02, 0.03, 0.04, 0.05]}
  - text: It does so at least where the model is clearly wrong
    metric: loss
    lower: act
    than: [ols]
    where: {deviation: [0.04, 0.05]}
