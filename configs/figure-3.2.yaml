title: "Figure 3.2: covariate shift on a checkerboard"
stand_in: >
  The board and the probabilities of its squares are only in the book's Figure 3.2, which the text
  does not describe. This board is 2 × 2, with four fifths of the rows on the left in training and
  on the right in test.

trial: ../experiments/checkerboard.py:sample
figure: ../experiments/checkerboard.py:figure
seed: 0

settings:
  size: 1000
  train_shares: [[0.4, 0.4], [0.1, 0.1]]
  test_shares: [[0.1, 0.1], [0.4, 0.4]]

metrics:
  share in the left half: {scale: 100, best: none}
