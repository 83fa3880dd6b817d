# Famá et al., "Contrastive Self-Supervised Learning at the Edge: An Energy Perspective", arXiv:2510.08374.
#
# Each setting is marked with where it comes from:
#   stated    the paper says so
#   upstream  from huang-research-group/contrastive2021 (852e5e0) and the lightly 1.0.8 that it pins,
#             whose methods, transformations and parameter counts all match the paper's
#   inferred  neither says; `inferred` below gives the reason
name: fama2025
title: "Famá et al. 2025: contrastive self-supervised learning at the edge"
citation: "Famá et al., “Contrastive Self-Supervised Learning at the Edge: An Energy Perspective”, 2025, arXiv:2510.08374."
requires: gpu

params:
  cpu_watts: 67.5                     # stated: a constant, half of the CPU's rating
  ram_watts: 47                       # stated: a constant

defaults:
  dataset: cifar10                    # stated
  image_size: 32                      # upstream
  epochs: 800                         # stated
  batch_size: 512                     # stated
  drop_last: true                     # upstream
  seed: 0                             # inferred: the paper gives neither seeds nor a number of runs
  pipeline: fast                      # inferred: the same mathematics; energy is metered in `reference`
  precision: auto                     # upstream is fp32, as `reference` is; `fast` uses bf16 where native
  workers: 8                          # upstream
  cudnn_benchmark: false              # upstream runs in deterministic mode
  pin_memory: false                   # inferred: PyTorch's default
  momentum: 0.9                       # upstream
  nesterov: false                     # upstream
  weight_decay: 5.0e-4                # upstream
  decay_bias_and_norm: true           # upstream
  schedule: cosine                    # upstream
  warmup_epochs: 0                    # upstream
  transforms: abcde                   # stated
  crop_min_area: 0.08                 # upstream
  jitter_probability: 0.8             # upstream
  jitter_strength: 0.4                # upstream
  jitter_hue: 0.1                     # upstream
  grey_probability: 0.2               # upstream
  blur_probability: 0.5               # upstream
  blur_radius: [1.0, 1.0]             # upstream: at 32 pixels its radius always truncates to 1
  pixel_mean: [0.485, 0.456, 0.406]   # upstream
  pixel_std: [0.229, 0.224, 0.225]    # upstream
  knn_k: 200                          # upstream
  knn_temperature: 0.1                # upstream
  knn_bank: full                      # inferred from the fixed cost of an epoch in Table I
  eval_every: 100                     # inferred: only the last epoch is judged, and the full bank is costly
  meter_warmup_epochs: 5              # stated

rules:
  - when: {method: simclr}
    set:
      lr: 0.06                        # upstream
      temperature: 0.5                # upstream
      base_temperature: null          # upstream: the loss is not rescaled
      joint_views: false              # upstream
      projector_hidden: 512           # upstream
      projector_dim: 128              # stated
      geometry_layer: backbone        # inferred: the paper speaks of the feature extractor
  - when: {method: moco}
    set:
      lr: 0.08                        # upstream
      temperature: 0.1                # upstream
      queue_size: 4096                # upstream
      encoder_momentum: 0.99          # upstream
      update_per_view: true           # upstream
      norm_groups: 1                  # inferred: torchvision's networks have no split batch norm
      projector_hidden: 512           # upstream
      projector_dim: 128              # stated
  - when: {method: moco, backbone: resnet18_lightly}
    set:
      norm_groups: 8                  # upstream
  - when: {method: simsiam}
    set:
      lr: 0.05                        # upstream
      projector_hidden: 2048          # upstream
      projector_dim: 2048             # stated
      predictor_hidden: 512           # stated
  - when: {method: barlow_twins}
    set:
      lr: 0.11                        # upstream
      off_diagonal_weight: 0.005      # upstream
      projector_hidden: 2048          # upstream
      projector_dim: 2048             # stated
      predictor_hidden: 512           # upstream
      unused_predictor: true          # upstream, and Table I's counts include it
      host_mask: true                 # upstream; only the reference pipeline builds it

