import hashlib
import random
import subprocess
import sys
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageEnhance, ImageOps

from fer_core.data import demo
from fer_core.data.dataset import Dataset, Selection, load
from fer_core.data.record import Record
from fer_core.data.scan import scan
from fer_core.data.splits import Protocol, outer_splits
from fer_core.errors import UserError
from fer_core.faces import shortlist
from fer_core.faces.footprint import related_rows
from fer_core.faces.prepare import map_on_cores
from fer_core.faces.relatives import NEAR_WARNING_SHARE, find_relatives
from fer_core.faces.survey import survey
from tests.support import ROOT

quick = settings(max_examples=8, derandomize=True, deadline=None, database=None)
NAMES = "Ann_Lee Bob_W_Lee Carl_Wu Dina_de_la_Cruz Eve_Ng Fay_Ray Gus_Fox Hal_J_Fox Ida_Li Jo_Oz Kim_Ma Lou_Po".split()  # noqa: SIM905
ROAMING = ("{0}_{1}", "img_{1}_{0}", "new_{0}_{1}_v2")
PLAIN = demo.DemoSet(0, 0, grey_share=0, max_yaw=20, least_intensity=0.7, occluded_share=0, noise=3)


@cache
def drawn(person, take=0):
    generator = np.random.default_rng([person, take])
    action = generator.uniform(0.7, 1) * np.array(list(demo.EXPRESSIONS.values())[(person + take) % 6])
    face = demo._draw(person, action, generator.uniform(-20, 20), generator)
    return Image.fromarray(demo._photograph(face, PLAIN, False, generator))


def hashed(*parts):
    return hashlib.md5(repr(parts).encode()).hexdigest()


def trimmed(image, share):
    return image.crop((round(image.width * share), round(image.height * share), *image.size))


def noisy(image, sigma):
    noise = np.random.default_rng(0).normal(0, sigma, (image.height, image.width, 3))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


def frames(person, count):
    moves = np.random.default_rng(person).normal(0, 0.3, (count, 3)).cumsum(0)
    return [drawn(person).rotate(angle, Image.BICUBIC, translate=(x, y)) for x, y, angle in moves.tolist()]


def in_memory(images, subjects=None, sequences=None):
    records = [
        Record(f"#{n}", "ab"[n % 2], subjects[n] if subjects else "", sequences[n] if sequences else "")
        for n in range(len(images))
    ]
    for record, image in zip(records, images, strict=True):
        record.pixels = np.asarray(image.convert("RGB"))
    return Dataset("set", "test", records, scan(records))


def relatives(dataset, group_by="auto"):
    return find_relatives(dataset, group_by, map_on_cores)


def same_parts(groups, truth):
    return len(set(zip(groups.tolist(), truth, strict=True))) == len(set(truth)) == len(set(groups.tolist()))


def near_warning(dataset, found):
    (split,) = outer_splits(dataset, found.groups("subject"), Protocol())
    return found.near_share(split.test, split.pool) > NEAR_WARNING_SHARE * len(split.test)


@pytest.fixture(scope="module")
def people(faces):
    """Twelve people under any names, with each row's person. Their looks are cached, so the files needn't exist."""
    dataset = load(Selection(faces / "target"))
    relatives(dataset)
    numbers = [(int(record.path[-9:-7]), int(record.path[-6:-4])) for record in dataset.records]

    def renamed(name, columns=lambda person, take: {}):
        records = [
            replace(record, path=f"/set/{name(*pair)}.png", subject="", columns=columns(*pair))
            for record, pair in zip(dataset.records, numbers, strict=True)
        ]
        return replace(dataset, records=records), [person for person, _ in numbers]

    return renamed


ALTERATIONS = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(7, Image.BICUBIC),
    "on its side": lambda image: image.rotate(90, expand=True),
    "upside down": ImageOps.flip,
    "cropped": lambda image: trimmed(image, 0.04),
    "enlarged": lambda image: image.resize((224, 224), Image.BILINEAR),
    "grey": lambda image: image.convert("L"),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "noisy": lambda image: noisy(image, 4),
}


