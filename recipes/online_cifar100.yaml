description: Online replay, slim ResNet-18, CIFAR-100 in 20 tasks, a reservoir of 2,000
# The setting of Soutif-Cormerais et al., "A Comprehensive Empirical Evaluation on Online Continual Learning".
data: {root: data/cifar100, download: cifar100, image_size: 32}
scenario: {order: 1993, increment: 5, online: true, updates: 3}
model: {backbone: resnet18_slim}
train: {batch_size: 10, lr: 0.06, momentum: 0, weight_decay: 0, milestones: []}
memory: {total: 2000}
plugins:
  replay: {}
