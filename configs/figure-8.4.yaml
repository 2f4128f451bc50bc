title: "Figure 8.4: SVM test error on breast cancer data, with bias on the label"
notes: >
  A benign training row is kept with chance 0.1, and a malignant one with chance 0.9.
  All 699 rows are used, with the 16 missing scores at their column's median, and the features are
  standardised first. Importance sampling weighs a row by 1 / P(selected), unscaled. KMM has the
  book's settings: no ridge, a slack of (√n − 1)/√n for n selected rows, and the learner's width.
  Default KMM is shiftlab's, and is not in the book. The book prints no values for this figure.

trial: ../experiments/breast_cancer.py:test_error
data: ../experiments/breast_cancer.py:load
figure: ../experiments/breast_cancer.py:error_figure
seed: 0
trials: 15
quick: {trials: 3}

settings:
  scheme: label
  pool: 350  # the most rows that train_size may ask for
  width: 2.23606797749979  # √5
  bound: 1000.0

grid:
  c: [0.01, 0.1, 1.0, 10.0, 100.0]
  train_size: [70, 140, 210, 280, 350]  # 10% to 50% of the rows

claims:
  - text: Both weightings gain most at a C below 1
    check: ../experiments/breast_cancer_claims.py:small_c_gains_most
  - text: There they come very close to the error at the best C, read as closing 90% of the gap
    check: ../experiments/breast_cancer_claims.py:close_to_the_best_c
  - text: At C = 1 and 10, KMM has no consistent effect
    check: ../experiments/breast_cancer_claims.py:no_consistent_effect
  - text: At C = 100, KMM gains a little
    check: ../experiments/breast_cancer_claims.py:large_c_gains
  - text: At a small C, more rows bring the unweighted SVM closer to the weighted ones
    check: ../experiments/breast_cancer_claims.py:rows_narrow_the_gain
