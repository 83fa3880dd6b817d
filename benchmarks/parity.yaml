# Do the fast and reference pipelines learn the same thing? About 50 minutes on one CPU core with bfloat16.
#   repro run benchmarks/parity.yaml && repro verify benchmarks/parity.yaml
# A seed gives both the same subset, first weights and order, but different augmentation draws.
name: parity
defaults:
  dataset: cifar10
  method: simclr
  backbone: resnet18
  fraction: 0.1
  batch_size: 128
  epochs: 8
  eval_every: 0
  keep_weights: false
experiments:
  trained:
    grid:
      pipeline: [fast, reference]
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  untrained:  # shows how far training moved the accuracy
    set: {epochs: 0}
    grid:
      seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
tables:
  parity:
    title: kNN accuracy (%) and the last epoch's loss
    sql: |
      SELECT seed,
             avg(accuracy) FILTER (r.epochs = 0) AS untrained,
             avg(accuracy) FILTER (r.epochs > 0 AND pipeline = 'reference') AS reference,
             avg(accuracy) FILTER (r.epochs > 0 AND pipeline = 'fast') AS fast,
             avg(loss) FILTER (pipeline = 'reference') AS reference_loss,
             avg(loss) FILTER (pipeline = 'fast') AS fast_loss
      FROM results AS r
      LEFT JOIN (SELECT cell_id, arg_max(loss, epoch) AS loss FROM epochs GROUP BY cell_id) USING (cell_id)
      GROUP BY seed
    keys: [seed]
claims:
  same_accuracy:
    text: Averaged over ten seeds, the two pipelines' kNN accuracies differ by less than a point.
    sql: SELECT abs(avg(fast - reference)) < 1 AS holds FROM parity
  same_loss:  # a short run moves the loss far more than the accuracy; at chance it is ln 255 = 5.54
    text: Averaged over ten seeds, the two pipelines' losses in the last epoch differ by less than 0.05.
    sql: SELECT abs(avg(fast_loss - reference_loss)) < 0.05 AS holds FROM parity