inferred:
  - setting: Optimiser, learning rates, temperatures, heads, augmentation strengths and kNN settings
    value: Those of huang-research-group/contrastive2021
    reason: The paper cites that benchmark, and its heads give every parameter count in Table I.
  - setting: kNN bank
    value: All 50,000 training images
    reason: Table I's energy has a fixed cost an epoch, whatever the share of the data. The choice was made with a half-length trial run in view.
    otherwise:
      The training subset: {accuracy: subset_bank}
  - setting: Epoch that is judged
    value: The last
    reason: The paper calls its accuracy final, though the benchmark reports the best epoch.
  - setting: An epoch's energy in Table I
    value: Training and kNN evaluation
    reason: Training alone would grow 5.1 times from 20% of the data to all of it, and Table I has 2.6 to 4.0.
  - setting: An epoch's energy in Fig. 2
    value: Training alone
    reason: Counting network passes, a fifth of the data costs 0.20 of all of it for training alone and 0.33 with a kNN pass. The paper claims 0.17.
  - setting: Versions of the light backbones
    value: SqueezeNet 1.0 and MobileNetV3-Large, with a 1×1 convolution where the width is not 512
    reason: They were chosen because Table I's parameter counts fit them, and none of the other versions tried. So those counts are no blind test.
  - setting: Stem of Table I's ResNet-18
    value: The ImageNet stem
    reason: Its 79.36% is ten points under the benchmark's figure for a 3×3 stem.
  - setting: Barlow Twins' predictor
    value: Built, with its output unused
    reason: The benchmark builds one, and the parameter counts include it.
  - setting: Barlow Twins' loss mask
    value: Built on the host at every step
    reason: The benchmark does so, which may explain much of the method's extra energy.
  - setting: MoCo's split batch norm
    value: Only on lightly's ResNet-18
    reason: torchvision's models have none.
  - setting: Geometry's layer
    value: The backbone's output
    reason: The paper speaks of the feature extractor, and names no layer.
    otherwise:
      The projector's output: {alignment: projector, vci: projector}
  - setting: Vectors of alignment
    value: Unit vectors of the training subset
    reason: The paper gives no normalisation.
  - setting: Images of VCI
    value: The test set
    reason: The paper names no split.
    otherwise:
      Augmented views of the subset: {vci: views}
  - setting: Seeds
    value: One
    reason: The paper gives no number of runs.
  - setting: Accuracy losses in section IV-B
    value: Points
    reason: The paper does not say whether they are relative.

experiments:
  untrained:                          # Table I's parameter counts, and each backbone's accuracy floor
    set: {epochs: 0, fraction: 0.2, eval_every: 0, keep_weights: false}
    grid:
      method: &three_methods [simclr, moco, barlow_twins]
      # Stated: torchvision's models. Inferred from the counts: squeezenet1_0 and mobilenet_v3_large.
      backbone: &backbones [resnet18, squeezenet, efficientnet_b0, efficientnet_b1, efficientnet_b2, mobilenet]
  accuracy:                           # Table I
    grid: &table1_grid
      method: *three_methods
      backbone: *backbones
      fraction: [0.2, 1.0]            # stated
    evaluations: &other_bank
      subset_bank: {kind: knn, bank: subset}
  energy:                             # Table I and Fig. 3
    exclusive: true
    set: &metered
      pipeline: reference             # upstream
      epochs: 20                      # stated
      eval_every: 1                   # upstream, and inferred to lie inside the paper's measurement
      keep_weights: false
    grid: *table1_grid
  representations:                    # Table II: SimCLR's cells of `accuracy`, not new ones
    set: {method: simclr}
    grid: {backbone: *backbones, fraction: [1.0, 0.2]}
    evaluations:                      # the choices that the paper leaves open, taken the other way
      <<: *other_bank
      projector: {kind: geometry, layer: projector, images: test}
      views: {kind: geometry, layer: backbone, images: views}
  data_accuracy:                      # Fig. 2
    grid: &figure2_grid
      backbone: resnet18_lightly      # stated for experiments on ResNet-18 alone
      method: &four_methods [simclr, moco, simsiam, barlow_twins]
      fraction: [0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0]   # stated
    evaluations: *other_bank
  data_energy:
    exclusive: true
    set: *metered
    grid: *figure2_grid
  transforms_accuracy:                # Fig. 4
    grid: &figure4_grid
      backbone: resnet18_lightly      # stated for experiments on ResNet-18 alone
      method: *four_methods
      transforms: [a, ab, abc, abcd, abcde]   # upstream
      fraction: [0.2, 0.4]            # stated
    evaluations: *other_bank
  transforms_energy:
    exclusive: true
    set: *metered
    grid: *figure4_grid
  mask:                               # How much of Barlow Twins' energy is a mask built on the host?
    optional: true
    exclusive: true
    set: *metered
    grid:
      backbone: resnet18
      method: [simclr, barlow_twins]
      fraction: [0.2, 1.0]
      host_mask: [true, false]
  moco_seeds:                         # Is MoCo's miss on SqueezeNet the luck of one seed?
    optional: true
    set: {method: moco, backbone: squeezenet, fraction: 0.2}
    grid: {seed: [0, 1, 2]}
    evaluations: *other_bank
  second_reading:                     # A published run with the subset as bank and the projector's geometry
    optional: true                    # chosen with SqueezeNet's misses in view, so it decides no verdict
    set: {method: simclr, backbone: squeezenet, fraction: 0.2, knn_bank: subset, geometry_layer: projector}

