title: "Figure 6.6: the optimal input density, beside the D-optimal design"
notes: >
  `deviation` is δ. The left panel is the book's. The right one tests its remark about the D-optimal
  design, with a size that the book does not give.

trial: ../experiments/active_likelihood.py:densities
figure: ../experiments/active_likelihood.py:densities_figure
seed: 0
trials: 2000

settings:
  n: 100
grid:
  deviation: [0.0, 1.0]

claims:
  - text: The optimal density beats the test density
    metric: error
    lower: optimal
    than: [uniform]
  - text: The D-optimal design does badly when the model is wrong
    metric: error
    lower: optimal
    than: [D-optimal]
    where: {deviation: 1.0}
