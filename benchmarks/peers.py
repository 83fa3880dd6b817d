"""What a user would write in place of each feature, for benchmarks/features.py to time.

Each job imports what it needs, since a peer that runs as a process is charged for its imports.
"""

import sys
from pathlib import Path


def first_step(folder: str) -> None:
    """One step of SimCLR on ResNet-18, with lightly."""
    import torch
    import torchvision
    from lightly.loss import NTXentLoss
    from lightly.models.modules import SimCLRProjectionHead
    from lightly.transforms import SimCLRTransform

    images = torchvision.datasets.ImageFolder(folder, SimCLRTransform(input_size=32, gaussian_blur=0))
    network = torchvision.models.resnet18()
    network.fc = SimCLRProjectionHead(512, 512, 128)
    optimiser = torch.optim.SGD(network.parameters(), lr=0.06, momentum=0.9)
    views, _ = next(iter(torch.utils.data.DataLoader(images, batch_size=64, shuffle=True)))
    NTXentLoss()(*map(network, views)).backward()
    optimiser.step()


def decode(folder: str, workers: int) -> None:
    """Every image of a folder as one array."""
    import torch
    from torchvision import datasets, transforms

    steps = transforms.Compose([transforms.Resize(32), transforms.CenterCrop(32), transforms.PILToTensor()])
    loader = torch.utils.data.DataLoader(datasets.ImageFolder(folder, steps), 256, num_workers=workers)
    torch.cat([images for images, _ in loader])


def finetune(folder: str, labels: int, epochs: int) -> None:
    """Train ResNet-18 on some of a folder's images with AdamW, and classify its test images."""
    import torch
    from torch.utils.data import DataLoader, Subset
    from torchvision import datasets, models, transforms

    crop = transforms.RandomResizedCrop(32, scale=(0.6, 1))
    augment = transforms.Compose([crop, transforms.RandomHorizontalFlip(), transforms.ToTensor()])
    train = datasets.ImageFolder(f"{folder}/train", augment)
    loader = DataLoader(Subset(train, torch.randperm(len(train))[:labels].tolist()), 25, True, drop_last=True)
    network = models.resnet18(num_classes=len(train.classes))
    optimiser = torch.optim.AdamW(network.parameters(), lr=1e-3, fused=True)
    for _ in range(epochs):
        for images, targets in loader:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images), targets).backward()
            optimiser.step()
    with torch.no_grad():
        for images, _ in DataLoader(datasets.ImageFolder(f"{folder}/test", transforms.ToTensor()), 256):
            network.eval()(images).argmax(1)


def predict(model: str, folder: str) -> None:
    """Label a folder's images with bare onnxruntime, in batches of 64."""
    import numpy as np
    import onnxruntime
    from PIL import Image

    session = onnxruntime.InferenceSession(model)
    names = sorted(Path(folder).rglob("*.jpg"))
    for start in range(0, len(names), 64):
        batch = names[start : start + 64]
        pixels = np.stack([np.asarray(Image.open(name).convert("RGB").resize((32, 32))) for name in batch])
        logits = session.run(None, {"images": pixels.transpose(0, 3, 1, 2).astype(np.float32) / 255})[0]
        for name, label in zip(batch, logits.argmax(1), strict=True):
            print(name, label)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    globals()[job](*arguments)