@pytest.mark.parametrize("how", ALTERATIONS)
def test_each_drawn_face_stays_with_its_copy_and_no_one_else(how):
    images = [drawn(person) for person in range(20)]
    found = relatives(in_memory(images + [ALTERATIONS[how](image) for image in images]))
    assert same_parts(found.groups("image"), [*range(20)] * 2)


def test_a_photo_stays_with_copies_that_were_altered_hard(portrait):
    photo = portrait.resize((256, 300))
    copies = [alter(photo) for alter in ALTERATIONS.values()]
    copies += [photo.rotate(-25), trimmed(photo, 0.15), noisy(photo, 25), ImageOps.expand(photo, 40)]
    copies.append(photo.crop((80, 52, 182, 168)).resize((48, 48)).convert("L"))  # a ready crop of the face
    others = [drawn(person) for person in range(4)]
    assert same_parts(relatives(in_memory([photo, *copies, *others])).groups("image"), [9] * 15 + [0, 1, 2, 3])


def test_pictures_without_a_face_stay_with_their_copies():
    textures = [np.random.default_rng(seed).integers(0, 256, (12, 12), np.uint8) for seed in range(6)]
    images = [Image.fromarray(texture).resize((96, 96), Image.BICUBIC) for texture in textures]
    found = relatives(in_memory(images + [ImageOps.mirror(trimmed(image, 0.05)).rotate(90) for image in images]))
    assert same_parts(found.groups("image"), [*range(6)] * 2)


def test_a_fixed_camera_does_not_make_strangers_one(portrait):
    """The faces are small, and the busy wall behind them is the same to the pixel."""
    wall = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 20, 3), np.uint8)).resize((300, 300))
    face = portrait.crop((130, 60, 400, 370))
    scenes = [wall.copy(), wall.copy()]
    scenes[0].paste(face.resize((100, 115)), (100, 90))
    scenes[1].paste(drawn(2).resize((100, 115)), (100, 90))
    found = relatives(in_memory(scenes))
    assert [face.found for face in found.faces.values()] == ["detected"] * 2
    assert same_parts(found.groups("subject"), [0, 1])


@quick
@given(st.integers(0, 1000), st.integers(12, 16), st.integers(2, 20))
def test_nameless_frames_stay_with_their_clips(first, clips, length):
    rows = [(clip, frame) for clip in range(first, first + clips) for frame in frames(clip, length)]
    random.Random(first).shuffle(rows)
    found = relatives(in_memory([frame for _, frame in rows]))
    assert same_parts(found.groups("sequence"), [clip for clip, _ in rows])


def test_without_grouping_clips_are_split_and_the_warning_fires():
    dataset = in_memory([frame for clip in range(12) for frame in frames(clip, 8)])
    assert near_warning(dataset, relatives(dataset, "none"))
    assert not near_warning(dataset, relatives(dataset))


def test_the_looser_rules_may_part_what_the_data_declares():
    images = [frame for clip in range(6) for frame in frames(clip, 4)]
    found = relatives(in_memory(images, [f"s{n // 8}" for n in range(24)], [f"c{n // 4}" for n in range(24)]))
    counts = [len(set(found.groups(rule).tolist())) for rule in ("subject", "sequence", "image")]
    assert counts[:2] == [3, 6] and counts[2] > 18


