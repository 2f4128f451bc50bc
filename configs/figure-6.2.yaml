title: "Figure 6.2: ordinary and weighted least squares under covariate shift"
notes: >
  The panels show the first trial. The book shows one draw; the means over many are added.

trial: ../experiments/weighted_likelihood.py:lines
figure: ../experiments/weighted_likelihood.py:lines_figure
seed: 0
trials: 1000

settings:
  n: 100

metrics:
  slope: {best: none}

claims:
  - {text: WLS predicts the test rows better than OLS, metric: test MSE, lower: WLS, than: [OLS]}
  - text: WLS on the training rows gives nearly the line of OLS on test rows
    check: ../experiments/weighted_likelihood.py:wls_resembles_future
