"""`edged train`: from folders of pictures to checked model files."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from edged.errors import BadInput, EdgedError
from edged.files import replacing, require_writable
from edged.model.archive import write_archive
from edged.model.manifest import Manifest
from edged.model.tray import Tray
from edged.model.view import View
from edged.parallel import cores
from edged.storage.review_zip import unpack_reviewed
from edged_export.data.layouts import Picture, is_review_folder, list_pictures
from edged_export.data.screening import screen
from edged_export.data.survey import PartPicture, Survey, require_one_label, survey
from edged_export.data.unfit import find_unfit
from edged_export.evaluation.evaluate import evaluate
from edged_export.framing.choice import EXAMPLES, choose_view
from edged_export.framing.millimetres import millimetres
from edged_export.framing.trays import TrayPaths, cut_into_pockets
from edged_export.freezing.model_file import Trained, assemble
from edged_export.fusion.presets import choose_preset
from edged_export.fusion.selection import TAUGHT_SPLITS, Selection, select
from edged_export.options import Options
from edged_export.progress import note

# So many fit into the manifest, for `edged threshold`.
MAX_DEFECT_SCORES = 10_000


def train(data: Sequence[Path], output: Path, options: Options, scheduler: str | None = None) -> dict[Path, Manifest]:
    """Returns the files written."""
    require_writable(output / "any" if output.is_dir() else output, data)
    with _workers(scheduler), tempfile.TemporaryDirectory(prefix="edged-") as work:
        folders = [_unpacked(path, Path(work) / f"zip-{number}") for number, path in enumerate(data)]
        return _train_folders(folders, output, options, Path(work), distributed=scheduler is not None)


def _unpacked(path: Path, work: Path) -> Path:
    is_zip = path.suffix.lower() == ".zip" and path.is_file()
    return unpack_reviewed(path, work / path.name) if is_zip else path


def _train_folders(
    folders: Sequence[Path], output: Path, options: Options, work: Path, *, distributed: bool
) -> dict[Path, Manifest]:
    products = _list_products(folders)
    if options.method == "fusion" and is_review_folder(folders[0]):
        raise BadInput(
            f"{folders[0].name} holds marked frames, which add to a product: name the product's own pictures before it"
        )
    one_model = options.method == "stacker" or len(products) == 1
    targets = [output] if one_model else [output / f"{folder.resolve().name}.edged" for folder in products]
    if len(set(targets)) < len(targets):
        raise BadInput("two product folders have the same name, and so would their models: rename one")
    for target in targets:
        require_writable(target, (picture.path for pictures in products.values() for picture in pictures))
    if options.parts > 1 and len(targets) < len(products):
        raise BadInput("--parts: the stacker cannot pool several products' trays in one model")
    paths = [TrayPaths(work / str(number), one.with_suffix(".parts.png")) for number, one in enumerate(targets)]
    if options.method == "stacker":
        results = _train_stacker(products, options, paths[0])
    else:
        results = _train_fusion(products, options, paths, distributed=distributed)
    return {target: _save(target, *result, options) for target, result in zip(targets, results, strict=True)}


def _train_stacker(
    products: dict[Path, list[Picture]], options: Options, paths: TrayPaths
) -> list[tuple[Trained, Survey]]:
    from edged_export.stacker import train as stacker
    from edged_export.stacker.pockets import unlabelled_pockets
    from edged_export.stacker.presets import PRESETS

    defective = sum(picture.defective for pictures in products.values() for picture in pictures)
    for pictures in products.values():
        stacker.require_enough(options.parts * sum(not picture.defective for picture in pictures), defective)
    surveys = [survey(pictures, geometry=False) for pictures in products.values()]
    first: dict[str, PartPicture] = {}
    for part in (part for one in surveys for part in one.parts):
        require_one_label(first.setdefault(part.digest, part).picture, part.picture)
    parts = [[part for part in one.parts if first[part.digest] is part] for one in surveys]
    copies = sum(one.copies + len(one.parts) for one in surveys) - len(first)
    pooled = Survey(list(first.values()), sum(one.unreadable for one in surveys), copies)
    unfit = [part for product in parts for part in find_unfit(product, options)]
    usable = sorted(_without(pooled.parts, unfit), key=lambda part: part.digest)  # so that file names change nothing
    defective = sum(part.defective for part in usable)
    stacker.require_enough(options.parts * (len(usable) - defective), defective)
    _warn_of_mosaics(usable)
    tray, preset = None, PRESETS[options.preset]
    if options.parts > 1:
        tray, usable, options = cut_into_pockets(usable, options, paths)
        parts = [usable]
    view = choose_view(usable, options, preset.input_shape)
    millimetres(view.spec, options)  # to refuse before the long work
    screening = screen(usable, view)
    left_out = unfit + screening.repeats + screening.name_flawed([part for part in usable if not part.defective])
    left_out += unlabelled_pockets(_without(usable, left_out), view, preset)
    trained = stacker.train([_without(product, left_out) for product in parts if product], view, screening, options)
    return [(replace(trained, used=trained.used + left_out, tray=tray), pooled.without_repeats(screening.repeats))]


class FusionJob(NamedTuple):
    selection: Selection
    view: View
    left_out: list[PartPicture]
    data: Survey
    tray: Tray | None


def prepare_for_fusion(pictures: list[Picture], options: Options, paths: TrayPaths | None = None) -> FusionJob:
    """`paths` are needed for trays."""
    data = survey(pictures, geometry=options.geometry)
    candidates = [part for part in data.parts if not part.defective and part.picture.split != "test"]
    unfit = find_unfit(candidates, options)
    usable = _without(data.parts, unfit)
    tray = None
    if options.parts > 1 and paths:
        taught = [part for part in usable if part.picture.split in TAUGHT_SPLITS]
        tray, usable, options = cut_into_pockets(taught, options, paths)
    good = select(usable, options).good
    _warn_of_mosaics(good)
    view = choose_view(good, options, choose_preset(options).input_shape)
    millimetres(view.spec, options)  # to refuse before the long work
    screening = screen(usable, view)
    unusable = unfit + screening.repeats + screening.name_flawed(good)
    # The view was learnt from `good`, so none of those may be measured on either.
    left_out = unusable + good[:EXAMPLES]
    return FusionJob(
        select(_without(usable, unusable), options), view, left_out, data.without_repeats(screening.repeats), tray
    )


def _train_fusion(
    products: dict[Path, list[Picture]], options: Options, paths: list[TrayPaths], *, distributed: bool
) -> list[tuple[Trained, Survey]]:
    jobs = [prepare_for_fusion(pictures, options, own) for pictures, own in zip(products.values(), paths, strict=True)]
    # Only now, so that bad data is refused without the wait for torch.
    from edged_export.fusion import train as fusion

    models = fusion.train([(job.selection, job.view) for job in jobs], options, distributed=distributed)
    return [
        (replace(model, used=model.used + job.left_out, tray=job.tray), job.data)
        for model, job in zip(models, jobs, strict=True)
    ]


def _without(parts: list[PartPicture], left_out: list[PartPicture]) -> list[PartPicture]:
    """Those left out are listed as used all the same, which keeps them out of every figure too."""
    digests = {part.digest for part in left_out}
    return [part for part in parts if part.digest not in digests]


def _warn_of_mosaics(parts: list[PartPicture]) -> None:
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
    tested = [
        p for p in data.parts if not options.shots or p.defective or p.picture.split not in ("train", "validation")
    ]
    evaluation = evaluate(archive, replace(data, parts=tested))
    defective, scores, _ = evaluation.columns()
    defect_scores = np.random.default_rng(0).permutation(scores[defective])[:MAX_DEFECT_SCORES]
    figures = evaluation.figures() | {"defect_scores": sorted(defect_scores.tolist())}
    archive = replace(archive, manifest=archive.manifest.model_copy(update={"figures": figures}))
    with replacing(target) as partial:
        write_archive(partial, archive)
    return archive.manifest
