"""What a user would write in place of a study: a probe or fine-tuning, with timm, torch and scikit-learn.

python short_script.py FOLDER probe|finetune PIXELS SEED [turns]
"""

import sys

import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch.nn import functional
from torchvision import datasets, transforms

folder, route, size, seed, *turns = sys.argv[1:]
torch.manual_seed(int(seed))
normalise = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
prepare = transforms.Compose([transforms.Resize(int(size)), transforms.ToTensor(), normalise])


def load(split: str) -> tuple[torch.Tensor, torch.Tensor]:
    found = datasets.ImageFolder(f"{folder}/{split}", prepare)
    return torch.stack([image for image, _ in found]), torch.tensor(found.targets)


def turned(images: torch.Tensor, way: int) -> torch.Tensor:
    """Ways 0 and 1 are the image and its mirror, and the other six are their quarter turns."""
    return (images.flip(-1) if way % 2 else images).rot90(way // 2, (-2, -1))


@torch.no_grad()
def outputs(images: torch.Tensor) -> torch.Tensor:
    return torch.cat([network.eval()(batch) for batch in images.split(100)])


(train, labels), (test, answers) = load("train"), load("test")
classes = int(labels.max()) + 1
network = timm.create_model(
    "resnet18.a1_in1k", pretrained=True, num_classes=0 if route == "probe" else classes
)
if route == "probe":
    ways = range(8 if turns else 1)
    features = functional.normalize(torch.cat([outputs(turned(train, way)) for way in ways]))
    probe = LogisticRegression(C=100, max_iter=1000).fit(features, labels.repeat(len(ways)))
    predictions = torch.tensor(probe.predict(functional.normalize(outputs(test))))
else:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-3, total_steps=40 * -(-len(train) // 25))
    for _ in range(40):
        for rows in torch.randperm(len(train)).split(25):
            batch = torch.stack(
                [turned(one, int(torch.randint(8 if turns else 2, ()))) for one in train[rows]]
            )
            optimiser.zero_grad()
            functional.cross_entropy(network(batch), labels[rows], label_smoothing=0.1).backward()
            optimiser.step()
            schedule.step()
    predictions = outputs(test).argmax(1)
print(100 * (predictions == answers).double().mean().item())
