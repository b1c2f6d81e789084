"""`fer predict` and `fer explain`."""

import sys
from pathlib import Path

import click

from fer_core.cli.exits import as_program
from fer_core.errors import UserError
from fer_core.files import absolute, write_rows

_TRUST = click.option("--trust-code", is_flag=True, help="Run the model's code, if it has a backbone of its own.")


@click.command()
@click.argument("model")
@click.argument("paths", metavar="FILE_OR_DIR...", nargs=-1, required=True, type=Path)
@click.option("--annotate", type=Path, metavar="DIR", help="Also save copies with each face boxed and labelled.")
@click.option("--cropped/--detect", default=None, help="Take each image as a face crop, or never; by default by size.")
@_TRUST
@as_program()
def predict(model: str, paths: tuple[Path, ...], annotate: Path | None, cropped: bool | None, trust_code: bool) -> None:
    """Label every face in the photos, as CSV. MODEL is a sweep's folder or an MLflow model URI."""
    from fer_core.console import counted, say
    from fer_core.data.reading import some_paths
    from fer_core.data.tree import ARCHIVE, Tree
    from fer_core.evaluation.batch import predict_files
    from fer_core.tracking.registry import model_folder

    files: list[Path] = []
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise UserError(f"There is no file or folder at {absolute(path)}.")
        tree = Tree(path)
        files += tree.images if path.is_dir() else [path]
        if path.is_dir() and tree.others:
            say(f"Skipped {counted(len(tree.others), 'file')} other than images: {some_paths(tree, tree.others)}")
        elif tree.named(ARCHIVE):
            raise UserError(f"{absolute(path)} is an archive. Unpack it, and give the folder.")
    if not files:
        raise UserError(f"There are no images in {absolute(paths[0])}.")
    results = predict_files(model_folder(model), files, absolute(annotate) if annotate else None, cropped, trust_code)
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    write_rows(sys.stdout, [("path", "face", "prediction", "probability")])
    unreadable = 0
    for path, faces in results:
        if isinstance(faces, str):
            say(f"Can't read {path}: {faces}")
            unreadable += 1
        rows = [] if isinstance(faces, str) else [(str(path), f.face, f.label, round(f.probability, 6)) for f in faces]
        write_rows(sys.stdout, rows or [(str(path), "", "", "")])
    if unreadable:
        raise UserError(f"{unreadable:,} of {len(files):,} files couldn't be read. Their rows are empty.")


@click.command()
@click.argument("model")
@click.argument("image", type=Path)
@click.option(
    "--out",
    type=Path,
    metavar="FILE",
    help="The figure to write, as PNG, PDF or SVG.  [default: IMAGE-explained.png, here]",
)
@_TRUST
@as_program()
def explain(model: str, image: Path, out: Path | None, trust_code: bool) -> None:
    """Draw one face's feature maps by block, its last features, and its predictions under each corruption."""
    out = absolute(out or f"{image.stem}-explained.png")
    if out.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"--out must end in .png, .pdf or .svg, unlike {out.name}.")
    from fer_core import load_model
    from fer_core.report.explain import draw_explanation

    draw_explanation(load_model(model, trust_code), absolute(image), out)
    click.echo(out)
