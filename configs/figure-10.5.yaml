title: "Figure 10.5: error on 12 pairs of MNIST digits, as test images lose pixels"
notes: >
  The images come from MNIST's test set, with pixels from 0 to 1. A trial is the mean over the 12
  pairs. K and C are chosen for each pair and each number of deletions, on holdout images that lose
  as many pixels; ties go to the smaller K and then the smaller C. The values tried are not given in
  the book. Nor does it say whether the random pixels are drawn from all 784 or from the inked ones,
  of which an image has about 150, so both readings are run. A fit whose optimum is w = 0 counts as
  guessing. The book prints no values for this figure.

trial: ../experiments/deleted_pixels.py:trial
data: ../experiments/deleted_pixels.py:load
figure: ../experiments/deleted_pixels.py:figure
vectorize: false  # so that all grid points share one trial's models
seed: 0
trials: 20
quick: {trials: 2}

settings:
  pairs: [[4, 9], [3, 5], [7, 9], [5, 8], [3, 8], [2, 8], [2, 3], [8, 9], [5, 6], [2, 7], [4, 7], [2, 6]]
  sizes: [100, 200, 300]  # training, holdout, test
  k: [0, 2, 5, 10, 15, 20, 25, 30, 40]
  c: [0.01, 0.1, 1.0]

grid:
  among: [all pixels, inked pixels]
  deleted: [0, 25, 50, 75, 100, 125, 150]

metrics:
  error: {scale: 100}
  chosen K: {best: none}

claims:
  - text: FDROP beats the SVM once pixels are deleted, among all pixels
    metric: error
    lower: FDROP
    than: [SVM]
    where: {among: all pixels, deleted: [25, 50, 75, 100, 125, 150]}
  - text: FDROP beats the SVM once pixels are deleted, among inked pixels
    metric: error
    lower: FDROP
    than: [SVM]
    where: {among: inked pixels, deleted: [25, 50, 75, 100, 125, 150]}
  - text: The best K grows with the deletions, among all pixels
    check: ../experiments/deleted_pixels.py:best_k_grows_among_all
  - text: The best K grows with the deletions, among inked pixels
    check: ../experiments/deleted_pixels.py:best_k_grows_among_inked
