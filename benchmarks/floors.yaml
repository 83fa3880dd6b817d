# Does every method learn from real images? A short run of each, against the untrained network.
#   repro run benchmarks/floors.yaml --plugin benchmarks/small_net.py && repro verify benchmarks/floors.yaml
name: floors
title: Every method beats its untrained floor

defaults:
  dataset: cifar10
  backbone: small_net
  fraction: 0.1
  epochs: 15
  batch_size: 128
  lr: 0.1
  transforms: acde
  crop_min_area: 0.2
  projector_hidden: 256
  projector_dim: 128
  predictor_hidden: 128
  eval_every: 0
  keep_weights: false

rules:
  - when: {method: moco}
    set: {queue_size: 1024}
  - when: {method: barlow_twins}
    set: {lr: 0.01}
  - when: {method: ccssl}
    set: {lr: 0.03, batch_size: 32, unlabelled_ratio: 2}

experiments:
  untrained:
    set: {method: simclr, epochs: 0}
  trained:
    grid:
      method: [simclr, moco, simsiam, barlow_twins, byol, supervised, supcon, ccssl]

tables:
  floor:
    from: [untrained]
    sql: SELECT backbone, accuracy FROM results
    keys: [backbone]
  trained:
    from: [trained]
    sql: SELECT method, accuracy FROM results
    keys: [method]

claims:
  all_learn:
    text: Every method is more accurate than the untrained network.
    sql: SELECT bool_and(trained.accuracy > floor.accuracy) AS holds FROM trained, floor