tables:
  # The paper's accounting, in kJ a steady epoch: the GPU's joules, and constant watts for CPU and RAM.
  # An epoch is its training and its kNN evaluation, and `training` is the first alone.
  epoch_energy:
    title: Energy of a steady epoch, in every metered cell
    hidden: true
    from: [energy, data_energy, transforms_energy]
    keys: [method, backbone, fraction, transforms, host_mask]
    labels: &labels
      simclr: SimCLR
      moco: MoCo
      simsiam: SimSiam
      barlow_twins: Barlow Twins
      resnet18: ResNet-18
      resnet18_lightly: ResNet-18 (lightly)
      squeezenet: SqueezeNet
      efficientnet_b0: EfficientNet B0
      efficientnet_b1: EfficientNet B1
      efficientnet_b2: EfficientNet B2
      mobilenet: MobileNet
    columns: &epoch_columns
      gpu: &gpu
        value: (epoch_gpu_joules + epoch_eval_gpu_joules) / 1000
        <<: &kj {unit: kJ, decimals: 2}
        label: GPU
        component: gpu
      cpu: &cpu
        value: cpu_watts * (epoch_seconds + epoch_eval_seconds) / 1000
        <<: *kj
        label: CPU
        assumes: the paper's constant power for the CPU
      ram: &ram
        value: ram_watts * (epoch_seconds + epoch_eval_seconds) / 1000
        <<: *kj
        label: RAM
        assumes: the paper's constant power for RAM
      energy:
        <<: &energy
          value: (epoch_gpu_joules + epoch_eval_gpu_joules + (cpu_watts + ram_watts) * (epoch_seconds + epoch_eval_seconds)) / 1000
          <<: *kj
          assumes: &constants the paper's constant watts for CPU and RAM, added to the GPU's joules
        label: Energy an epoch
        spread: energy_std
      energy_std: &energy_std           # over a cell's steady epochs
        value: |
          SELECT stddev_samp(spent) / 1000 FROM (
            SELECT sum(CASE component WHEN 'gpu' THEN joules WHEN 'cpu' THEN (cpu_watts + ram_watts) * seconds END) AS spent
            FROM energy, params WHERE phase IN ('train', 'eval') AND NOT warmup GROUP BY epoch)
        assumes: *constants
      training: &training
        value: (epoch_gpu_joules + (cpu_watts + ram_watts) * epoch_seconds) / 1000
        <<: *kj
        label: Training alone
        assumes: *constants
      meters: &meters {<<: *kj, value: (epoch_joules + epoch_eval_joules) / 1000, label: All meters}
      seconds: {value: epoch_seconds + epoch_eval_seconds, label: Time, unit: s, decimals: 1, component: clock}

  table1:
    title: Table I. Parameters, kNN accuracy and energy an epoch (printed with no unit)
    from: [accuracy]
    keys: [method, backbone, fraction]
    across: [fraction]
    labels: *labels
    reference: fama2025/table1.csv
    columns:
      # Printed once for each method and backbone, so checked once, on the untrained network.
      parameters_m: {value: parameters / 1e6, from: [untrained], keys: [method, backbone], label: Params (M), decimals: 2}
      accuracy:
        label: Accuracy (%)
        decimals: 2
        if_missed: &bank_or_seed >-
          The paper does not say which images form the kNN bank, and this study judges all training images. The
          subset as bank has cost SimCLR at 20% from 1.4 to 2.5 points, so it may explain a small excess, but not
          one of many points. The paper also gives no number of runs, so its value may be one seed's.
      energy:
        <<: *energy
        from: [energy]
        label: Energy
        spread: energy_std
        if_missed: >-
          The paper names neither its GPU nor its unit. Ratios between networks change with the GPU, and with
          how well the CPU keeps it fed.
      energy_std: {<<: *energy_std, from: [energy]}
      meters: {<<: *meters, from: [energy]}
    tolerance:
      parameters_m: {digits: true}
      accuracy: {abs: 2.0}
      energy: {ratio_to: {method: simclr, backbone: resnet18, fraction: 1.0}, rel: 0.2, rank: 0.8}
      energy_std: {ignore: true}

  table2:
    title: Table II. SimCLR's representations
    from: [representations]
    keys: [backbone, fraction]
    labels: *labels
    reference: fama2025/table2.csv
    columns:
      accuracy: {value: accuracy, label: Accuracy (%), decimals: 2, if_missed: *bank_or_seed}
      alignment:
        label: Alignment
        decimals: 4
        better: lower
        if_missed: >-
          The paper names no layer, and this study judges the backbone's output. The projector's output is within
          tolerance in a separate run of SqueezeNet at 20%, but that reading was chosen after a miss was seen.
      vci:
        label: VCI
        decimals: 4
        better: lower
        if_missed: >-
          The paper names neither the layer nor the images, and this study judges the backbone's output on the
          test images. Augmented views came within tolerance on ResNet-18 and SqueezeNet at 20%, but they were
          tried after a miss was seen, and outside the stored results.
      uniformity: {label: Uniformity, decimals: 3}
      divergence_mean: {label: Mean divergence, decimals: 3}
      divergence_max: {label: Max divergence, decimals: 3}
      intra_class_distance: {label: Intra-class, decimals: 3}
    tolerance:
      accuracy: {abs: 2.0}
      alignment: {abs: 0.05}
      vci: {abs: 0.05}

  floor:
    title: kNN accuracy of the untrained backbones
    from: [untrained]
    keys: [backbone]
    mean_over: [method]
    labels: *labels
    columns:
      accuracy: {label: Accuracy (%), decimals: 2}

  figure2:
    title: Behind Fig. 2. Accuracy and energy an epoch as the data shrinks
    from: [data_accuracy]
    keys: [method, fraction]
    across: [method]
    labels: *labels
    columns:
      accuracy: {label: Accuracy (%), decimals: 2}
      training: {<<: *training, from: [data_energy]}
      energy: {<<: *energy, from: [data_energy], label: With kNN}

  figure3:
    title: Behind Fig. 3. Energy an epoch by component
    from: [energy]
    keys: [method, backbone, fraction]
    across: [fraction]
    labels: *labels
    columns: {gpu: *gpu, cpu: *cpu, ram: *ram}

  figure4:
    title: Behind Fig. 4. Accuracy and energy an epoch by transformations
    from: [transforms_accuracy]
    keys: [method, transforms, fraction]
    across: [fraction]
    labels: *labels
    columns:
      accuracy: {label: Accuracy (%), decimals: 2}
      energy: {<<: *energy, from: [transforms_energy], label: Energy}

  mask:
    title: Barlow Twins with and without the mask built on the host
    from: [mask]
    keys: [method, backbone, fraction, transforms, host_mask]
    labels: *labels
    columns: *epoch_columns

