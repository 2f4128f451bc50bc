title: "Figure 10.6: error against K, for the digits 4 and 7 with 50 deleted pixels"
notes: >
  The images, splits, fits and deletions are those of this pair in Figure 10.5, with its two readings
  of the deleted pixels. C is chosen for each K on the holdout images. A fit whose optimum is w = 0
  counts as guessing. The book prints no values for this figure.

trial: ../experiments/deleted_pixels.py:trial_by_k
data: ../experiments/deleted_pixels.py:load
figure: ../experiments/deleted_pixels.py:figure_by_k
vectorize: false  # so that both grid points share one trial's models
seed: 0
trials: 20
quick: {trials: 5}

settings:
  pair: [4, 7]
  sizes: [100, 200, 300]  # training, holdout, test
  k: [0, 2, 5, 10, 15, 20, 25, 30, 40]
  c: [0.01, 0.1, 1.0]
  deleted: 50

grid:
  among: [all pixels, inked pixels]

claims:
  - text: The error falls until K = 25, with deletions among all pixels
    check: ../experiments/deleted_pixels.py:best_k_is_25_among_all
  - text: The error falls until K = 25, with deletions among inked pixels
    check: ../experiments/deleted_pixels.py:best_k_is_25_among_inked
