"""Synthetic faces for the demo, drawn by code.

One drawing routine makes all the sets. They differ in size, colour, pose, intensity and occlusion, as the MSPTL
paper's sets do, and nothing in them is tuned to favour a schedule.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import filelock
import numpy as np

from fer_core.files import write_csv
from fer_core.store.disk import cache_folder
from fer_core.store.keys import code_version, seed_for

SIDE, CANVAS = 64, 128

# Brow lift, inner-brow tilt, eye opening, mouth-corner lift, mouth opening, mouth width, nose wrinkle.
EXPRESSIONS = {
    "angry": (-0.7, -1.0, -0.3, -0.2, 0.0, -0.5, 0.1),
    "disgust": (-0.5, -0.4, -0.6, -0.5, 0.3, 0.0, 1.0),
    "fear": (0.5, 0.8, 0.8, -0.4, 0.5, 0.6, 0.0),
    "happy": (0.1, 0.0, -0.3, 1.0, 0.4, 0.9, 0.0),
    "sad": (0.0, 1.0, -0.4, -0.9, 0.0, -0.1, 0.0),
    "surprise": (1.0, 0.2, 1.0, 0.0, 1.0, -0.6, 0.0),
}


@dataclass(frozen=True)
class DemoSet:
    subjects: int
    images_each: int
    grey_share: float
    max_yaw: float  # degrees
    least_intensity: float
    occluded_share: float
    noise: float  # grey levels
    smiles: bool = False


SETS = {
    "demo-frontal": DemoSet(8, 12, grey_share=1, max_yaw=0, least_intensity=0.8, occluded_share=0, noise=2),
    "demo-mixed": DemoSet(20, 12, grey_share=0.5, max_yaw=20, least_intensity=0.5, occluded_share=0.05, noise=4),
    "demo-wild": DemoSet(30, 12, grey_share=0, max_yaw=45, least_intensity=0.3, occluded_share=0.3, noise=8),
    "demo-smiles": DemoSet(50, 12, 0, max_yaw=45, least_intensity=0.2, occluded_share=0.3, noise=8, smiles=True),
}


def demo_folder(name: str) -> Path:
    """The set's folder, with images and a manifest, drawn on first use."""
    folder = cache_folder() / "demo" / code_version("data/demo.py")[:8] / name
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"):
        if not (folder / "manifest.csv").exists():
            write_set(folder, SETS[name], name)
    return folder


def is_demo(path: Path) -> bool:
    return path.is_relative_to(cache_folder() / "demo")


