description: ''
published: null
seed: 0
device: cpu
precision: float32
deterministic: false
compile: auto
micro_batch: null
data:
  root: data
  label: null
  download: null
  obtain: ''
  validation: 0.0
  calibration: null
  skip_unreadable: false
  image_size: 8
  centre_crop: 1.0
  mean:
  - 0.5071
  - 0.4866
  - 0.4409
  std:
  - 0.2009
  - 0.1984
  - 0.2023
  augment:
  - crop
  - flip
  workers: null
  resident_mb: 2048
scenario:
  order: 1993
  classes: null
  first: 2
  increment: 2
model:
  backbone: resnet8
  pretrained: false
  weights: null
train:
  epochs: 4
  batch_size: 16
  optimizer: sgd
  lr: 0.05
  momentum: 0.9
  weight_decay: 0.0005
  decay_vectors: true
  schedule: step
  milestones:
  - 0.5
  - 0.75
  gamma: 0.1
  warmup: 0.0
  clip_norm: null
  first_task:
    epochs: 4
    batch_size: 16
    optimizer: sgd
    lr: 0.05
    momentum: 0.9
    weight_decay: 0.0005
    decay_vectors: true
    schedule: step
    milestones:
    - 0.5
    - 0.75
    gamma: 0.1
    warmup: 0.0
    clip_norm: null
memory:
  per_class: 3
  total: null
checkpoint:
  every_seconds: 0.0
plugins:
  lucir:
    distill: 5.0
    ranking: 1.0
    margin: 0.5
    negatives: 2
    imprint: true
  nearest_mean: {}
  herding: {}