@pytest.mark.parametrize(
    "name",
    [
        lambda person, take: f"person{person:02}_take{12 * person + take:03}",
        lambda person, take: f"{NAMES[person]}_{take:04}",
        lambda person, take: f"{hashed(person, take)[:9]}-{NAMES[person][:2]}",
        lambda person, take: f"2021-03-0{person % 4 + 1}_cam{person % 3}_{NAMES[person][:2]}_{take}",
        lambda person, take: f"P{person}E{take % 6}T{take // 6}",
        lambda person, take: f"{person + 1}{take:02}",
        lambda person, take: f"{NAMES[person][:2].lower()}{list(demo.EXPRESSIONS)[take % 6]}{take}",
        lambda person, take: f"site{take % 3}/{hashed(person)}/{take % 6}/{hashed(person, take)}",
        lambda person, take: f"{'ab'[person % 2]}/{person // 2}_{take}",
        lambda person, take: f"{NAMES[person][:2]}_{take}" if person % 2 else f"IMG_{take}_x_{NAMES[person][:2]}",
        lambda person, take: f"video_{12 * person + take // 2}_{NAMES[person]}/{hashed(person, take)}",
        lambda person, take: f"{NAMES[person][:3]}_h{take % 4}/{hashed(person, take)}",
        lambda person, take: ROAMING[take % 3].format(NAMES[person][:3], take),
        lambda person, take: ROAMING[take % 3].format(NAMES[person], take),
        lambda person, take: ROAMING[take % 3].format(f"s{person}", f"take{take}"),
        lambda person, take: ROAMING[take % 3].format(NAMES[person][:3], take) + "_fix" * (take == 5 and person < 2),
        lambda person, take: f"s{person:0{1 + take % 2}}_{take}",
    ],
    ids=lambda name: name(3, 7),
)
def test_people_are_found_in_any_part_of_the_path(people, name):
    dataset, truth = people(name)
    assert same_parts(relatives(dataset).groups("subject"), truth)


@quick
@given(st.permutations(range(5)), st.sampled_from("_-. /"))
def test_the_person_is_picked_from_among_other_fields_in_any_order(people, order, separator):
    def name(person, take):
        fields = [f"x{hashed(person)[:3]}", f"e{take % 6}", f"k{person % 3}", str(12 * person + take), f"t{take}"]
        return separator.join(fields[position] for position in order)

    dataset, truth = people(name)
    assert same_parts(relatives(dataset).groups("subject"), truth)


@pytest.mark.parametrize("form", ["{0}_take{1}", "{0}{1}", "{1}-{0}"])
def test_people_are_found_in_a_part_of_a_cell_or_of_a_sequence(people, form):
    dataset, truth = people(hashed, lambda person, take: {"recording": form.format(NAMES[person][:3], take)})
    assert same_parts(relatives(dataset).groups("subject"), truth)
    clips = [replace(record, sequence=record.columns["recording"], columns={}) for record in dataset.records]
    assert same_parts(relatives(replace(dataset, records=clips)).groups("subject"), truth)


def test_people_are_found_in_any_column_and_the_notes_say_so(people):
    dataset, truth = people(hashed, lambda person, take: {"who": f"p{person}", "rig": str(person % 3), "n": str(take)})
    found = relatives(dataset)
    assert same_parts(found.groups("subject"), truth)
    notes = " ".join(found.notes)
    assert "the column who, which has 12 values" in notes and "--group-by" in notes and "/set" not in notes


@pytest.mark.parametrize(
    "name",
    [
        lambda person, take: f"class{take % 6}/{hashed(person, take)}",
        lambda person, take: f"{'abcd'[person % 4]}/{hashed(person, take)}",
        lambda person, take: f"img_{12 * person + take:04}",
        lambda person, take: f"IMG_202103{person + 10}_{100000 + 37 * (12 * person + take)}",
        lambda person, take: f"camera{person // 2}/{hashed(person, take)}",
        lambda person, take: f"{hashed(person, take)}_{take}",
    ],
    ids=lambda name: name(3, 7),
)
def test_a_class_serial_date_or_camera_is_no_group_and_the_warning_fires(people, name):
    dataset, _ = people(name)
    found = relatives(dataset)
    assert np.array_equal(found.groups("subject"), found.groups("image"))
    assert near_warning(dataset, found)


