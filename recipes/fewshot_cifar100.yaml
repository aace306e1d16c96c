description: Few-shot CIFAR-100 on the fast trunk, 60 classes and then 5 at a time with 5 images each
extends: fast_cifar100
scenario: {first: 60, increment: 5, shots: 5}
plugins: {ranpac: {rare_boost: 10}}
