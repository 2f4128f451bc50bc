title: "Figure 9.1: the integrated classifier on land mines, and on two stand-ins for its text data"
notes: >
  Land mines: all 812 ordered pairs of fields, of which 4 tune and 808 are reported, with a Gaussian
  kernel of variance 0.3. The gain is the increase of AUC. Spam is
  task B of the ECML 2006 challenge: 100 training emails and 15 inboxes, tuned on that task's tuning
  files. Text is baseball against hockey posts of 20 Newsgroups, split by date and tuned on the two
  hardware groups. Both use a linear kernel on unit vectors, and the gain is the share by which
  1 − AUC falls. Each method's variances are tuned once for each panel, at 128 unlabelled rows; only
  the integrated models and two-stage LR have a selector. AUC is measured on all test rows. KMM has
  no ridge, a bound of 1000 and a slack of (√n − 1)/√n. KDE has one width for both samples, by
  Silverman's rule on the training rows.
stand_in: >
  The book's spam inboxes and its Cora papers are not available. The two panels of text use other
  data, and say nothing about the book's own.
stand_in_at: {panel: [spam stand-in, text stand-in]}

trial: ../experiments/integrated_classifier.py:trial
data: ../experiments/integrated_classifier.py:load
figure: ../experiments/integrated_classifier.py:figure
vectorize: false  # one trial's matrices fit in cache, and a batch of them does not
seed: 0
trials: 808
quick: {trials: 8, unlabelled: [32, 128], variances: [0.1, 10.0]}
fewer_trials:
  - {where: {panel: spam stand-in}, trials: 150}
  - {where: {panel: text stand-in}, trials: 20}

settings:
  variances: [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]
  tuning_size: 128
  tuning_pairs: 4

grid:
  panel: [spam stand-in, text stand-in, land mines]
  unlabelled: [32, 64, 128, 256, 400]

metrics:
  gain over i.i.d.: {best: highest}
  AUC: {best: highest}
  classifier variance: {best: none}
  selector variance: {best: none}

published:  # from the text; the unweighted classifier is the same at every size
  - setting: {panel: land mines, unlabelled: 32}
    method: i.i.d.
    metric: AUC
    mean: 0.64
    sd: 0.07
    trials: 808

claims:
  - text: On land mines, the integrated exponential model beats all methods but KMM, on average
    check: ../experiments/integrated_classifier.py:exponential_leads
  - text: KMM beats them too
    check: ../experiments/integrated_classifier.py:kmm_leads
  - text: From 64 test rows on, the integrated logistic model and two-stage LR beat no weighting there
    metric: AUC
    lower: i.i.d.
    than: [integrated log, two-stage LR]
    where: {panel: land mines, unlabelled: [64, 128, 256, 400]}
