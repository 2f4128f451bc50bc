title: "Figure 8.1: a line fitted to a cubic under covariate shift"
notes: >
  KMM has no ridge and a slack of (√n − 1)/√n. A line has no kernel width for it to share, so it
  takes the median distance, as §8.6.2 does for the microarrays. Min IC flattens the true ratio to
  minimise IC_w, with the noise's variance estimated. OLS on test is fitted to the rows that score
  it. Default KMM is shiftlab's, and is not in the book. The book prints no values for this figure.

trial: ../experiments/cubic_regression.py:trial
figure: ../experiments/cubic_regression.py:figure
seed: 0
trials: 100
quick: {trials: 20}

settings:
  n_train: 100
  n_test: 100
  bound: 1000.0
  flattening_steps: 51

claims:
  - text: KMM beats the unweighted line
    metric: test MSE
    lower: KMM
    than: [OLS on training]
  - text: KMM beats the two other weightings
    metric: test MSE
    lower: KMM
    than: [true ratio, min IC]
  - text: No weighting reaches the line that is fitted to the test rows
    metric: test MSE
    lower: OLS on test
    than: [true ratio, KMM, min IC]
