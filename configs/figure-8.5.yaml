title: "Figure 8.5: cross-validating the kernel width on breast cancer data"
notes: >
  A training row is kept with chance exp(−|x − mean|² / 20). The weights come from all selected
  rows, and the 9:1 split is read as ten folds.
  All 699 rows are used, with the 16 missing scores at their column's median, and the features are
  standardised first. Importance sampling weighs a row by 1 / P(selected), unscaled. KMM has the
  book's settings: no ridge, a slack of (√n − 1)/√n for n selected rows, and the learner's width.
  Default KMM is shiftlab's, and is not in the book. The book prints no values for this figure.

trial: ../experiments/breast_cancer.py:validation_error
data: ../experiments/breast_cancer.py:load
figure: ../experiments/breast_cancer.py:validation_figure
seed: 0
trials: 15

settings:
  train_size: 70
  c: 10.0
  bound: 1000.0
  folds: 10

grid:
  width: [0.1, 1.0, 10.0, 100.0, 1000.0]

metrics:
  CV error: {best: none}  # these estimate an error, so the lowest is not the best

claims:
  - text: Every score is lowest at a width of 10
    check: ../experiments/breast_cancer_claims.py:ten_is_best
  - text: Under KMM, a width of 1 scores about the same as one of 10
    check: ../experiments/breast_cancer_claims.py:one_is_as_good