def write_set(folder: Path, kind: DemoSet, seed: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows: list[tuple[object, ...]] = [("path", "label", "subject", "yaw", "intensity", "occluded")]
    names = list(EXPRESSIONS)
    for subject in range(kind.subjects):
        for take in range(kind.images_each):
            random = np.random.default_rng(seed_for(seed, subject, take))
            expression = label = names[take % len(names)]
            if kind.smiles:
                expression, label = (
                    ("happy", "smile") if take % 2 else (random.choice(names[:3] + names[4:]), "non-smile")
                )
            intensity, yaw = random.uniform(kind.least_intensity, 1), random.uniform(-kind.max_yaw, kind.max_yaw)
            occluded = random.random() < kind.occluded_share
            action = intensity * np.array(EXPRESSIONS[expression])
            image = _photograph(_draw(seed_for(seed, subject), action, yaw, random), kind, occluded, random)
            file = f"s{subject:02}-{take:02}.png"
            (folder / file).write_bytes(cv2.imencode(".png", image[..., ::-1])[1].tobytes())
            strength = "strong" if intensity > 0.65 else "mild"
            rows.append((file, label, f"s{subject:02}", round(yaw), strength, "yes" if occluded else "no"))
    write_csv(folder / "manifest.csv", rows)


def _draw(subject_seed: int, action: np.ndarray, yaw: float, random: np.random.Generator) -> np.ndarray:
    person = np.random.default_rng(subject_seed)
    skin = np.array([245, 200, 170]) * person.uniform(0.45, 1) + person.normal(0, 6, 3)
    hair = np.array([120, 85, 55]) * person.uniform(0.1, 1.1)
    eye_x, eye_y, mouth_y, head_width = person.normal((0.19, 0.39, 0.78, 0.42), (0.012, 0.012, 0.015, 0.025))
    resting = person.normal(0, 0.15, 7) + random.normal(0, 0.08, 7)
    lift, tilt, eyes_open, corners, mouth_open, mouth_width, wrinkle = action + resting
    image = np.full((CANVAS, CANVAS, 3), random.uniform(30, 230, 3), np.uint8)

    def shape(xs: object, ys: object, colour: object, width: int = 0, turns: bool = True) -> None:
        x = np.array(xs)
        if turns:  # the features lie on a cylinder
            x = 0.45 * np.sin(np.clip(np.arcsin(x / 0.45) + 0.7 * math.radians(yaw), -1.4, 1.4))
        points = [(np.stack([x + 0.5, np.array(ys)], 1) * CANVAS * 16).astype(np.int32)]
        paint = np.clip(np.array(colour), 0, 255).tolist()
        if width:
            cv2.polylines(image, points, False, paint, width, cv2.LINE_AA, 4)
        else:
            cv2.fillPoly(image, points, paint, cv2.LINE_AA, 4)

    cos, sin = np.cos(np.linspace(0, 2 * np.pi, 32)), np.sin(np.linspace(0, 2 * np.pi, 32))
    shape((head_width + 0.06) * cos, 0.36 + 0.5 * sin, hair, turns=False)
    shape(head_width * cos, 0.55 + 0.49 * sin, skin, turns=False)
    for side in (-1, 1):
        opening = max(0.008, 0.033 + 0.02 * eyes_open)
        shape(side * eye_x + 0.075 * cos, eye_y + opening * sin, (235, 235, 230))
        shape(side * eye_x + 0.032 * cos, eye_y + min(opening, 0.032) * sin, hair * 0.6)
        brow = eye_y - 0.1 - 0.04 * lift
        shape(
            side * (eye_x + np.array([-0.1, 0, 0.1])), [brow - 0.04 * tilt, brow - 0.015, brow + 0.015 * tilt], hair, 3
        )
        shape(side * np.array([0.07, 0.13]), [0.54, 0.66], skin * (1 - 0.45 * max(0, wrinkle)), 2)
    shape([-0.06, 0, 0.06], np.array([0.61, 0.635, 0.61]) - 0.025 * wrinkle, skin * 0.6, 2)
    xs = (0.14 + 0.045 * mouth_width) * cos
    ys = mouth_y - 0.06 * corners * (cos**2 - 0.4) + max(0.004, 0.07 * mouth_open) * sin
    shape(xs, ys, (50, 20, 25))
    shape(xs, ys, skin * (0.8, 0.45, 0.5), 2)
    return image


def _photograph(image: np.ndarray, kind: DemoSet, occluded: bool, random: np.random.Generator) -> np.ndarray:
    if occluded:
        x, y = random.integers(10, CANVAS - 45, 2)
        image[y : y + random.integers(20, 40), x : x + random.integers(25, 50)] = random.uniform(0, 255, 3)
    wobble = 0.3 + kind.max_yaw / 45
    matrix = cv2.getRotationMatrix2D((CANVAS / 2, CANVAS / 2), random.normal(0, 5 * wobble), random.normal(1, 0.04))
    matrix[:, 2] = matrix[:, 2] + random.normal(0, 2 * wobble, 2)
    image = cv2.warpAffine(image, matrix, (CANVAS, CANVAS), borderMode=cv2.BORDER_REPLICATE)
    light = random.uniform(0.7, 1.1) + random.normal(0, 0.2 * wobble) * np.linspace(-1, 1, SIDE)[:, None]
    lit = cv2.resize(image, (SIDE, SIDE), interpolation=cv2.INTER_AREA) * light
    noisy = lit + random.normal(0, kind.noise, lit.shape)
    if random.random() < kind.grey_share:
        noisy = noisy.mean(2, keepdims=True).repeat(3, 2)
    return noisy.clip(0, 255).astype(np.uint8)
