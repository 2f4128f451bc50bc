title: "Table 7.1: the test error after choosing the flattening by each criterion"
notes: >
  The error is G, with the noise's variance; the noise's deviation is ¼, where the text misprints ½.
  U is known, and IWCV has ten folds. The book gives no settings for KLIEP, so it has shiftlab's
  defaults: 100 centres, and five-fold validation among nine widths. `kliep: false` uses the true
  importance.

trial: ../experiments/sinc_selection.py:criteria
seed: 0
trials: 30000
quick: {trials: 300}

settings:
  n_test: 1000
  folds: 10
  tolerance: 1e-2  # on KLIEP's mean log-likelihood
  kliep: true
grid:
  n: [50, 100, 200]

metrics:
  error: {scale: 100}

claims:
  - {text: IWSIC is significantly better than IWAIC, metric: error, lower: IWSIC, than: [IWAIC]}
  - text: With few rows, IWSIC is significantly better than IWCV too
    metric: error
    lower: IWSIC
    than: [IWCV]
    where: {n: 50}

published:
  - {setting: {n: 50}, method: IWSIC, metric: error, mean: 12.01, sd: 10.86, trials: 30000}
  - {setting: {n: 50}, method: IWAIC, metric: error, mean: 13.5, sd: 13.54, trials: 30000}
  - {setting: {n: 50}, method: IWCV, metric: error, mean: 12.22, sd: 11.85, trials: 30000}
  - {setting: {n: 100}, method: IWSIC, metric: error, mean: 8.57, sd: 3.92, trials: 30000}
  - {setting: {n: 100}, method: IWAIC, metric: error, mean: 9.01, sd: 4.56, trials: 30000}
  - {setting: {n: 100}, method: IWCV, metric: error, mean: 8.63, sd: 4.01, trials: 30000}
  - {setting: {n: 200}, method: IWSIC, metric: error, mean: 7.34, sd: 1.85, trials: 30000}
  - {setting: {n: 200}, method: IWAIC, metric: error, mean: 7.54, sd: 2.16, trials: 30000}
  - {setting: {n: 200}, method: IWCV, metric: error, mean: 7.37, sd: 1.95, trials: 30000}
