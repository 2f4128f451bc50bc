title: "Table 10.1: spam filtering on the ECML 2006 Discovery Challenge"
notes: >
  This trains on the 4,000 emails of ecml2006/task_a_labeled_train.tf, which it downloads if no data
  folder has it, tests on task A's three inboxes, and tunes on task A's tuning files. If the download
  fails, a stand-in runs, and is not compared with the printed numbers. Emails are binary word
  vectors of length 1, and there is no
  intercept. Accuracy and AUC are means over the inboxes. The book gives neither the values of K and
  C that it tried nor its criterion; here the highest AUC on the tuning inboxes wins. Nothing is
  random, so there is one trial.

trial: ../experiments/spam_deletion.py:trial
data: ../experiments/spam_deletion.py:load
vectorize: false
seed: 0

settings:
  k: [0, 1, 2, 4, 8, 14, 20, 32]
  c: [0.3, 1.25, 5.0]

metrics:
  accuracy: {scale: 100, best: highest}
  AUC: {scale: 100, best: highest}
  K: {best: none}
  C: {best: none}

published:
  - {method: SVM, metric: accuracy, mean: 77.20}
  - {method: SVM, metric: AUC, mean: 90.02}
  - {method: SVM, metric: K, mean: 0.0}
  - {method: SVM, metric: C, mean: 1.25}
  - {method: FDROP, metric: accuracy, mean: 86.63}
  - {method: FDROP, metric: AUC, mean: 94.03}
  - {method: FDROP, metric: K, mean: 14.0}
  - {method: FDROP, metric: C, mean: 1.25}

claims:
  - {text: FDROP has the higher accuracy, metric: accuracy, lower: SVM, than: [FDROP]}
  - {text: FDROP has the higher AUC, metric: AUC, lower: SVM, than: [FDROP]}
