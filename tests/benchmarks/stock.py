"""The stock side of the benchmarks: what a competent user writes with Ray Tune and plain PyTorch.

Reused actors, MLflowLoggerCallback, an fp32 loop on crops that are already in memory, and source stages trained once
per trial. It takes its settings from our `Recipe`, and uses none of our training code.
"""

import copy
import math
import time

import numpy as np
import torch
from torch import nn


def pretrained_blocks(name):
    """The library's own model, as named blocks."""
    if name == "onet":
        from facenet_pytorch import ONet

        net = ONet()
        net.pool4 = nn.Identity()
        blocks = {f"conv{n}": [getattr(net, f"{part}{n}") for part in ("conv", "prelu", "pool")] for n in range(1, 5)}
        blocks["dense5"] = [Transpose(), nn.Flatten(), net.dense5, net.prelu5]
        return {name: nn.Sequential(*layers) for name, layers in blocks.items()}, 256
    import timm

    if name == "vgg16":
        import torchvision

        net, published = (
            torchvision.models.vgg16(init_weights=False),
            timm.create_model("vgg16.tv_in1k", pretrained=True),
        )
        for ours, theirs in zip(net.parameters(), published.parameters(), strict=True):
            ours.data = theirs.data.view_as(ours)
        return {"conv5": nn.Sequential(net.features, nn.Flatten()), "dense": net.classifier[:6]}, 4096
    net = timm.create_model(name.removeprefix("timm/"), pretrained=True)
    stem = nn.Sequential(net.conv1, net.bn1, net.act1, net.maxpool)
    last = nn.Sequential(net.layer4, net.global_pool)
    return {"stem": stem, "layer1": net.layer1, "layer2": net.layer2, "layer3": net.layer3, "layer4": last}, 512


class Transpose(nn.Module):
    def forward(self, x):
        return x.permute(0, 3, 2, 1)


def train_stage(blocks, width, recipe, data, train, held, epochs, rate, seed, device="cpu"):
    """Train the unfrozen blocks in place under a new head. Returns the best epoch's validation accuracy."""
    torch.manual_seed(seed)
    depth = ["none", *blocks].index(recipe.freeze)
    frozen = nn.Sequential(*list(blocks.values())[:depth]).eval().requires_grad_(False)
    head = nn.Linear(width, int(data["labels"].max()) + 1).to(device)
    nn.init.normal_(head.weight, std=recipe.head_std)
    nn.init.zeros_(head.bias)
    model = nn.Sequential(*list(blocks.values())[depth:], head)
    if recipe.optimizer == "sgd":
        optimizer = torch.optim.SGD(model.parameters(), rate, recipe.momentum, weight_decay=recipe.weight_decay)
    else:
        optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=recipe.weight_decay)
    steps = epochs * math.ceil(len(train) / recipe.batch_size)

    def factor(step):
        part = (step + 0.5) / steps
        return (
            1
            if recipe.lr_schedule != "one-cycle"
            else 4 * part
            if part < 0.25
            else math.cos(math.pi * (part - 0.25) / 1.5) ** 2
        )

    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
    mean, std = (torch.tensor(data[name], dtype=torch.float32, device=device).view(3, 1, 1) for name in ("mean", "std"))
    size, margin = data["size"], data["pixels"].shape[1] - data["size"]

    def batch(rows, augment):
        crops = []
        for row in rows.tolist():
            top, left = torch.randint(margin + 1, (2,)).tolist() if augment and recipe.shift else (margin // 2,) * 2
            crop = data["pixels"][row, top : top + size, left : left + size]
            crops.append(crop[:, ::-1] if augment and torch.rand(()) < 0.5 else crop)
        x = torch.from_numpy(np.stack(crops)).permute(0, 3, 1, 2).contiguous().to(device)
        with torch.no_grad():
            return frozen((x - mean) / std), torch.from_numpy(data["labels"][rows.numpy()]).to(device)

    best, train, held = (math.inf, 0, None), torch.tensor(train), torch.tensor(held)
    for _ in range(epochs):
        model.train()
        for rows in train[torch.randperm(len(train))].split(recipe.batch_size):
            x, y = batch(rows, True)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), y, label_smoothing=recipe.label_smoothing).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            logits = torch.cat([model(batch(rows, False)[0]) for rows in held.split(64)]).cpu()
        y = torch.from_numpy(data["labels"][held.numpy()])
        accuracy = (logits.argmax(1) == y).float().mean().item()
        standing = nn.functional.cross_entropy(logits, y).item() if recipe.monitor == "loss" else -accuracy
        if standing < best[0]:
            best = standing, accuracy, copy.deepcopy(model.state_dict()) if data.get("is_source") else None
    if best[2]:
        model.load_state_dict(best[2])
    return best[1]


def folds_of(recipe, sets, seed):
    """Each fold's accuracy, with the seconds since the first one began."""
    blocks, width = pretrained_blocks(recipe.backbone)
    for name in recipe.stages:
        train_stage(blocks, width, recipe, sets[name], *sets[name]["folds"][0], recipe.source_epochs, recipe.lr, seed)
    started = time.perf_counter()
    for number, (train, held) in enumerate(sets["target"]["folds"]):
        epochs = math.ceil(recipe.steps / math.ceil(len(train) / recipe.batch_size)) or recipe.epochs
        rate, own = recipe.lr * recipe.lr_scale, copy.deepcopy(blocks)
        accuracy = train_stage(own, width, recipe, sets["target"], train, held, epochs, rate, 100 * seed + number)
        yield accuracy, time.perf_counter() - started


def trial(config, recipes, sets, seed):
    from ray import tune

    torch.set_num_threads(1)
    scores = []
    for accuracy, seconds in folds_of(recipes[config["number"]], sets, seed):
        scores.append(accuracy)
        tune.report({"accuracy": float(np.mean(scores)), "fold_seconds": seconds})


def sweep(recipes, sets, seed, scratch):
    """Each recipe's last report, by recipe. Ray starts as the product starts it, so that it stays on loopback."""
    import os
    from pathlib import Path

    from fer_core.runtime.session import ray_session

    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
    with ray_session():
        import ray.cloudpickle
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        ray.cloudpickle.register_pickle_by_value(__import__(__name__, fromlist=["_"]))
        os.chdir(scratch)  # where MLflow puts artifacts
        results = tune.Tuner(
            tune.with_parameters(trial, recipes=recipes, sets=sets, seed=seed),
            param_space={"number": tune.grid_search(list(range(len(recipes))))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(scratch),
                verbose=0,
                callbacks=[MLflowLoggerCallback(f"sqlite:///{scratch}/stock.db", experiment_name="stock")],
            ),
        ).fit()
    assert not results.errors, results.errors
    return {recipes[result.config["number"]]: result.metrics for result in results}
