title: "Figure 10.4: the 50 pixels that the adversary deletes"
notes: >
  The images come from MNIST's test set, with pixels from 0 to 1, and are split as in Figure 10.5.
  The book trains at K = 50 and gives no C. On these pairs that K mostly leaves no classifier: the
  optimum is w = 0, so no pixel matters more than another. Models trained at K = 25 stand beside it,
  and also lose 50 pixels. The book judges resemblance by eye. Here an image is taken for the digit
  of its nearest neighbour by angle, among 500 images that the model has not seen, and the adversary
  is compared with deleting 50 inked pixels at random. The figure shows the first trial.

trial: ../experiments/deleted_pixels.py:trial_of_attack
data: ../experiments/deleted_pixels.py:load
figure: ../experiments/deleted_pixels.py:figure_of_attack
vectorize: false
seed: 0
trials: 20

settings:
  sizes: [100, 200, 300]  # training, holdout, test
  c: 0.1
  deleted: 50

grid:
  pair: [[5, 3], [8, 5], [7, 9]]
  k: [50, 25]

metrics:
  taken for the other digit: {scale: 100, best: highest}
  optimum is w = 0: {scale: 100, best: none}

claims:
  - text: Trained at K = 50, the adversary makes digits resemble the other class
    metric: taken for the other digit
    lower: random ink
    than: [adversary]
    where: {k: 50}
  - text: Trained at K = 25, it does
    metric: taken for the other digit
    lower: random ink
    than: [adversary]
    where: {k: 25}
