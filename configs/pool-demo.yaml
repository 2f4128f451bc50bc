title: "Pool-based active learning on real regression data"
notes: >
  Not in the book. Each trial splits a table at random into a pool and test rows, labels `count` rows
  of the pool, and fits a linear model. The error is relative to that of a fit to the whole pool.

data: ../experiments/active_demos.py:load
trial: ../experiments/active_demos.py:real_pool
figure: ../experiments/active_demos.py:real_pool_figure
seed: 0
trials: 200
quick: {trials: 20}

settings:
  pool_size: 4000
grid:
  table: [cal_housing, cpu_small, kin8nm]
  count: [100, 400]

claims:
  - text: A query beats random sampling
    metric: relative error
    lower: query
    than: [random]
