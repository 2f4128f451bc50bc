title: "Figure 10.3: FDROP and the SVM, as the most informative feature goes missing"
notes: >
  The book speaks of x1 = 1, so the 20 features are read as uniform bits. Its bias, "the mean of w",
  would leave almost no positive labels; the bias here is 16.5, which centres the scores. The sample
  sizes, the folds and the values of C are not given. C is cross-validated on intact training rows.
  FDROP's optimum gives x1 no weight, so deleting it ties with deleting a 0. It counts as a worst
  deletion if it comes within 1% of the largest weight of being one. The book prints no
  values for this figure.

trial: ../experiments/deleted_feature.py:trial
figure: ../experiments/deleted_feature.py:figure
vectorize: false  # so that all grid points share one trial's models
seed: 0
trials: 20
quick: {trials: 5}

settings:
  rows: 500
  test_rows: 5000
  c: [0.01, 0.1, 1.0, 10.0]
  folds: 5

grid:
  p_delete: [0.0, 0.2, 0.4, 0.6, 0.8, 1.0]

metrics:
  error: {scale: 100}
  x1 is a worst deletion: {scale: 100, best: none}
  relative weight of x1: {scale: 100, best: none}

claims:
  - text: The SVM gets worse as deletion gets likelier, and FDROP stays roughly constant
    check: ../experiments/deleted_feature.py:only_the_svm_degrades
  - text: FDROP is the better one once x1 is always deleted
    metric: error
    lower: FDROP
    than: [SVM]
    where: {p_delete: 1.0}
  - text: Deleting x1 is the worst case for every training row with x1 = 1 and y = 1
    check: ../experiments/deleted_feature.py:first_feature_is_deleted
