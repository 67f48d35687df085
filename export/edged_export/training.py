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
from edged_export.data.strays import find_strays
from edged_export.data.survey import Part, Survey, require_one_label, survey
from edged_export.evaluation.evaluate import evaluate
from edged_export.freezing.model_file import Trained, assemble
from edged_export.options import Options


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
    trained = stacker.train([_without(product, strays) for product in parts if product], options)
    return [(replace(trained, used=trained.used + strays), pooled)]


def _train_fusion(
    products: dict[Path, list[Picture]], options: Options, *, distributed: bool
) -> list[tuple[Trained, Survey]]:
    from edged_export.fusion import train as fusion

    surveys = [survey(pictures, geometry=options.geometry) for pictures in products.values()]
    good = ([part for part in one.parts if not part.defective and part.picture.split != "test"] for one in surveys)
    strays = [stray for product in good for stray in find_strays(product, options)]
    models = fusion.train([_without(one.parts, strays) for one in surveys], options, distributed=distributed)
    return [(replace(model, used=model.used + strays), one) for model, one in zip(models, surveys, strict=True)]


def _without(parts: list[Part], strays: list[Part]) -> list[Part]:
    """Strays are listed as used all the same, which keeps them out of every figure too."""
    digests = {stray.digest for stray in strays}
    return [part for part in parts if part.digest not in digests]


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
