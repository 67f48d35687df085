"""`edged train`: from folders of pictures to checked model files."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import joblib

from edged.errors import BadInput, EdgedError
from edged.files import replacing, require_writable
from edged.model.archive import write_archive
from edged.model.manifest import Manifest
from edged.parallel import cores
from edged_export.data.layouts import Picture, is_review_folder, list_pictures
from edged_export.data.screening import screen
from edged_export.data.strays import find_strays
from edged_export.data.survey import Part, Survey, require_one_label, survey
from edged_export.evaluation.evaluate import evaluate
from edged_export.framing.choice import EXAMPLES, choose_view
from edged_export.freezing.model_file import Trained, assemble
from edged_export.options import Options
from edged_export.progress import note


def train(
    folders: Sequence[Path], output: Path, options: Options, scheduler: str | None = None
) -> dict[Path, Manifest]:
    """Returns the files written."""
    products = _list_products(folders)
    one_model = options.method == "stacker" or len(products) == 1
    targets = [output] if one_model else [output / f"{folder.resolve().name}.edged" for folder in products]
    if len(set(targets)) < len(targets):
        raise BadInput("two product folders have the same name, and so would their models: rename one")
    for target in targets:
        require_writable(target, (picture.path for pictures in products.values() for picture in pictures))
    with _workers(scheduler):
        if options.method == "stacker":
            results = _train_stacker(products, options)
        else:
            results = _train_fusion(products, options, distributed=scheduler is not None)
    return {target: _save(target, *result, options) for target, result in zip(targets, results, strict=True)}


def _train_stacker(products: dict[Path, list[Picture]], options: Options) -> list[tuple[Trained, Survey]]:
    from edged_export.stacker import train as stacker
    from edged_export.stacker.presets import PRESETS

    defective = sum(picture.defective for pictures in products.values() for picture in pictures)
    for pictures in products.values():
        stacker.require_enough(sum(not picture.defective for picture in pictures), defective)
    surveys = [survey(pictures, geometry=False) for pictures in products.values()]
    first: dict[str, Part] = {}
    for part in (part for one in surveys for part in one.parts):
        require_one_label(first.setdefault(part.digest, part).picture, part.picture)
    parts = [[part for part in one.parts if first[part.digest] is part] for one in surveys]
    copies = sum(one.copies + len(one.parts) for one in surveys) - len(first)
    pooled = Survey(list(first.values()), sum(one.unreadable for one in surveys), copies)
    strays = [stray for product in parts for stray in find_strays(product, options)]
    usable = sorted(_without(pooled.parts, strays), key=lambda part: part.digest)  # so that file names change nothing
    stacker.require_enough(sum(not part.defective for part in usable), sum(part.defective for part in usable))
    _warn_of_mosaics(usable)
    view = choose_view(usable, options, PRESETS[options.preset].input_shape)
    screening = screen(usable, view)
    left_out = strays + screening.repeats + screening.name_flawed([part for part in usable if not part.defective])
    trained = stacker.train([_without(product, left_out) for product in parts if product], view, screening, options)
    return [(replace(trained, used=trained.used + left_out), pooled.without_repeats(screening.repeats))]


def _train_fusion(
    products: dict[Path, list[Picture]], options: Options, *, distributed: bool
) -> list[tuple[Trained, Survey]]:
    from edged_export.fusion import train as fusion
    from edged_export.fusion.presets import choose_preset
    from edged_export.fusion.selection import select

    jobs, left_out, surveys = [], [], []
    for pictures in products.values():
        data = survey(pictures, geometry=options.geometry)
        candidates = [part for part in data.parts if not part.defective and part.picture.split != "test"]
        strays = find_strays(candidates, options)
        usable = _without(data.parts, strays)
        good = select(usable, options).good
        _warn_of_mosaics(good)
        view = choose_view(good, options, choose_preset(options).input_shape)
        screening = screen(usable, view)
        unusable = strays + screening.repeats + screening.name_flawed(good)
        jobs.append((select(_without(usable, unusable), options), view))
        # The view was learnt from `good`, so none of those may be measured on either.
        left_out.append(unusable + good[:EXAMPLES])
        surveys.append(data.without_repeats(screening.repeats))
    models = fusion.train(jobs, options, distributed=distributed)
    return [
        (replace(model, used=model.used + more), data)
        for model, more, data in zip(models, left_out, surveys, strict=True)
    ]


def _without(parts: list[Part], left_out: list[Part]) -> list[Part]:
    """Those left out are listed as used all the same, which keeps them out of every figure too."""
    digests = {part.digest for part in left_out}
    return [part for part in parts if part.digest not in digests]


def _warn_of_mosaics(parts: list[Part]) -> None:
    if 2 * len(mosaics := [part for part in parts if part.mosaic]) > len(parts):
        note(
            f"THESE PICTURES ARE BAYER MOSAICS, such as {mosaics[0].picture.path}: a colour camera's raw pattern, "
            "saved as grey. The model will not see a wrong colour. Save them in colour, with `edged capture` or "
            "with the camera's pixel format set to RGB8 or BGR8, and train again"
        )


def _list_products(folders: Sequence[Path]) -> dict[Path, list[Picture]]:
    """A folder of reviewed frames belongs to the product named before it."""
    products: dict[Path, list[Picture]] = {}
    for folder in folders:
        pictures = list_pictures(folder)
        if is_review_folder(folder) and products:
            products[next(reversed(products))] += pictures
        else:
            products[folder] = pictures
    return products


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        with joblib.parallel_config(n_jobs=cores()):
            yield
        return
    from distributed import Client

    try:
        client = Client(scheduler, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise EdgedError(f"no Dask scheduler at {scheduler}: {error}") from None
    with client, joblib.parallel_config("dask", n_jobs=-1):
        yield


def _save(target: Path, trained: Trained, data: Survey, options: Options) -> Manifest:
    archive = assemble(target.stem[:200], trained, options)
    # What --shots left over of train/ is not the product's test set.
    tested = [p for p in data.parts if not options.shots or p.picture.split not in ("train", "validation")]
    figures = evaluate(archive, replace(data, parts=tested)).figures()
    archive = replace(archive, manifest=archive.manifest.model_copy(update={"figures": figures}))
    with replacing(target) as partial:
        write_archive(partial, archive)
    return archive.manifest
