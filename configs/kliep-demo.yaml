title: "KLIEP: choosing the kernel width by likelihood cross-validation"
notes: >
  The example of Sugiyama's lecture on covariate shift adaptation. Its slides give no settings, so
  these are the densities and sizes of the same author's §7.3.3. The lecture's score holds out test
  rows only; shiftlab's default holds out training rows too. The fresh log-likelihood is the mean of
  log w over a new test sample, and rewards a ratio that is huge where there are no training rows.

trial: ../experiments/kliep_widths.py:trial
figure: ../experiments/kliep_widths.py:figure
seed: 0
trials: 50
quick: {trials: 10}

settings:
  n_train: 200
  n_test: 1000
  widths: [0.02, 0.05, 0.1, 0.2, 0.5, 1.0]
  centers: 100
  folds: 5
  tolerance: 1e-3  # on the mean log-likelihood

metrics:
  fresh log-likelihood: {best: none}
  test rows held out: {best: highest}
  both samples held out: {best: highest}

claims:
  - text: Holding out test rows finds the width with the highest likelihood on fresh test rows
    check: ../experiments/kliep_widths.py:finds_the_likeliest
  - text: No fixed width gives significantly better weights than that choice
    check: ../experiments/kliep_widths.py:finds_good_weights
