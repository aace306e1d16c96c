description: Long-tailed CIFAR-100 on the fast trunk, from 500 images a class down to 5, B50-S10
extends: fast_cifar100
scenario: {imbalance: 100}
plugins: {ranpac: {rare_boost: 10}}
