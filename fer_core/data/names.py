"""What the names of folders, tables and columns say about their meaning."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import Literal

from fer_core.data.labels import canonical, fold, is_expression
from fer_core.data.record import Role

# `classes` can hardly be anything else. `words` and `numbers` may be classes, and the other kinds are not.
Kind = Literal["classes", "words", "numbers", "split", "subject", "sequence", "serial", "container"]

MAX_NUMBERED_CLASSES = 12
SUBJECT_WORDS = {"subject", "subj", "participant", "person", "identity", "actor", "speaker", "patient", "individual"}
SEQUENCE_WORDS = {"sequence", "seq", "video", "vid", "clip"}
_SPLIT_WORDS: dict[Role, str] = {
    "train": "train training trainings trainval trn learn learning entrenamiento entrenar entrainement apprentissage "
    "treino treinamento addestramento trainen treningowy trening egitim latih pelatihan обучение обучающая "
    "训练 训练集 訓練 訓練集 学習 학습 훈련",
    "validation": "val valid validation validate validating dev devel development publictest eval evaluation "
    "validacion validacao validierung validierungs validar validazione validatie walidacja walidacyjny "
    "dogrulama validasi валидация валидационная 验证 验证集 驗證 驗證集 検証 검증",
    "test": "test testing tests tst privatetest holdout heldout prueba pruebas teste testen testowy prufung "
    "verifica uji pengujian тест тестовая 测试 测试集 測試 測試集 テスト 테스트",
}
_SPLITS = {
    unicodedata.normalize("NFKD", word): role for role, spellings in _SPLIT_WORDS.items() for word in spellings.split()
}
# These could be people's initials, so they count only together.
_SHORT_SPLITS: dict[str, Role] = {"tr": "train", "va": "validation", "val": "validation", "te": "test", "ts": "test"}
_CONTAINER = (
    r"(?:image|img|pic|picture|photo|file|frame|face|data|dataset|set|split|sample|crop|thumbnail|thumb|annotation)s?"
    r"|raw|originals?|aligned|cropped|resized|processed|jpe?g|png|daten|datos|dados|donnees"
)
_GLUED_SPLIT = re.compile(rf"(?:{_CONTAINER})?({'|'.join(_SPLITS)})(?:{_CONTAINER})?")
_PREFIXES: dict[Kind, set[str]] = {
    "classes": {"class", "label", "category", "emotion", "expression", "au"},
    "subject": SUBJECT_WORDS | {"s", "p", "sub", "sbj", "sn", "id", "pid", "user", "volunteer", "proband", "child"},
    "sequence": SEQUENCE_WORDS | {"take", "recording", "rec", "shot", "scene"},
    "serial": {"shard", "part", "batch", "chunk", "fold", "session", "day", "cam", "camera", "folder", "dir", "run"}
    | {"vol", "volume", "disk", "archive", "upload", "export", "download", "partition", "subset", "v", "version"},
}


def words(name: str) -> list[str]:
    """`Subject No.`, `subjectNo` and `subject_no` all give subject, no. Accents are dropped."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain).casefold())


@lru_cache(4096)
def split_named(name: str) -> Role:
    """The split that a name such as `train`, `val_set`, `TestData` or `fer-train-2` stands for, if any."""
    parts = words(name)
    if whole := _GLUED_SPLIT.fullmatch("".join(parts)):
        return _SPLITS[whole[1]]
    roles = {_SPLITS[match[1]] for part in parts if (match := _GLUED_SPLIT.fullmatch(part))}
    if roles == {"train", "validation"}:
        return "train"
    return roles.pop() if len(roles) == 1 else ""


def splits_named(names: Collection[str]) -> dict[str, Role]:
    """Each name's split. Beside a validation split and no test split, `eval` is the test split."""
    roles = {name: split_named(name) for name in names}
    if "tr" in (short := set(map(str.casefold, names))) and len(short) > 1 and short <= _SHORT_SPLITS.keys():
        return {name: _SHORT_SPLITS[name.casefold()] for name in names}
    evals = [name for name in names if roles[name] == "validation" and "eval" in name.casefold()]
    if "test" not in roles.values() and len(evals) < list(roles.values()).count("validation"):
        roles.update(dict.fromkeys(evals, "test"))
    return roles