# Each claim is one statement, in the plain reading that is kindest to the authors. It covers every case only
# along the settings for which the paper says so, and is otherwise judged on a sum or a mean. Where the paper
# is qualitative, the text gives the threshold that stands for its words.
claims:
  # Data and accuracy. Fig. 2's values are not printed, so these need a run.
  energy_is_linear_in_data:
    section: IV-B
    text: For all four methods, training energy is nearly linear in the data (a correlation of 0.99 or more).
    sql: |
      SELECT count(*) FILTER (r >= 0.99) AS value
      FROM (SELECT corr(training, fraction) AS r FROM figure2 GROUP BY method) WHERE NOT isnan(r)
    claimed: 4
  energy_left_at_a_fifth:
    section: IV-B
    text: A fifth of the data saves about 83% of the training energy, and so costs 0.17 of it (mean of the methods).
    where: {fraction: &fifth_and_all [0.2, 1.0]}
    sql: |
      SELECT avg(share) AS value
      FROM (SELECT arg_min(training, fraction) / arg_max(training, fraction) AS share FROM figure2 GROUP BY method)
    claimed: 0.17
    about: true
    tolerance: &energy_tolerance {rel: 0.2}
  simclr_and_moco_loss_at_a_fifth:
    section: IV-B
    text: With a fifth of the data, SimCLR and MoCo each lose about 21 points. The value is the loss further from 21.
    where: {method: [simclr, moco], fraction: *fifth_and_all}
    sql: |
      SELECT arg_max(lost, abs(lost - 21)) AS value
      FROM (SELECT arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS lost FROM figure2 GROUP BY method)
    claimed: 21
    about: true
    tolerance: &accuracy_tolerance {abs: 2.0}
    if_missed: &points_or_relative The paper gives the loss in per cent. This study reads that as points, but it may be relative.
  barlow_loss_at_a_fifth:
    section: IV-B
    text: With a fifth of the data, Barlow Twins loses 43.64 points.
    where: {method: barlow_twins, fraction: *fifth_and_all}
    sql: &points_lost SELECT arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS value FROM figure2
    claimed: 43.64
    tolerance: *accuracy_tolerance
    if_missed: *points_or_relative
  simsiam_loss_at_a_fifth:
    section: IV-B
    text: With a fifth of the data, SimSiam loses 51.32 points.
    where: {method: simsiam, fraction: *fifth_and_all}
    sql: *points_lost
    claimed: 51.32
    tolerance: *accuracy_tolerance
    if_missed: *points_or_relative
  barlow_falls_below_40:
    section: IV-B
    text: Barlow Twins falls away under 40% of the data, losing more from 40% to 20% than from 100% to 40%.
    where: {method: barlow_twins, fraction: [0.2, 0.4, 1.0]}
    sql: |
      SELECT score[2] - score[1] > score[3] - score[2] AS holds
      FROM (SELECT list(accuracy ORDER BY fraction) AS score FROM figure2)
  simsiam_falls_below_80:
    section: IV-B
    text: SimSiam falls away under 80% of the data, losing the most of any method from 80% to 60%.
    where: {fraction: [0.6, 0.8]}
    sql: |
      SELECT arg_max(method, lost) = 'simsiam' AS holds
      FROM (SELECT method, arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS lost
            FROM figure2 GROUP BY method)
  double_loss_without_negatives:
    section: IV-B
    text: From all the data to 2%, Barlow Twins and SimSiam lose almost twice what SimCLR and MoCo lose.
    where: {fraction: [0.02, 1.0]}
    sql: |
      SELECT avg(lost) FILTER (method IN ('barlow_twins', 'simsiam'))
           / avg(lost) FILTER (method IN ('simclr', 'moco')) AS value
      FROM (SELECT method, arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS lost
            FROM figure2 GROUP BY method)
    claimed: 2
    about: true
  negatives_win_on_little_data:
    section: V
    text: At each of the four shares up to 20%, both methods with negative pairs beat both without.
    where: {fraction: [0.02, 0.05, 0.1, 0.2]}
    sql: |
      SELECT count(*) FILTER (ahead) AS value
      FROM (SELECT min(accuracy) FILTER (method IN ('simclr', 'moco'))
                 > max(accuracy) FILTER (method IN ('barlow_twins', 'simsiam')) AS ahead
            FROM figure2 GROUP BY fraction)
    claimed: 4

  # The same statements set against Table I, whose ResNet-18 is torchvision's and not Fig. 2's.
  saving_in_table1:
    section: IV-B
    text: Fig. 2's saving of about 83% at a fifth of the data, tried on Table I's smaller ResNet-18.
    observation: true
    sql: |
      SELECT avg(saved) FILTER (backbone = 'resnet18') AS value,
             format('{:.0f}% to {:.0f}% over all backbones', min(saved), max(saved)) AS detail
      FROM (SELECT backbone, 100 - 100 * arg_min(energy, fraction) / arg_max(energy, fraction) AS saved
            FROM table1 GROUP BY method, backbone)
    claimed: 83
    about: true
  loss_in_table1:
    section: IV-B
    text: Fig. 2's loss of about 21 points for SimCLR and MoCo, tried on Table I's smaller ResNet-18.
    observation: true
    where: {backbone: resnet18, method: [simclr, moco]}
    sql: &table1_points_lost |
      SELECT avg(lost) AS value, string_agg(format('{} {:.2f}', method, lost), ', ' ORDER BY lost) AS detail
      FROM (SELECT method, arg_max(accuracy, fraction) - arg_min(accuracy, fraction) AS lost
            FROM table1 GROUP BY method)
    claimed: 21
    about: true
  barlow_loss_in_table1:
    section: IV-B
    text: Fig. 2's loss of 43.64 points for Barlow Twins, tried on Table I's smaller ResNet-18.
    observation: true
    where: {backbone: resnet18, method: barlow_twins}
    sql: *table1_points_lost
    claimed: 43.64

  # Energy by method.
  less_data_costs_less:
    section: IV-C
    text: A fifth of the data costs less energy in all 18 pairs of method and backbone.
    sql: |
      SELECT count(*) FILTER (cheapest = 0.2) AS value
      FROM (SELECT arg_min(fraction, energy) AS cheapest FROM table1 GROUP BY method, backbone)
    claimed: 18
  scaling_within_range:
    section: IV-C
    text: >-
      For SimCLR and MoCo, all the data costs about 2.5 to 3.5 times as much as a fifth. The value is the
      ratio furthest outside that range, as a multiple of the nearer end, or 1 if none is outside.
    where: {method: [simclr, moco]}
    sql: |
      SELECT arg_max(beyond, abs(beyond - 1)) AS value,
             format('the ratios run from {:.2f} to {:.2f}', min(ratio), max(ratio)) AS detail
      FROM (SELECT arg_max(energy, fraction) / arg_min(energy, fraction) AS ratio,
                   ratio / least(greatest(ratio, 2.5), 3.5) AS beyond
            FROM table1 GROUP BY method, backbone)
    claimed: 1
    about: true
    tolerance: *energy_tolerance
  barlow_scaling_within_range:
    section: IV-C
    text: >-
      For Barlow Twins, all the data costs about 3.5 to 4 times as much as a fifth. The value is the
      ratio furthest outside that range, as a multiple of the nearer end, or 1 if none is outside.
    where: {method: barlow_twins}
    sql: |
      SELECT arg_max(beyond, abs(beyond - 1)) AS value,
             format('the ratios run from {:.2f} to {:.2f}', min(ratio), max(ratio)) AS detail
      FROM (SELECT arg_max(energy, fraction) / arg_min(energy, fraction) AS ratio,
                   ratio / least(greatest(ratio, 3.5), 4) AS beyond
            FROM table1 GROUP BY method, backbone)
    claimed: 1
    about: true
    tolerance: *energy_tolerance
  simclr_is_cheapest:
    section: Abstract, IV-C, VI
    text: At both data shares, SimCLR is the cheapest method, summed over backbones.
    sql: |
      SELECT bool_and(cheapest = 'simclr') AS holds,
             (SELECT format('taken singly, in {} of {} pairs of backbone and share', count(*) FILTER (own = 'simclr'), count(*))
              FROM (SELECT arg_min(method, energy) AS own FROM table1 GROUP BY backbone, fraction)) AS detail
      FROM (SELECT arg_min(method, spent) AS cheapest
            FROM (SELECT method, fraction, sum(energy) AS spent FROM table1 GROUP BY ALL) GROUP BY fraction)
  barlow_is_dearest:
    section: IV-C
    text: At both data shares, Barlow Twins is the dearest method, summed over backbones.
    sql: |
      SELECT bool_and(dearest = 'barlow_twins') AS holds
      FROM (SELECT arg_max(method, spent) AS dearest
            FROM (SELECT method, fraction, sum(energy) AS spent FROM table1 GROUP BY ALL) GROUP BY fraction)
  simclr_is_lightest_on_the_host:
    section: IV-C
    text: At both shares, SimCLR has the least RAM and CPU energy, summed over backbones. Both only count time.
    sql: |
      SELECT bool_and(by_ram = 'simclr' AND by_cpu = 'simclr') AS holds
      FROM (SELECT arg_min(method, ram) AS by_ram, arg_min(method, cpu) AS by_cpu
            FROM (SELECT method, fraction, sum(ram) AS ram, sum(cpu) AS cpu FROM figure3 GROUP BY ALL)
            GROUP BY fraction)
  moco_host_cost_grows_with_data:
    section: IV-C
    text: MoCo's CPU and RAM energy exceeds SimCLR's by more with all the data than with a fifth.
    where: {method: [simclr, moco]}
    sql: |
      SELECT arg_max(excess, fraction) > arg_min(excess, fraction) AS holds
      FROM (SELECT fraction, sum(if(method = 'moco', 1, -1) * (cpu + ram)) AS excess FROM figure3 GROUP BY ALL)
  simclr_and_moco_match_on_the_gpu:
    section: IV-C
    text: MoCo's GPU energy is close to SimCLR's (within 20%, summed over backbones and shares).
    where: {method: [simclr, moco]}
    sql: |
      SELECT abs(moco - simclr) <= 0.2 * simclr AS holds
      FROM (SELECT sum(gpu) FILTER (method = 'moco') AS moco, sum(gpu) FILTER (method = 'simclr') AS simclr
            FROM figure3)
  barlow_is_heaviest_on_gpu_and_ram:
    section: IV-C
    text: Barlow Twins has the most GPU and RAM energy, summed over backbones and shares.
    sql: |
      SELECT arg_max(method, gpu) = 'barlow_twins' AND arg_max(method, ram) = 'barlow_twins' AS holds
      FROM (SELECT method, sum(gpu) AS gpu, sum(ram) AS ram FROM figure3 GROUP BY method)
  barlow_extra_parameters:
    section: IV-C, footnote 4
    text: Barlow Twins has 11.6 million more parameters than the other two methods.
    sql: |
      SELECT avg(parameters_m) FILTER (method = 'barlow_twins')
           - avg(parameters_m) FILTER (method <> 'barlow_twins') AS value
      FROM table1
    claimed: 11.6
    if_missed: >-
      Barlow Twins' whole head has 11.56 million parameters. The footnote probably gives that, without taking
      off the 0.33 million of the other methods' head.

  # Energy by backbone.
  resnet_is_largest:
    section: IV-C
    text: ResNet-18 has the most parameters under all three methods.
    sql: |
      SELECT count(*) FILTER (largest = 'resnet18') AS value
      FROM (SELECT arg_max(backbone, parameters_m) AS largest FROM table1 GROUP BY method)
    claimed: 3
  resnet_is_most_accurate:
    section: IV-C
    text: ResNet-18 is the most accurate backbone, on average over methods and data shares.
    sql: |
      SELECT arg_max(backbone, mean) = 'resnet18' AS holds
      FROM (SELECT backbone, avg(accuracy) AS mean FROM table1 GROUP BY backbone)
  resnet_is_best_value:
    section: I, IV-C, VI
    text: ResNet-18 spends the least energy for a point of accuracy, summed over methods and data shares.
    sql: |
      SELECT arg_min(backbone, price) = 'resnet18' AS holds
      FROM (SELECT backbone, sum(energy) / sum(accuracy) AS price FROM table1 GROUP BY backbone)
  efficientnets_are_dearest:
    section: IV-C
    text: At both data shares, the EfficientNets are the three dearest backbones, summed over methods.
    sql: |
      SELECT bool_and(dearer) AS holds
      FROM (SELECT min(spent) FILTER (backbone LIKE 'efficientnet%')
                 > max(spent) FILTER (backbone NOT LIKE 'efficientnet%') AS dearer
            FROM (SELECT backbone, fraction, sum(energy) AS spent FROM table1 GROUP BY ALL) GROUP BY fraction)
  efficientnets_cost_more_beyond_simclr:
    section: IV-C
    text: The EfficientNets' mean excess over ResNet-18 is larger under MoCo and Barlow Twins than under SimCLR.
    where: {backbone: &resnet_and_efficientnets [resnet18, efficientnet_b0, efficientnet_b1, efficientnet_b2]}
    sql: |
      SELECT arg_min(method, excess) = 'simclr' AS holds
      FROM (SELECT method, avg(energy) FILTER (backbone <> 'resnet18')
                         - avg(energy) FILTER (backbone = 'resnet18') AS excess
            FROM table1 GROUP BY method)
  efficientnets_cost_more_in_each_component:
    section: IV-C
    text: Each EfficientNet needs more GPU, CPU and RAM energy than ResNet-18, in all 18 comparisons.
    where: {backbone: *resnet_and_efficientnets}
    sql: |
      SELECT count(*) FILTER (e.gpu > r.gpu AND e.cpu > r.cpu AND e.ram > r.ram) AS value
      FROM figure3 e JOIN figure3 r USING (method, fraction)
      WHERE r.backbone = 'resnet18' AND e.backbone <> 'resnet18'
    claimed: 18
  mobilenet_lies_between:
    section: IV-C
    text: MobileNet costs more than ResNet-18 and less than the EfficientNets, on average over methods and data shares.
    where: {backbone: [resnet18, efficientnet_b0, efficientnet_b1, efficientnet_b2, mobilenet]}
    sql: |
      SELECT resnet < mobilenet AND mobilenet < efficientnet AS holds
      FROM (SELECT avg(energy) FILTER (backbone = 'resnet18') AS resnet,
                   avg(energy) FILTER (backbone = 'mobilenet') AS mobilenet,
                   avg(energy) FILTER (backbone LIKE 'efficientnet%') AS efficientnet FROM table1)
  squeezenet_is_cheapest:
    section: IV-C
    text: At both data shares, SqueezeNet is the cheapest backbone, summed over methods.
    sql: |
      SELECT bool_and(cheapest = 'squeezenet') AS holds
      FROM (SELECT arg_min(backbone, spent) AS cheapest
            FROM (SELECT backbone, fraction, sum(energy) AS spent FROM table1 GROUP BY ALL) GROUP BY fraction)
  squeezenet_gives_up_accuracy:
    section: IV-C
    text: SqueezeNet is less accurate than the other backbones, on average over them, the methods and the data shares.
    sql: |
      SELECT avg(accuracy) FILTER (backbone = 'squeezenet') < avg(accuracy) FILTER (backbone <> 'squeezenet') AS holds
      FROM table1

  # Representations.
  more_data_improves_representations:
    section: IV-D
    text: On all six backbones, alignment and VCI are both lower with all the data than with a fifth.
    sql: |
      SELECT count(*) FILTER (improved) AS value
      FROM (SELECT arg_min(fraction, alignment) = 1 AND arg_min(fraction, vci) = 1 AS improved
            FROM table2 GROUP BY backbone)
    claimed: 6
  resnet_represents_best:
    section: IV-D
    text: At both data shares, ResNet-18 has the lowest alignment and VCI.
    sql: |
      SELECT bool_and(lowest) AS holds
      FROM (SELECT arg_min(backbone, alignment) = 'resnet18' AND arg_min(backbone, vci) = 'resnet18' AS lowest
            FROM table2 GROUP BY fraction)
  squeezenet_represents_worst:
    section: IV-D
    text: At both data shares, SqueezeNet has the highest alignment and VCI.
    sql: |
      SELECT bool_and(highest) AS holds
      FROM (SELECT arg_max(backbone, alignment) = 'squeezenet' AND arg_max(backbone, vci) = 'squeezenet' AS highest
            FROM table2 GROUP BY fraction)
  metrics_can_disagree:
    section: IV-D
    text: At 20%, EfficientNet B2 and MobileNet both beat B1 in accuracy and VCI, yet are worse in alignment.
    where: {fraction: 0.2, backbone: [efficientnet_b1, efficientnet_b2, mobilenet]}
    sql: |
      SELECT bool_and(b.accuracy > a.accuracy AND b.vci < a.vci AND b.alignment > a.alignment) AS holds
      FROM table2 a JOIN table2 b ON a.backbone = 'efficientnet_b1' AND b.backbone <> a.backbone

  # Transformations. Fig. 4's values are not printed, so these need a run.
  transformations_are_energy_neutral:
    section: IV-E
    text: For three methods or more, energy varies by at most 20% over the five sets, at both data shares.
    sql: |
      SELECT count(*) FILTER (flat) >= 3 AS holds
      FROM (SELECT bool_and(flat) AS flat
            FROM (SELECT method, max(energy) <= 1.2 * min(energy) AS flat FROM figure4 GROUP BY method, fraction)
            GROUP BY method)
  transformations_raise_accuracy:
    section: IV-E
    text: More transformations tend to raise accuracy (all five beat cropping alone in most pairs of method and data share).
    where: {transforms: &crop_and_all [a, abcde]}
    sql: |
      SELECT count(*) FILTER (best = 'abcde') > count(*) / 2 AS holds,
             format('in {} of {}', count(*) FILTER (best = 'abcde'), count(*)) AS detail
      FROM (SELECT arg_max(transforms, accuracy) AS best FROM figure4 GROUP BY method, fraction)
  moco_leads_with_cropping_alone:
    section: IV-E
    text: With cropping alone, MoCo stays fairly accurate (above the other methods' mean at both data shares).
    where: {transforms: a}
    sql: |
      SELECT bool_and(ahead) AS holds
      FROM (SELECT avg(accuracy) FILTER (method = 'moco') > avg(accuracy) FILTER (method <> 'moco') AS ahead
            FROM figure4 GROUP BY fraction)
  moco_is_least_sensitive:
    section: IV-E
    text: From five transformations to one, MoCo loses less than each other method, summed over data shares.
    where: {transforms: *crop_and_all}
    sql: |
      SELECT arg_min(method, lost) = 'moco' AS holds
      FROM (SELECT method, sum(if(transforms = 'a', -accuracy, accuracy)) AS lost FROM figure4 GROUP BY method)
  cropping_alone_at_40:
    section: IV-E
    text: With cropping alone and 40% of the data, SimCLR, SimSiam and Barlow Twins all score under 51%.
    where: {transforms: a, fraction: 0.4, method: [simclr, simsiam, barlow_twins]}
    sql: SELECT max(accuracy) < 51 AS holds, format('the best is {:.2f}', max(accuracy)) AS detail FROM figure4
  cropping_alone_at_20:
    section: IV-E
    text: With cropping alone and 20% of the data, SimCLR, SimSiam and Barlow Twins all score under 45%.
    where: {transforms: a, fraction: 0.2, method: [simclr, simsiam, barlow_twins]}
    sql: SELECT max(accuracy) < 45 AS holds, format('the best is {:.2f}', max(accuracy)) AS detail FROM figure4
  simsiam_trails_with_more_data:
    section: IV-E
    text: With cropping alone, SimSiam scores below Barlow Twins even on the larger share, 40% of the data.
    where: {transforms: a, fraction: 0.4, method: [simsiam, barlow_twins]}
    sql: SELECT arg_min(method, accuracy) = 'simsiam' AS holds FROM figure4

figures:
  figure2:
    title: Fig. 2. Training energy an epoch and accuracy of ResNet-18 as the data shrinks
    table: figure2
    x: fraction
    y: [training, accuracy]
    series: method
  figure3:
    title: Fig. 3. Energy an epoch by component
    table: figure3
    kind: bar
    x: backbone
    y: [gpu, cpu, ram]
    panels: [fraction, method]
    y_label: Energy an epoch
  figure4:
    title: Fig. 4. Energy an epoch and accuracy of ResNet-18 by transformations
    caption: "a: crop, b: blur, c: greyscale, d: colour jitter, e: flip."
    table: figure4
    x: transforms
    y: [energy, accuracy]
    series: method
    panels: fraction
    x_label: Transformations

advice:
  tables:
    table1: &per_epoch {energy: energy, unit: kJ, epochs: 1}
    figure2: *per_epoch
    figure4: *per_epoch
  printed:
    unit: null                        # Table I prints none
    hardware: an Intel Xeon Silver 4314, and a GPU that the paper does not name
    train_images: {cifar10: 50000}
