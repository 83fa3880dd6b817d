# Does every method learn from real images? A short run of each, against the untrained network.
name: floors
title: Every method beats its untrained floor

defaults:
  dataset: cifar10
  backbone: resnet18
  fraction: 0.1
  epochs: 10
  batch_size: 128
  crop_min_area: 0.2
  blur_probability: 0
  eval_every: 0
  keep_weights: false

rules:
  - when: {method: moco}
    set: {queue_size: 1024}
  - when: {method: barlow_twins}
    set: {lr: 0.005, projector_hidden: 512, projector_dim: 256}
  - when: {method: simsiam}
    set: {projector_hidden: 512, projector_dim: 512, predictor_hidden: 128}
  - when: {method: [supervised, supcon]}
    set: {lr: 0.03}
  - when: {method: ccssl}
    set: {batch_size: 32, unlabelled_ratio: 2}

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
