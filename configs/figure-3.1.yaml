title: "Figure 3.1: the test regression function, from the training one and the selection index"
notes: >
  The contours are those of Theorem 3.3. The decision flips in two triangles, which cover a quarter
  of the square. The book prints no values for this figure.

trial: ../experiments/selection_index.py:flips
figure: ../experiments/selection_index.py:contours

settings:
  steps: 401

metrics:
  share of the square with a flipped decision: {scale: 100, best: none}

claims:
  - text: Selection moves the regression function toward the favoured class, unless the index is 0
    check: ../experiments/selection_index.py:unbiased_only_without_index
