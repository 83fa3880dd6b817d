# A small study to edit. As it stands it needs no download, and takes a few minutes on a CPU.
name: my_study
title: What do labels buy, and what does training cost?

defaults:
  dataset: digits       # cifar10 | eurosat | digits | {folder: PATH}
  backbone: resnet18
  epochs: 6
  batch_size: 64
  drop_last: false      # so that a folder too small to fill a batch still trains
  lr: 0.02
  transforms: ad        # a: crop, b: blur, c: greyscale, d: colour jitter, e: flip
  crop_min_area: 0.6
  knn_k: 20
  eval_every: 2

experiments:
  main:
    exclusive: true     # its energy feeds a table
    grid:
      method: [simclr, supervised]
      fraction: [0.2, 0.6]
      seed: [0, 1, 2]   # with one seed, any lead would pass

tables:
  summary:
    title: Accuracy and training energy
    keys: [method, backbone, fraction]
    columns:            # each is computed in every cell, and then averaged over the seeds
      accuracy: accuracy
      energy_wh: {value: train_joules / 3600, label: Energy (Wh)}

claims:
  labels_help:
    text: With the same data, training on labels is the more accurate.
    sql: |
      SELECT bool_and(best = 'supervised') AS holds
      FROM (SELECT arg_max(method, accuracy) AS best FROM summary GROUP BY backbone, fraction)

figures:                # `repro report` draws these, beside learning curves and the Pareto front
  by_share:
    title: Accuracy and training energy as the data grows
    table: summary
    x: fraction
    y: [accuracy, energy_wh]
    series: [method, backbone]
