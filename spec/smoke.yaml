# About a minute on two cores, with no network and no GPU.
#
# Random features already read most digits, so accuracy alone would not show that self-supervision works.
# Each claim is therefore about something that a network which learns nothing, or collapses, cannot do.
name: smoke
title: Does training work on this machine?

defaults:
  dataset: digits
  backbone: resnet18
  fraction: 0.4
  epochs: 6
  batch_size: 64
  transforms: ad        # crop and jitter; a mirrored digit is another symbol
  crop_min_area: 0.6
  knn_k: 20
  eval_every: 2
  workers: 2

rules:
  - when: {method: supervised}
    set: {lr: 0.02, epochs: 8}

experiments:
  untrained:
    set: {method: simclr, epochs: 0}
  contrastive:
    set: {method: simclr}
    grid:
      pipeline: [fast, reference]
  labelled:
    set: {method: supervised}

tables:
  size:
    title: Trained parameters
    from: [untrained]
    sql: SELECT method, backbone, parameters FROM results
    keys: [method, backbone]
    reference: smoke/size.csv   # ResNet-18's 11,176,512, and a 512-512-128 head
    tolerance:
      parameters: {abs: 0}
  floor:
    title: Before training
    from: [untrained]
    sql: SELECT backbone, accuracy, alignment, uniformity FROM results
    keys: [backbone]
  learning:
    title: After training
    from: [contrastive, labelled]
    sql: |
      SELECT method, pipeline, r.accuracy, alignment, uniformity,
             arg_min(loss, epoch) AS first_loss, arg_max(loss, epoch) AS last_loss
      FROM results r JOIN epochs USING (cell_id)
      GROUP BY ALL
    keys: [method, pipeline]
  cost:
    title: Training energy
    from: [contrastive, labelled]
    sql: SELECT method, pipeline, train_joules FROM results
    keys: [method, pipeline]

claims:
  labels_help:
    text: Training with labels gains at least 3 points of kNN accuracy on the untrained network.
    sql: |
      SELECT learning.accuracy >= floor.accuracy + 3 AS holds
      FROM learning, floor WHERE method = 'supervised'
  views_are_matched:
    text: In both pipelines, SimCLR's loss ends below 4. Guessing among the 127 other views scores 4.84.
    sql: SELECT bool_and(last_loss < 4) AS holds FROM learning WHERE method = 'simclr'
  features_do_not_collapse:
    text: In both pipelines, features end spread out (uniformity below -1) with views close (alignment below 0.5).
    sql: |
      SELECT bool_and(uniformity < -1 AND alignment < 0.5) AS holds
      FROM learning WHERE method = 'simclr'
  features_keep_the_digits:
    text: In both pipelines, SimCLR's features still read three digits in four.
    sql: SELECT bool_and(accuracy > 75) AS holds FROM learning WHERE method = 'simclr'

figures:
  cost:
    title: Training energy by method and pipeline
    table: cost
    kind: bar
    x: [method, pipeline]
    y: train_joules
    y_label: Joules
