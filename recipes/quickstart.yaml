description: BiMeCo on LUCIR, on a shipped sample of Fashion-MNIST. Under a minute on two cores.
data:
  root: sample:fashion-mnist
  image_size: 28
  mean: [0.286, 0.286, 0.286]
  std: [0.353, 0.353, 0.353]
scenario: {first: 4, increment: 2}
model: {backbone: resnet8}
train:
  epochs: 5
  batch_size: 64
  lr: 0.05
  schedule: cosine
  first_task: {epochs: 10, lr: 0.1}
plugins:
  lucir: {}
  bimeco: {}
  herding: {}