def subjects_named(names: Collection[str]) -> dict[str, str]:
    """Each folder's person. `s1`, `S01` and `s01_session2` are one."""
    folded = {name: fold(name) for name in names}
    found = {name: re.match(r"([^\W\d_]+)[\W_]*(\d+)", own) for name, own in folded.items()}
    for name in names:
        rest = words(name)[2:4]
        if rest and (rest[0].isdecimal() or (rest[0] in _PREFIXES["subject"] and rest[1:])):
            return folded  # in `id_2_17` or `s1_p03`, the first number may be a site or a session
    keys = {name: (match[1], int(match[2])) if match else (folded[name], 0) for name, match in found.items()}
    spellings = defaultdict(set)
    for name, key in keys.items():
        spellings[key].add(folded[name])
    shared = {keys[name]: match[0] for name, match in sorted(found.items()) if match and len(spellings[keys[name]]) > 1}
    return {name: shared.get(key, folded[name]) for name, key in keys.items()}


def is_plain_split(name: str) -> bool:
    """Whether the name says nothing but a split, as `test_set` does and `test_anxiety` doesn't."""
    return bool(_GLUED_SPLIT.fullmatch("".join(part for part in words(name) if not part.isdecimal())))


def without_split(name: str) -> str:
    """What the parts of one table have in common: `labels_train_2` and `labels_test` both give labels."""
    name = re.sub(r"-of-\d+.*", "", name)
    return " ".join(part for part in words(name) if not part.isdecimal() and not _GLUED_SPLIT.fullmatch(part))


def is_container(name: str) -> bool:
    return bool(re.fullmatch(rf"(?:{_CONTAINER}|[\W\d_])+", name.casefold())) and any(map(str.isalpha, name))


def are_expressions(names: Collection[str]) -> bool:
    """Whether most of the names are, or hold, the name of an expression."""
    classes = set(canonical(names).values())
    return 2 * sum(any(map(is_expression, (name, *words(name)))) for name in classes) > len(classes)


def kind_of(names: Collection[str]) -> Kind:
    """What the folders of one level are, going by their names."""
    if all(splits_named(names).values()):
        return "split"
    if are_expressions(names):
        return "classes"
    if all(map(is_container, names)):
        return "container"
    if all(re.fullmatch(r"[+-]?\d+(\.\d+)?", name) for name in names):
        return "serial" if _are_serials([name.lstrip("+-").partition(".")[0] for name in names]) else "numbers"
    numbered = [parts for name in names if any(map(str.isdecimal, parts := words(name)))]
    first, *other_firsts = {parts[0] if len(parts := words(name)) > 1 else "" for name in names}
    for kind, prefixes in _PREFIXES.items():
        count = sum(parts[0] in prefixes and parts[1].isdecimal() for parts in numbered)
        if count == len(names) or (first in prefixes and len(first) > 2 and not other_firsts):
            return kind
        if kind != "classes" and 2 * count > len(names):
            return "serial"
    if len(names) > MAX_NUMBERED_CLASSES and all(re.fullmatch(r"[\da-f-]+", name) for name in names):
        return "serial"
    is_counted = len(numbered) == len(names) and all(parts[-1].isdecimal() for parts in numbered)
    stems = {" ".join(parts[:-1]) for parts in numbered}
    is_series = len(stems) < len(names) or all(len(stem) < 3 or not any(map(str.isalpha, stem)) for stem in stems)
    return "serial" if is_counted and is_series and _are_serials([parts[-1] for parts in numbered]) else "words"


def _are_serials(numbers: Collection[str]) -> bool:
    """People and shards are many, or have long or padded numbers. Class codes are a few small numbers."""
    return len(numbers) > MAX_NUMBERED_CLASSES or any(re.fullmatch(r"0\d+|\d{3,}", number) for number in numbers)
