description: PACS as four domains, replay on a pretrained ResNet-18 that goes on training
extends: parts/pacs
data: {image_size: 96}
model: {backbone: resnet18.a1_in1k, pretrained: true}
train: {epochs: 2, batch_size: 32, optimizer: adamw, lr: 5e-4, weight_decay: 0.01, schedule: cosine}
plugins:
  replay: {}
