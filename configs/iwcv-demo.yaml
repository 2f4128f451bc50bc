title: "Cross-validation under covariate shift, with and without importance weights"
notes: >
  The example of Sugiyama's lecture on covariate shift adaptation. Its slides give no settings, so
  these are those of the same author's §7.3.3, with the true importance. Both kinds of validation
  score the same weighted fits.

trial: ../experiments/sinc_selection.py:validation
figure: ../experiments/sinc_selection.py:validation_figure
seed: 0
trials: 1000

settings:
  n: 200
  folds: 10

claims:
  - text: IWCV estimates the test error better than CV
    check: ../experiments/sinc_selection.py:less_biased
  - {text: IWCV chooses better models than CV, metric: error, lower: IWCV, than: [CV]}
