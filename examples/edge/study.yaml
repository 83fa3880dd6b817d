name: edge
title: Four routes from 100 labels to a classifier
params: {label_watts: 10, label_seconds: 5}   # what one label costs: five seconds at a small laptop
defaults:
  dataset: {folder: labelled, unlabelled: unlabelled}
  eval_every: 0
  knn_k: 5                                    # a class has only ten images to vote with
experiments:
  scratch:
    exclusive: true
    set: {method: supervised, backbone: resnet18, epochs: 100, transforms: ae, crop_min_area: 0.5, batch_size: 50}
    grid: &seeds {seed: [0, 1, 2]}
    evaluations:
      head: {kind: classifier}
  self_supervised:
    exclusive: true
    set: {method: simclr, backbone: resnet18, epochs: 10, batch_size: 128, transforms: ade, crop_min_area: 0.3}
    grid: *seeds
    evaluations:
      probe: {kind: linear}
  pretrained:
    exclusive: true
    set: {backbone: timm/resnet18.a1_in1k, pretrained: true, epochs: 0, image_size: 64}
    grid: *seeds
    evaluations:
      probe: {kind: linear}                   # the network stays frozen
      tuned: {kind: finetune, epochs: 20}
tables:
  routes:
    keys: [backbone, evaluation]
    sql: |
      SELECT backbone, evaluation,
             avg(value) FILTER (split = 'validation') AS validation,
             avg(value) FILTER (split = 'test') AS test
      FROM results JOIN metrics USING (cell_id)
      WHERE metric = 'accuracy' AND evaluation <> 'final'
      GROUP BY ALL ORDER BY validation DESC
