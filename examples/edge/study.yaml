name: edge
title: Six routes from 300 labels to a classifier
params: {label_watts: 10, label_seconds: 5}   # what one label costs: five seconds at a small laptop
defaults:
  dataset: {folder: labelled, unlabelled: unlabelled}
  eval_every: 0
  geometry: false                             # nothing here reads it
  knn_k: 5                                    # a class has only twenty images to vote with
evaluations:
  probe: {kind: linear, transforms: efg}      # a picture from above may be flipped and turned any way
experiments:
  scratch:
    exclusive: true
    set: {method: supervised, backbone: resnet18, epochs: 50, transforms: aefg, crop_min_area: 0.5, batch_size: 50}
    grid: &seeds {seed: [0, 1, 2]}
  self_supervised:
    exclusive: true
    set: {method: simclr, backbone: resnet18, epochs: 5, batch_size: 128, transforms: adefg, crop_min_area: 0.3}
    grid: *seeds
  resnet:
    exclusive: true
    set: {backbone: timm/resnet18.a1_in1k, pretrained: true, epochs: 0, image_size: 64}
    grid: *seeds
    evaluations:
      tuned: {kind: finetune, transforms: aefg}
  mobilenet:                                  # with all the labels, a frozen network is the same for any seed
    exclusive: true
    set: {backbone: timm/mobilenetv3_large_100.ra_in1k, pretrained: true, epochs: 0, image_size: 96}
  dino:
    exclusive: true
    set: {backbone: timm/vit_small_patch14_dinov2.lvd142m, pretrained: true, epochs: 0, image_size: 98}
tables:
  trained_here:
    from: [scratch, self_supervised]
    keys: [method, evaluation]
    columns: &scores {validation: validation_accuracy, test: accuracy}
  pretrained:
    from: [resnet, mobilenet, dino]
    keys: [backbone, evaluation]
    columns: *scores