def test_labels_and_file_order_play_no_part(faces, tmp_path):
    paths, found = sorted((faces / "target").glob("*.png")), []
    for seed in range(2):
        generator = random.Random(seed)
        rows = [f"{path},{generator.choice('abc')}\n" for path in generator.sample(paths, len(paths))]
        (tmp_path / "manifest.csv").write_text("path,label\n" + "".join(rows))
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FER_CACHE_GB", "0")
            patch.setenv("FER_HOME", str(tmp_path / f"home {seed}"))
            found.append(relatives(load(Selection(tmp_path / "manifest.csv"))).groups("subject").tolist())
    assert found[0] == found[1] and len(set(found[0])) == 12


def test_the_user_can_name_a_column_or_a_pattern(people):
    dataset, truth = people(
        lambda person, take: f"{person % 4}/{person}_{take}", lambda person, _: {"rig": f"{person % 3}"}
    )
    assert same_parts(relatives(dataset, "Rig").groups("subject"), [person % 3 for person in truth])
    assert same_parts(relatives(dataset, r"^(\d)/").groups("subject"), [person % 4 for person in truth])
    assert same_parts(relatives(dataset, r"set/\d/(\d+)_").groups("subject"), truth)
    assert same_parts(relatives(dataset, "none").groups("subject"), range(144))
    for wrong, message in [("rigg", "Did you mean rig"), ("(", "regular expression"), ("(z)", "matches no image")]:
        with pytest.raises(UserError, match=message):
            relatives(dataset, wrong)


def test_look_alikes_keep_their_subjects_their_sources_and_a_quiet_report(faces):
    paths = [faces / name for name in ("target", "first", "second")] + list(map(demo.demo_folder, demo.SETS))
    datasets = [load(Selection(path)) for path in paths]
    sets = list(map(relatives, datasets))
    for dataset, found in zip(datasets, sets, strict=True):
        assert same_parts(found.groups("subject"), [record.subject for record in dataset.records])
        assert not near_warning(dataset, found)
    for target, *sources in [sets[:3], (sets[5], *sets[3:5]), (sets[6], *sets[3:6])]:
        footprint = target.footprint(np.arange(len(target.faces)))
        assert not any(source.related_to(footprint, same_people=False).any() for source in sources)


def takes(numbers, form, people=range(12)):
    pairs = [(place, drawn(person, take)) for place, person in enumerate(people) for take in numbers]
    return relatives(in_memory([image for _, image in pairs], [form.format(place) for place, _ in pairs]))


@pytest.mark.parametrize("form", ["S{:02}", "s{}", "subject{:03}", "{}", "kid_{}"])
def test_a_source_loses_the_test_people_whose_faces_agree_and_only_those(form):
    footprint = takes(range(6), "S{:02}").footprint(np.arange(18))
    left_out = takes(range(6, 12), form).related_to(footprint, same_people=False)
    assert np.flatnonzero(left_out).tolist() == list(range(18))


@pytest.mark.parametrize("same_people", [False, True])
def test_strangers_whose_ids_differ_by_a_prefix_stay_in_a_source(same_people):
    footprint = takes(range(6), "f{}").footprint(np.arange(72))
    assert not takes(range(6), "m{}", range(20, 32)).related_to(footprint, same_people).any()


@pytest.mark.parametrize("how", ["enlarged", "mirrored", "on its side", "grey"])
def test_a_source_loses_copies_of_the_targets_images(how):
    small = [drawn(person).resize((48, 48)) for person in range(16)]
    footprint = safetensors.numpy.save(relatives(in_memory(small[:10])).footprint(np.arange(10)))
    source = relatives(in_memory([ALTERATIONS[how](image) for image in small[4:]]))
    assert source.related_to(safetensors.numpy.load(footprint), False).tolist() == [True] * 6 + [False] * 6
    assert len(footprint) < 300 * 10


