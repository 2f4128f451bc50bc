title: "Table 3.1: a linear and a Gaussian SVM on a shifted checkerboard"
stand_in: >
  The board and the probabilities of its squares are only in the book's Figure 3.2, which the text
  does not describe. This board is 2 × 2, with four fifths of the rows on the left in training and
  on the right in test.
notes: >
  On its own board the book prints 28.8 ± 8.1 and 72.4 ± 17.0 for the linear SVM, and 5.3 ± 2.6 and
  7.9 ± 4.5 for the Gaussian one. It gives no C or width: these are the C = 10 of §3.7, and the
  median distance. Both errors are taken on fresh rows.

trial: ../experiments/checkerboard.py:trial
seed: 0
trials: 20

settings:
  n_train: 200
  n_test: 2000
  train_shares: [[0.4, 0.4], [0.1, 0.1]]
  test_shares: [[0.1, 0.1], [0.4, 0.4]]
  c: 10.0

metrics:
  error on training distribution: {scale: 100}
  error on test distribution: {scale: 100}

claims:
  - text: The linear SVM is worse than chance on the test distribution
    check: ../experiments/checkerboard.py:linear_is_worse_than_chance
  - text: The Gaussian SVM's error rises with the shift, but stays better than chance
    check: ../experiments/checkerboard.py:gaussian_suffers_but_learns
  - text: The Gaussian SVM beats the linear one on the test distribution
    metric: error on test distribution
    lower: Gaussian SVM
    than: [linear SVM]
