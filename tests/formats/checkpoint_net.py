"""Writes a checkpoint, and the results that go with it, with graphmagic or with MindSpore.

python checkpoint_net.py graphmagic|mindspore FOLDER [CHECKPOINT_TO_START_FROM]
"""

import importlib
import sys

import numpy as np


def network(nn):
    class Network(nn.Cell):
        def __init__(self):
            super().__init__()
            convolution = nn.Conv2d(1, 2, 2, stride=2, has_bias=True)
            self.layers = nn.SequentialCell(
                [
                    convolution,
                    nn.BatchNorm2d(2),
                    nn.MaxPool2d(2, 2, "same"),
                    nn.Dropout(p=0.5),
                    nn.Flatten(),
                    nn.Dense(8, 2),
                ]
            )

        def construct(self, x):
            return self.layers(x)

    return Network()


if __name__ == "__main__":
    library, folder, *start = sys.argv[1:]
    top, net = importlib.import_module(library), network(importlib.import_module(f"{library}.nn"))
    images = np.sin(np.arange(50, dtype=np.float32)).reshape(2, 1, 5, 5)
    if start:
        assert top.load_param_into_net(net, top.load_checkpoint(*start, crc_check=True))[0] == []
    else:
        net.set_train()(top.Tensor(images))  # It moves the running statistics.
    top.save_checkpoint(net, f"{folder}/convolutional.ckpt", append_dict={"epoch": 3, "note": "été"})
    results = net.set_train(False)(top.Tensor(images)).asnumpy()
    np.savez(f"{folder}/convolutional.ckpt.npz", images=images, results=results)
