# About a minute on two cores, with no network and no GPU.
#
# There are 575 images of digits, and only one of each digit has a label. SimCLR trains on the images
# alone, and each test image then takes the label of the nearest of those ten. Self-supervision helps
# because labels are scarce: with all 575, even an untrained network reads nine digits in ten.
#
# Each claim is about something that a network which learns nothing, or collapses, cannot do.
name: smoke
title: Does self-supervision help when only ten images have labels?

defaults:
  dataset: digits
  backbone: resnet18
  method: simclr
  fraction: 0.4
  labels_per_class: 1
  knn_k: 1
  epochs: 6
  batch_size: 64
  transforms: ad        # crop and jitter; a mirrored digit is another symbol
  crop_min_area: 0.6
  eval_every: 1
  workers: 2

experiments:
  untrained:
    set: {epochs: 0}
    grid: &seeds {seed: [0, 1, 2, 3]}   # with three, rounding on another CPU can leave the gain inconclusive
  contrastive:
    grid: *seeds
  labelled:
    set: {method: supervised, batch_size: 10, lr: 0.01, epochs: 15, eval_every: 5}
    grid: {seed: [0, 1, 2]}
  plain:                # PIL and loader workers, as most training scripts have them
    set: {pipeline: reference, epochs: 3}

tables:
  size:
    from: [untrained]
    hidden: true
    keys: [method, backbone]
    reference: smoke/size.csv   # ResNet-18's 11,176,512, and a 512-512-128 head
    columns: {parameters: parameters}
    tolerance:
      parameters: {abs: 0}
  learning:
    hidden: true
    from: [contrastive, labelled, plain]
    keys: [method, pipeline]
    columns:
      late_loss: SELECT avg(loss) FROM epochs WHERE epoch > cell.epochs * 2 / 3
      alignment: alignment
      uniformity: uniformity
  cost:
    title: SimCLR on all 575 images, and supervised training on the ten with labels
    from: [contrastive, labelled]
    keys: [method]
    labels: {simclr: SimCLR, supervised: Supervised}
    columns:
      accuracy: {label: Accuracy (%), decimals: 1}
      train_joules: {label: Training energy, unit: J, decimals: 0}
  gain:
    title: Accuracy (%) with ten labels, before and after SimCLR
    from: [untrained, contrastive]
    # A seed decides the first weights and the ten labels, so each network is compared with itself.
    sql: |
      SELECT backbone, avg(accuracy) FILTER (epochs = 0) AS before, avg(accuracy) FILTER (epochs > 0) AS after,
             after - before AS gain
      FROM results GROUP BY backbone
    keys: [backbone]
    labels: {resnet18: ResNet-18}
    columns:
      before: {decimals: 1}
      after: {decimals: 1}
      gain: {decimals: 1}

claims:
  self_supervision_helps:
    text: SimCLR, which sees no label, gains at least 3 points of accuracy on the untrained network.
    sql: SELECT gain >= 3 AS holds FROM gain
  labels_are_learnt:
    text: Supervised training fits its ten labels, ending with a loss below 1.5. Guessing scores 2.30.
    where: {method: supervised}
    sql: SELECT bool_and(late_loss < 1.5) AS holds FROM learning
  views_are_matched:
    text: In both pipelines, SimCLR's loss ends below 4.5. Guessing among the 127 other views scores 4.84.
    where: {method: simclr}
    sql: SELECT bool_and(late_loss < 4.5) AS holds FROM learning
  features_do_not_collapse:
    text: SimCLR's features end spread out (uniformity below -1), with views close (alignment below 0.5).
    where: {method: simclr, pipeline: fast}
    sql: SELECT bool_and(uniformity < -1 AND alignment < 0.5) AS holds FROM learning

figures:
  cost:
    title: Training energy by method
    table: cost
    kind: bar
    x: method
    y: train_joules

next_steps:
  repro report smoke: draw these runs, in report.html
  repro audit pereira2025: check a paper's claims against its own tables
  repro verify --published: see which of the two papers' numbers have held so far
  repro init: start a study of your own