def test_a_shortlist_finds_every_frame_that_trying_all_pairs_finds(monkeypatch):
    source = relatives(in_memory([*frames(0, 20), ImageOps.mirror(drawn(1)), *map(drawn, range(20, 60))]))
    footprint = relatives(in_memory([drawn(person) for person in range(4)])).footprint(np.arange(4))
    arguments = source.looks, source.digests, source.people, footprint, False
    everything = related_rows(*arguments)
    monkeypatch.setattr(shortlist, "PAIRS_AFFORDED", 0)
    monkeypatch.setattr(shortlist, "PROMISING", 2)
    assert np.array_equal(related_rows(*arguments), everything)
    assert everything[:21].sum() > 2 * shortlist.LEAST_TRIES and not everything[21:].any()


def test_a_footprint_keeps_its_definition_and_refuses_another_version(portrait):
    """If the signs change, saved models no longer recognise their training images: raise footprint.VERSION."""
    found = relatives(in_memory([portrait.crop((160, 105, 365, 335)).resize((48, 48))]))
    footprint = found.footprint(np.arange(1))
    assert footprint["version"].tolist() == [1]
    samples = {
        "layout": "3b18f3fbb12796b9e950280005290081055a",
        "detail": "12bd105f0685c0016f14bdd951b9fa101f7eec8fd192a4d8425b50d49060acca5636343d80b6bad1e858",
    }
    for name, known in samples.items():
        assert np.unpackbits(footprint[name].ravel()[::2] ^ np.frombuffer(bytes.fromhex(known), np.uint8)).sum() < 4
    assert not found.related_to(found.footprint(np.arange(0)), True).any()
    with pytest.raises(UserError, match="another version"):
        found.related_to(footprint | {"version": np.array([0])}, False)


def test_taken_rows_keep_their_groups_and_faces():
    found = relatives(in_memory([*frames(1, 3), *frames(2, 3)])).take([4, 0, 2])
    assert same_parts(found.groups("subject"), "baa") and list(found.faces) == [0, 1, 2] and len(found.signatures) == 3


def test_two_faces_in_a_photo_stay_together_and_are_no_conflict(portrait, tmp_path):
    pair = Image.new("RGB", (512, 300))
    for left in (0, 256):
        pair.paste(portrait.resize((256, 300)), (left, 0))
    pair.save(tmp_path / "pair.png")
    header = "path,label,face_x,face_y,face_width,face_height\npair.png,happy,80,50,100,120\n"
    for left, conflicts in [(336, 0), (84, 1)]:
        (tmp_path / "manifest.csv").write_text(f"{header}pair.png,sad,{left},50,100,120\n")
        dataset = load(Selection(tmp_path))
        facts = survey(dataset, relatives(dataset))
        assert (facts["groups"], facts["label_conflicts"], facts["duplicates"]) == (1, conflicts, conflicts)


def test_the_mapper_is_called_once_for_new_photos_and_never_again(portrait):
    calls = []

    def mapper(function, work):
        calls.append(function)
        return map_on_cores(function, work)

    photos = [portrait.resize((side, side)) for side in (151, 152, 153)]
    for some in (photos, photos, photos[1:]):
        find_relatives(in_memory(some), "auto", mapper)
    assert len(calls) == 1


def test_ready_crops_need_no_mapper_and_no_pytorch(faces, tmp_path, monkeypatch):
    monkeypatch.setenv("FER_HOME", str(tmp_path))
    code = (
        "import pathlib, sys; sys.modules['torch'] = None; from fer_core.data.dataset import Selection, load; "
        "from fer_core.faces.relatives import find_relatives; "
        "find_relatives(load(Selection(pathlib.Path(sys.argv[1]))), 'auto', None)"
    )
    subprocess.run([sys.executable, "-c", code, faces / "first"], cwd=ROOT, check=True)
